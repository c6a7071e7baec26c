import os
import sys
from importlib import import_module
from unittest import TestCase

t = TestCase()
sys.path.append(os.getcwd())  # Last, so that the project shadows no standard module.
retrying = import_module("retrying")


def verify(outcomes: list[object], waits: list[float], **options: object) -> None:
    left = list(outcomes)
    slept: list[float] = []

    def action() -> object:
        outcome = left.pop(0)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    try:
        result = retrying.retry(action, sleep=slept.append, **options)
        t.assertNotIsInstance(result, Exception)
    except (OSError, KeyError) as error:
        result = error
    t.assertIs(result, outcomes[-1])
    t.assertEqual((left, slept), ([], waits))


verify([None], [])
verify([OSError(), TimeoutError(), 0], [1, 2])
verify([OSError(), OSError(), OSError()], [1, 2])
verify([OSError()], [], attempts=1)
verify([OSError(), KeyError()], [1])
verify([KeyError(), OSError()], [1], on=(LookupError,))
verify([OSError()] * 4 + ["ok"], [10, 20, 30, 30], attempts=9, delay=10)
verify([OSError(), "ok"], [2], delay=5, cap=2)
for attempts in [0, -1]:
    t.assertRaises(ValueError, retrying.retry, list, attempts)
