import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import TestCase

t = TestCase()
script = Path("rotate").resolve()
scratch = TemporaryDirectory()
root = Path(scratch.name)


def run(*args: str, stdin: str = "") -> tuple[int, str]:
    done = subprocess.run(
        ["bash", str(script), *args], input=stdin, cwd=root, capture_output=True, text=True, check=False, timeout=10
    )
    return done.returncode, done.stdout


def state() -> dict[str, str]:
    return {path.name.removeprefix(name): path.read_text() for path in root.iterdir()}


name = "my [a].log"
before = {"": "new", ".1": "a", ".2": "b", ".4": "d", ".9": "i", ".10": "j", ".12": "l", ".1.gz": "z"}
for suffix, text in before.items():
    (root / (name + suffix)).write_text(text)
for args in [(name, "0"), (name, "x"), (name, "-1"), (name, "1+1"), ("absent", "3")]:
    t.assertEqual((run(*args)[0], state()), (2, before), args)
t.assertEqual(run(name, "10")[0], 0)
t.assertEqual(state(), {"": "", ".1": "new", ".2": "a", ".3": "b", ".5": "d", ".10": "i", ".1.gz": "z"})
t.assertEqual(run(name, "1")[0], 0)
t.assertEqual(state(), {"": "", ".1": "", ".1.gz": "z"})
