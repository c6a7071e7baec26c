from datetime import date


def add_months(day: date, count: int) -> date:
    return day.replace(month=day.month + count)
