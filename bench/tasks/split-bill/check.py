import os
import sys
from importlib import import_module
from unittest import TestCase

t = TestCase()
sys.path.append(os.getcwd())  # Last, so that the project shadows no standard module.
money = import_module("money")

for cents, weights, shares in [
    (100, [1, 1, 1], [34, 33, 33]),
    (2, [1, 1, 1], [1, 1, 0]),
    (10, [1, 2, 4], [1, 3, 6]),
    (5, [0, 1, 1], [0, 3, 2]),
    (0, [3, 4], [0, 0]),
    (10**30 + 1, [1, 1], [5 * 10**29 + 1, 5 * 10**29]),
    (1, [10**20, 10**20 + 1], [0, 1]),
]:
    t.assertEqual(money.split(cents, weights), shares)
    t.assertEqual(money.split(-cents, weights), [-share for share in shares])
for bad in [[], [0, 0], [3, -1]]:
    t.assertRaises(ValueError, money.split, 10, bad)
