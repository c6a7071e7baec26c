from typing import Callable, Optional

# Takes a cursor, None for the first page; returns the items and the next cursor.
Fetch = Callable[[Optional[str]], tuple[list[int], Optional[str]]]


def items(fetch: Fetch) -> list[int]:
    found = []
    cursor = None
    while True:
        page, cursor = fetch(cursor)
        found.extend(page)
        if not page or not cursor:
            return found
