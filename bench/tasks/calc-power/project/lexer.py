import re


def tokens(text: str) -> list[str]:
    return re.findall(r"\d+(?:\.\d+)?|[-+*/()]", text)
