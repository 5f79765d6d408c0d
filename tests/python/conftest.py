import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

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


@dataclass
class Dump:
    batches: torch.Tensor  # step, rank, inputs or targets, sequence, position
    losses: torch.Tensor  # step, rank
    gradients: torch.Tensor  # step, rank, element
    names: list[str]


@pytest.fixture
def dump(root, tmp_path):
    def dump_training(scenario, ranks=2, steps=1, micro_batch=3):
        (tmp_path / "s.toml").write_text(
            f"cluster.device = 'cpu'\ncluster.nodes = {ranks}\ntrain.steps = {steps}\n"
            f"train.micro_batch = {micro_batch}\n{scenario}"
        )
        subprocess.run(
            [root / "build/tests/dump_training", tmp_path / "s.toml", tmp_path], check=True
        )

        def array(name, dtype):
            return torch.from_numpy(np.fromfile(tmp_path / name, dtype))

        return Dump(
            array("batches.u32", np.int32).long().view(steps, ranks, 2, micro_batch, -1),
            array("losses.f32", np.float32).view(steps, ranks),
            array("gradients.f32", np.float32).view(steps, ranks, -1),
            (tmp_path / "parameters.txt").read_text().split(),
        )

    return dump_training
