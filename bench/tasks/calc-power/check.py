import os
import sys
from importlib import import_module
from unittest import TestCase

t = TestCase()
sys.path.append(os.getcwd())  # Last, so that the project shadows no standard module.
calc = import_module("calc")

for text, value in {
    "8-3-2": 3,
    "8-3+2": 7,
    "16/4/2": 2,
    "12/2*3": 18,
    "2^3^2": 512,
    "-2^2": -4,
    "(-2)^2": 4,
    "2^-1": 0.5,
    "2*3^2": 18,
    "2^2*3": 12,
    "2^-1^2": 0.5,
    " 1.5 * (2 + 2) ": 6,
    "1--1": 2,
    "--3": 3,
}.items():
    t.assertAlmostEqual(calc.evaluate(text), value, msg=text)
for bad in ["", "1+", "(1", "1)", "1 2", "2^", "^2", "1$", "a+1", "()", "(1 2", "2**3", "1+inf"]:
    t.assertRaises(ValueError, calc.evaluate, bad)
