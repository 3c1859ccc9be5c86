"""Running commands as a user would, and installing what is built."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("OPKILN_BUILD", "build")
FULL = os.environ.get("OPKILN_TEST_FULL") == "1"


def run(*command, cwd=ROOT, fails=False, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    # This Python has Jinja2, so it is the python3 of opkiln-gen.
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment |= {"OPKILN_DEVICE": "cpu", "LC_ALL": "C", **variables}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert (done.returncode != 0) == fails, done.stdout + done.stderr
    return done.stderr if fails else done.stdout


def install(prefix, *more, **options):
    """`make install` of what is built, whatever flags it was built with."""
    settings = [f"BUILD={os.path.relpath(BUILD, ROOT)}", f"PREFIX={prefix}", "AGAIN=-s -o all"]
    return run("make", "install", *settings, *more, **options)
