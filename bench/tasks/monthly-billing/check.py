import os
import sys
from datetime import date
from importlib import import_module
from unittest import TestCase

t = TestCase()
sys.path.append(os.getcwd())  # Last, so that the project shadows no standard module.
months = import_module("months")
billing = import_module("billing")

for start, count, end in [
    ("2023-12-15", 1, "2024-01-15"),
    ("2023-11-30", 1, "2023-12-30"),
    ("2024-01-31", 1, "2024-02-29"),
    ("2100-01-31", 1, "2100-02-28"),
    ("2000-03-31", -1, "2000-02-29"),
    ("2024-01-31", -25, "2021-12-31"),
    ("2024-02-29", 12, "2025-02-28"),
    ("2023-02-28", 1, "2023-03-28"),
    ("2024-05-05", 0, "2024-05-05"),
]:
    t.assertEqual(str(months.add_months(date.fromisoformat(start), count)), end)
t.assertEqual([day.day for day in billing.due_dates(date(2023, 12, 31), 6)], [31, 31, 29, 31, 30, 31])
t.assertEqual(billing.due_dates(date(2022, 11, 30), 3, 3), [date(2022, 11, 30), date(2023, 2, 28), date(2023, 5, 30)])
t.assertEqual(billing.due_dates(date(2024, 1, 1), 0), [])
