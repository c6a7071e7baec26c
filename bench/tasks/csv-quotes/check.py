import itertools
import os
import sys
from importlib import import_module
from pathlib import Path
from unittest import TestCase

t = TestCase()
sys.path.append(os.getcwd())  # Last, so that the project shadows no standard module.
rows = import_module("rows")

t.assertNotRegex(Path("rows.py").read_text(), r"(?m)^\s*(import|from) _?csv\b")
t.assertEqual(rows.parse(""), [])
t.assertEqual(rows.parse("a,\n\n b ,"), [["a", ""], [""], [" b ", ""]])
t.assertEqual(rows.parse('5",a"b\x0cc\rd\r\n'), [['5"', 'a"b\x0cc\rd']])
for pair in itertools.product(["", "a", ",", '"', '""x', "a\r\nb", "\n"], repeat=2):
    line = ",".join('"' + field.replace('"', '""') + '"' for field in pair)
    for end in ["", "\n", "\r\n"]:
        t.assertEqual(rows.parse("h\n" + line + end), [["h"], list(pair)])
for bad in ['"', 'a,"b\n', '"a"b', '"a" ,b', '"a""']:
    t.assertRaises(ValueError, rows.parse, bad)
