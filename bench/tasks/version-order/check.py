import os
import sys
from importlib import import_module
from unittest import TestCase

t = TestCase()
sys.path.append(os.getcwd())  # Last, so that the project shadows no standard module.
versions = import_module("versions")
releases = import_module("releases")

order = [
    "0.9.9",
    "1.2.0-2",
    "1.2.0-10",
    "1.2.0-1a",
    "1.2.0-Z",
    "1.2.0-dev",
    "1.2.0-dev.3",
    "1.2.0-dev.12",
    "1.2.0-dev.x",
    "1.2.0-dev-1",
    "1.2.0",
    "1.9.0",
    "1.10.0",
    "10.0.0",
]
for i, a in enumerate(order):
    for j, b in enumerate(order):
        t.assertEqual(versions.compare(a, b), (i > j) - (i < j), (a, b))
        t.assertEqual(versions.compare(a + "+x-1", b + "+9"), (i > j) - (i < j), (a, b))
t.assertEqual(releases.latest(["1.10.0+a-b", "2.0.0-rc.1", "1.9.0"]), "1.10.0+a-b")
t.assertEqual(releases.latest(["1.10.0", "2.0.0-rc.10", "2.0.0-rc.9"], pre=True), "2.0.0-rc.10")
t.assertIsNone(releases.latest(["1.0.0-a"]))
t.assertIsNone(releases.latest([], pre=True))
