import os
import sys
from importlib import import_module
from unittest import TestCase

t = TestCase()
sys.path.append(os.getcwd())  # Last, so that the project shadows no standard module.
client = import_module("client")
report = import_module("report")

pages: dict[object, object] = {None: ([1, 2], "a"), "a": ([], ""), "": ([3], "b"), "b": ([3, 4], None)}
for n, fetched in [(0, 0), (1, 1), (2, 1), (3, 3), (4, 4), (9, 4)]:
    left = dict(pages)
    t.assertEqual(report.first(left.pop, n), [1, 2, 3, 3, 4][:n])
    t.assertEqual(len(pages) - len(left), fetched)
t.assertEqual(report.count(dict(pages).pop), 5)
left = {**pages, "b": ([5], "a")}
stream = client.items(left.pop)
t.assertEqual(len(left), 4)
t.assertEqual([next(stream) for _ in range(4)], [1, 2, 3, 5])
t.assertRaises(RuntimeError, next, stream)
