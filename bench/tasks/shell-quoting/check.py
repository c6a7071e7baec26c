import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import TestCase

t = TestCase()
script = Path("mkcmd").resolve()
scratch = TemporaryDirectory()
root = Path(scratch.name)


def run(*args: str, stdin: str = "") -> tuple[int, str]:
    done = subprocess.run(
        ["bash", str(script), *args], input=stdin, cwd=root, capture_output=True, text=True, check=False, timeout=10
    )
    return done.returncode, done.stdout


t.assertEqual(run(), (2, ""))
args = ["a b", "", "it's", "''", '"', "$PWD", "`echo x`", "$(echo x)", "\\n", "\\", "*", "~", "a\nb\n\n", "-n", "&;#\t"]
status, line = run("printf", "[%s]", *args)
t.assertEqual(status, 0)
ran = subprocess.run(["sh", "-c", line], cwd=root, capture_output=True, text=True, check=True, timeout=10)
t.assertEqual(ran.stdout, "".join(f"[{arg}]" for arg in args))
