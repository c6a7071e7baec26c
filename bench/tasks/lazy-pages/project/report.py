from client import Fetch, items


def first(fetch: Fetch, n: int) -> list[int]:
    return items(fetch)[:n]


def count(fetch: Fetch) -> int:
    return len(items(fetch))
