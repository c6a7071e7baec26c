def compare(a: str, b: str) -> int:
    return (a > b) - (a < b)


def is_prerelease(version: str) -> bool:
    return "-" in version
