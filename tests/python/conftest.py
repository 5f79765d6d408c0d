import json
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def program():
    return ROOT / "build" / "ringfault"


@pytest.fixture
def run(program):
    """Runs a scenario with `--set` changes and further flags, and returns its JSON."""

    def run_scenario(scenario, changes=None, flags=()):
        sets = [f"--set={key}={value}" for key, value in (changes or {}).items()]
        done = subprocess.run(
            [program, "run", scenario, "--json", *sets, *flags], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run_scenario


@pytest.fixture
def shakespeare():
    path = ROOT.parent / "shared" / "data" / "tinyshakespeare.txt"
    if not path.exists():
        pytest.skip("../shared/data/tinyshakespeare.txt is not there")
    return path
