from datetime import date

from months import add_months


def due_dates(start: date, count: int, every: int = 1) -> list[date]:
    """The first `count` due dates, `every` months apart."""
    dates = []
    for _ in range(count):
        dates.append(start)
        start = add_months(start, every)
    return dates
