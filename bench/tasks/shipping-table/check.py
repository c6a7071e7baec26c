import os
import sys
from importlib import import_module
from unittest import TestCase

t = TestCase()
sys.path.append(os.getcwd())  # Last, so that the project shadows no standard module.
shipping = import_module("shipping")


def verify(name: str, base: int, per_kg: int, free_from: float) -> None:
    for grams, kg in [(1, 1), (1000, 1), (1001, 2), (7500, 8)]:
        price = base + per_kg * kg
        for order in [0, 4999, 5000, 15000, 15001, 10**9]:
            t.assertEqual(shipping.cost(name, grams, order), 0 if order >= free_from else price)
            t.assertEqual(shipping.cost(name, grams, order, express=True), 2 * price)


t.assertEqual(set(shipping.ZONES), {"home", "near", "far"})
verify("home", 400, 50, 5000)
verify("near", 900, 120, 15001)
verify("far", 2000, 450, float("inf"))
t.assertRaisesRegex(ValueError, "^unknown zone: moon$", shipping.cost, "moon", 1, 1)
t.assertRaisesRegex(ValueError, "^weight must be positive$", shipping.cost, "moon", 0, 1)
for name in ["home", "near", "far", "moon"]:
    for free_from in [0, 5000]:
        shipping.ZONES[name] = shipping.Zone(base=7, per_kg=3, free_from=free_from)
        verify(name, 7, 3, free_from)
