import os
import sys
from importlib import import_module
from unittest import TestCase

t = TestCase()
sys.path.append(os.getcwd())  # Last, so that the project shadows no standard module.
contents = import_module("contents")

t.assertEqual(
    contents.toc("#tag\n####### deep\n # in\n# C#\n##  Two words ##\n"), ["- [C#](#c)", "  - [Two words](#two-words)"]
)
for _ in range(2):
    t.assertEqual(
        contents.toc("# A\n# A-1\n# a\n# A\n# A 2"),
        ["- [A](#a)", "- [A-1](#a-1)", "- [a](#a-2)", "- [A](#a-3)", "- [A 2](#a-2-1)"],
    )
for block in ["```sh\n# x\n```", "~~~\n```\n# x\n~~~~", "````\n```\n# x\n````", "```\n```sh\n# x\n```", "``"]:
    t.assertEqual(contents.toc(block + "\n# X\n~~~\n# y"), ["- [X](#x)"], block)
