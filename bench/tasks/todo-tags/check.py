import json
import os
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import TestCase

t = TestCase()
sys.path.append(os.getcwd())  # Last, so that the project shadows no standard module.
todo = import_module("todo")

with TemporaryDirectory() as scratch:
    path = Path(scratch, "todo.json")
    path.write_text('[{"title": "old"}]')
    t.assertEqual(todo.run(path, ["add", "+Shop", "Buy", "+home", "milk", "+shop"]), ["added 2"])
    todo.run(path, ["add", "C++", "+", "Go", "+home"])
    lines = ["1 old", "2 Buy milk +home +shop", "3 C++ + Go +home"]
    t.assertEqual(todo.run(path, ["list"]), lines)
    t.assertEqual(todo.run(path, ["list", "+HOME"]), lines[1:])
    t.assertEqual(todo.run(path, ["list", "+shop", "+home"]), lines[1:2])
    t.assertEqual(todo.run(path, ["list", "+hom"]), [])
    t.assertEqual(json.loads(path.read_text())[1], {"title": "Buy milk", "tags": ["home", "shop"]})
