Span = tuple[int, int]


def free(bookings: list[Span], start: int, end: int, length: int = 1) -> list[Span]:
    gaps = []
    bookings.sort()
    for begins, ends in bookings:
        if begins - start > length:
            gaps.append((start, begins))
        start = ends
    if start < end:
        gaps.append((start, end))
    return gaps
