import os
import random
import sys
from importlib import import_module
from unittest import TestCase

t = TestCase()
sys.path.append(os.getcwd())  # Last, so that the project shadows no standard module.
lru = import_module("lru")

t.assertRaises(ValueError, lru.Cache, -1)
rng = random.Random(1)
for size in range(5):
    cache = lru.Cache(size)
    recent: list[str] = []
    values = {}
    for _ in range(300):
        key = rng.choice("abcdef")
        if rng.random() < 0.5:
            values[key] = rng.choice([0, None, "", 7])
            cache.put(key, values[key])
        else:
            t.assertEqual(cache.get(key, "miss"), values[key] if key in recent else "miss")
            if key not in recent:
                continue
        recent = ([key] + [k for k in recent if k != key])[:size]
        t.assertEqual({k for k in "abcdef" if k in cache}, set(recent))
        t.assertEqual(len(cache), len(recent))
