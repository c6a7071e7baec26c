import os
import sys
from importlib import import_module
from unittest import TestCase

t = TestCase()
sys.path.append(os.getcwd())  # Last, so that the project shadows no standard module.
stock = import_module("stock")
orders = import_module("orders")

shelf = stock.Stock({"nut": 5, "bolt": 2})
shop = orders.Orders(shelf)
for line, error in [
    (("bolt", 3), stock.OutOfStock),
    (("nut", 3), stock.OutOfStock),
    (("cog", 1), stock.OutOfStock),
    (("bolt", 0), ValueError),
    (("nut", -1), ValueError),
]:
    t.assertRaises(error, shop.place, [("nut", 3), line])
    t.assertEqual((shelf.counts, shop.book), ({"nut": 5, "bolt": 2}, {}))
lines = [("nut", 2), ("nut", 3)]
t.assertEqual(shop.place(lines), 1)
lines.clear()
t.assertEqual(shop.place([("bolt", 1)]), 2)
t.assertEqual(shelf.counts, {"nut": 0, "bolt": 1})
shop.cancel(1)
t.assertRaises(KeyError, shop.cancel, 1)
t.assertEqual(shop.place([("bolt", 1)]), 3)
shop.cancel(3)
t.assertEqual(shop.place([("bolt", 1)]), 4)
t.assertEqual(shelf.counts, {"nut": 5, "bolt": 0})
