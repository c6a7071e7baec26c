import os
import sys
from importlib import import_module
from unittest import TestCase

t = TestCase()
sys.path.append(os.getcwd())  # Last, so that the project shadows no standard module.
merging = import_module("merging")
settings = import_module("settings")

t.assertEqual(settings.load({"db": {"pool": {"max": 9}}})["db"], {"port": 5432, "pool": {"min": 1, "max": 9}})
settings.load({})["plugins"].append("x")
t.assertEqual(settings.load({}), {"db": {"port": 5432, "pool": {"min": 1, "max": 4}}, "plugins": ["log"]})
t.assertEqual(
    merging.merge({"a": 1, "b": {"c": 1}, "d": [1]}, {"a": {"x": 2}, "b": None, "d": [2]}),
    {"a": {"x": 2}, "b": None, "d": [2]},
)
base, override = {"a": {"b": [{"c": 1}]}}, {"a": {"d": [{"e": 2}]}, "f": {"g": [{"h": 3}]}}
before = repr((base, override))
result = merging.merge(base, override)
for outer, inner in [("a", "b"), ("a", "d"), ("f", "g")]:
    result[outer][inner][0].clear()
t.assertEqual(repr((base, override)), before)
