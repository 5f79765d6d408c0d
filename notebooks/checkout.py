"""Lets a notebook use this checkout's program and reader."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "python"))
from ringfault import Results, read  # noqa: E402

_scratch = tempfile.TemporaryDirectory()
# Of the last call of results().
LAST_FILE = Path(_scratch.name) / "results.h5"


def ringfault(*words: str | Path) -> Any:
    """Runs a command in the checkout's root, and returns its JSON."""
    command = [ROOT / "build" / "ringfault", *words, "--json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    print(done.stderr, end="")
    return json.loads(done.stdout)


def results(*words: str) -> Results:
    ringfault(*words, "--out", LAST_FILE, "--force")
    return read(LAST_FILE)
