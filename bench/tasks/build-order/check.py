import os
import sys
from importlib import import_module
from unittest import TestCase

t = TestCase()
sys.path.append(os.getcwd())  # Last, so that the project shadows no standard module.
deps = import_module("deps")

t.assertEqual(deps.order({}), [])
graph = {"app": ["ui", "db", "db"], "ui": ["core"], "db": ["core"], "zip": []}
before = repr(graph)
t.assertEqual(deps.order(graph), ["core", "db", "ui", "app", "zip"])
t.assertEqual(repr(graph), before)
t.assertEqual(deps.order({"a": ["z"], "m": [], "b": ["m"]}), ["m", "b", "z", "a"])
t.assertEqual(deps.order({str(n): [str(n + 1)] for n in range(2000)}), [str(n) for n in range(2000, -1, -1)])
for cyclic in [{"a": ["a"]}, {"x": [], "a": ["b"], "b": ["c", "x"], "c": ["a"]}]:
    t.assertRaises(deps.Cycle, deps.order, cyclic)
