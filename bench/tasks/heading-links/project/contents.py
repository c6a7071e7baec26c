import re


def slug(title: str) -> str:
    return re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def toc(text: str) -> list[str]:
    entries = []
    for line in text.splitlines():
        if match := re.match(r"(#+)(.*)", line):
            title = match[2].strip("# ")
            entries.append("  " * (len(match[1]) - 1) + f"- [{title}](#{slug(title)})")
    return entries
