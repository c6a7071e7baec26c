import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import TestCase

t = TestCase()
script = Path("label").resolve()
scratch = TemporaryDirectory()
root = Path(scratch.name)


def run(*args: str, stdin: str = "") -> tuple[int, str]:
    done = subprocess.run(
        ["bash", str(script), *args], input=stdin, cwd=root, capture_output=True, text=True, check=False, timeout=10
    )
    return done.returncode, done.stdout


t.assertEqual(run("a b", "", "-n"), (0, "* a b\n* \n* -n\n"))
t.assertEqual(run("-n", "-p", "%s\\t", "a", "b"), (0, "1. %s\\ta\n2. %s\\tb\n"))
t.assertEqual(run("-p", "x", "--prefix=a=b ", "--number", "c"), (0, "1. a=b c\n"))
t.assertEqual(run("--prefix", "", "--", "-n", "--"), (0, "-n\n--\n"))
t.assertEqual(run("--prefix=", "-", "-e"), (0, "-\n-e\n"))
t.assertEqual(run("-p", "--", "-n", "a"), (0, "1. --a\n"))
t.assertEqual(run(), (0, ""))
t.assertEqual(run("-n"), (0, ""))
for bad in [["-x", "a"], ["--numbers", "a"], ["-p"], ["-n", "--prefix"]]:
    t.assertEqual(run(*bad), (2, ""), bad)
