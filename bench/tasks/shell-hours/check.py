import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import TestCase

t = TestCase()
script = Path("hours").resolve()
scratch = TemporaryDirectory()
root = Path(scratch.name)


def run(*args: str, stdin: str = "") -> tuple[int, str]:
    done = subprocess.run(
        ["bash", str(script), *args], input=stdin, cwd=root, capture_output=True, text=True, check=False, timeout=10
    )
    return done.returncode, done.stdout


for text, total in {
    "": "0:00",
    "1:08 a\n09:09 b 2:00\n": "10:17",
    "0:30\n0:35": "1:05",
    "# 1:00\n\n010:00\tx\n100:59\n#": "110:59",
}.items():
    t.assertEqual(run(stdin=text), (0, total + "\n"), text)
for bad in ["1:60", "1:5", "90", "-1:00", "1:00x", "lunch", ":30", "1:00:00"]:
    t.assertEqual(run(stdin="1:00\n" + bad), (1, ""), bad)
