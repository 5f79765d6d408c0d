"""The trainer and the guard share one definition of each check."""

import json
import subprocess
import sys

import pytest
from guard_jobs.launch import ROOT, Cases
from guard_jobs.parity import SCENARIOS

TINY = "model={layers=1, width=16, heads=2, context=8}"
WITH_NEW_CHECKS = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("ringfault._native", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
import torch, ringfault.torch as rf

model = torch.nn.Linear(1, 1, bias=False)
optimizer = torch.optim.SGD(model.parameters(), lr=0)


def train(guard, value):
    guard.loss(lambda x: model(x).sum(), torch.tensor([value])).backward()
    optimizer.step()
    optimizer.zero_grad()
"""
SCORES = """
text = "checks.largest.threshold = 10\\nrecovery.enabled = false"
show = lambda record: print(record.scores, [alarm.ranks for alarm in record.alarms])
guard = rf.Guard(model, optimizer, text=text, on_record=show)
train(guard, 3.0)
train(guard, 40.0)
guard.close()
"""
STOPS = """
guard = rf.Guard(model, optimizer, text="checks = {%s}", state_dir=".", step=100)
try:
    for step in range(101, 107):
        if step == 106:
            model.weight.data += %d
        train(guard, 40.0 if step == 106 else 3.0)
        open(str(step), "w").close()
        guard.checkpoint(str(step))
except rf.Stopped as stop:
    print(stop.alarm.check, stop.resume_from.step, stop.risk)
"""
ENDS_WITH_NAN = """
text = "checks.other_nonfinite = {}\\nrecovery.enabled = false"
guard = rf.Guard(model, optimizer, text=text)
optimizer.param_groups[0]["lr"] = float("inf")
train(guard, 3.0)
guard.close()
print(*(f"{alarm.check}: {alarm.evidence}" for alarm in guard.alarms))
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


def with_new_checks(script, folder):
    module = ROOT / "build/tests/libmodule_with_largest.so"
    command = [sys.executable, "-c", WITH_NEW_CHECKS + script, module]
    variables = {"PYTHONPATH": str(ROOT / "python")}
    return subprocess.check_output(command, cwd=folder, env=variables, text=True).strip()


def test_a_new_check_of_the_catalog_works_in_the_guard(tmp_path):
    said = with_new_checks(SCORES, tmp_path)
    # The gradient of a weight is its input.
    assert said.splitlines() == ["{'largest': 3.0} []", "{'largest': 40.0} [[0]]"]


def test_equal_weights_do_not_clear_the_steps_before_a_new_checks_wrong_gradient(tmp_path):
    checks = "largest = {threshold = 10}, fingerprint = {every = 1}"
    check, step, risk = with_new_checks(STOPS % (checks, 0), tmp_path).split()
    assert (check, step) == ("largest", "101")
    assert float(risk) > 0


def test_a_new_check_of_seals_sees_every_firing(tmp_path):
    assert with_new_checks(STOPS % ("other_seal = {}", 1), tmp_path) == "other_seal 104 0.0"


def test_a_new_check_for_nan_looks_at_the_final_weights(tmp_path):
    said = with_new_checks(ENDS_WITH_NAN, tmp_path)
    assert said == "other_nonfinite: the last update leaves NaN or Inf in weight"
