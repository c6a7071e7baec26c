import os
import random
import re
import sys
from importlib import import_module
from unittest import TestCase

t = TestCase()
sys.path.append(os.getcwd())  # Last, so that the project shadows no standard module.
slots = import_module("slots")

rng = random.Random(2)
for _ in range(500):
    bookings = [(at, at + rng.randrange(9)) for at in rng.choices(range(32), k=rng.randrange(6))]
    length = rng.randint(1, 4)
    day = "".join("." if 5 <= m < 25 and not any(a <= m < b for a, b in bookings) else "x" for m in range(25))
    given = list(bookings)
    t.assertEqual(slots.free(given, 5, 25, length), [m.span() for m in re.finditer(r"\.+", day) if len(m[0]) >= length])
    t.assertEqual(given, bookings)
