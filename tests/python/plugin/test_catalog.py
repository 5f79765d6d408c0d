"""The trainer and the guard share one definition of each check."""

import json
import subprocess
import sys

import pytest
from guard_jobs.launch import ROOT, Cases
from guard_jobs.parity import SCENARIOS

TINY = "model={layers=1, width=16, heads=2, context=8}"
WITH_A_NEW_CHECK = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("ringfault._native", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
import torch, ringfault.torch as rf

model = torch.nn.Linear(1, 1, bias=False)
optimizer = torch.optim.SGD(model.parameters(), lr=0)
text = "checks.largest.threshold = 10\\nrecovery.enabled = false"
show = lambda record: print(record.scores, [alarm.ranks for alarm in record.alarms])
guard = rf.Guard(model, optimizer, text=text, on_record=show)
for value in (3.0, 40.0):
    guard.loss(lambda x: model(x).sum(), torch.tensor([value])).backward()
    optimizer.step()
    optimizer.zero_grad()
guard.close()
"""


@pytest.fixture(scope="module")
def guards_alarms(tmp_path_factory):
    with Cases(3, tmp_path_factory.mktemp("parity"), "parity") as cases:
        return cases["parity"][0]["alarms"]


@pytest.mark.parametrize("name", SCENARIOS)
def test_one_fault_gets_one_alarm_and_blame_from_both(program, guards_alarms, tmp_path, name):
    (tmp_path / "s.toml").write_text(SCENARIOS[name])
    command = [program, "run", tmp_path / "s.toml", "--json", "--threads=1", "--set", TINY]
    trainers, guards = json.loads(subprocess.check_output(command))["alarms"], guards_alarms[name]
    keys = "step", "check", "ranks", "cleared"
    assert [guards[0][key] for key in keys] == [trainers[0][key] for key in keys]


def test_a_new_check_of_the_catalog_works_in_the_guard(tmp_path):
    module = ROOT / "build/tests/libmodule_with_largest.so"
    command = [sys.executable, "-c", WITH_A_NEW_CHECK, module]
    variables = {"PYTHONPATH": str(ROOT / "python")}
    said = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)
    # The gradient of a weight is its input.
    assert said.splitlines() == ["{'largest': 3.0} []", "{'largest': 40.0} [[0]]"]
