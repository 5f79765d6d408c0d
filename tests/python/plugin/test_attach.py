"""rf.attach() and the launcher in one process: the steps that they find, and what they say."""

import copy
import gc
import json
import math
import os
import pickle
import re
import subprocess
import sys
import threading
from concurrent.futures import Future
from unittest import mock

import pytest
import torch
from test_own_pass import CPU, bad_kernel, zero_the_largest
from torch import nn

import ringfault.torch as rf
from ringfault.torch.checks.readout import Transfer


@pytest.fixture
def attach(tmp_path):
    guards = []

    def attach_here(*changes):
        records = []
        guards.append(rf.attach(state_dir=tmp_path, changes=changes, on_record=records.append))
        guards[-1].records = records
        return guards[-1]

    # This hides the models of other tests from the guard.
    gc.freeze()
    yield attach_here
    gc.unfreeze()
    for guard in guards:
        guard.detach()


class Job:
    def __init__(self, optimizer=torch.optim.AdamW):
        self.model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
        self.optimizer = optimizer(self.model.parameters(), lr=0.01)

    def backward(self, value=1.0):
        loss = self.model(torch.full((3, 4), value)).sum()
        loss.backward()
        return loss

    def step(self, value=1.0):
        self.backward(value)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return self


def steps_of(guard):
    guard.close()
    assert all({"matmul", "nonfinite"} <= set(record.scores) for record in guard.records)
    assert list(guard.alarms) == []
    return [record.step for record in guard.records]


def test_accumulated_passes_are_one_step(attach):
    guard, job = attach(), Job()
    for _ in range(2):
        job.backward()
        job.step()
    assert steps_of(guard) == [1, 2]


def test_a_step_ends_when_all_its_optimizers_have_stepped(attach):
    guard, job = attach("checks.nonfinite={}", "checks.matmul={}", "checks.seal={}"), Job()
    job.optimizer = torch.optim.AdamW(job.model[0].parameters())
    second = torch.optim.SGD(job.model[2].parameters(), fused=True)
    for _ in range(3):
        job.step()
        second.step()
    assert steps_of(guard) == [1, 2, 3]


def test_a_guarded_model_can_be_copied_and_pickled_without_the_guard(attach):
    guard, job, batch = attach(), Job(), torch.ones(2, 4)
    job.step()
    saved = pickle.dumps(job.model)
    assert b"ringfault" not in saved
    for other in (copy.deepcopy(job.model), pickle.loads(saved)):
        assert torch.equal(other(batch), job.model(batch))
    job.step()
    assert steps_of(guard) == [1, 2]


def test_optimizers_that_take_turns_have_a_step_each(attach):
    guard, one, other = attach("guard.budget=1"), Job(), Job()
    for _ in range(2):
        one.step()
        other.step()
    assert steps_of(guard) == [1, 2, 3, 4]


def test_the_passes_may_be_in_a_closure(attach):
    guard, job = attach(), Job()
    job.optimizer.step(job.backward)
    job.optimizer.step(closure=job.backward)
    assert steps_of(guard) == [1, 2]


def test_an_update_that_a_scaler_skips_is_a_step_and_no_alarm(attach):
    guard, job, scaler = attach(), Job(), torch.amp.GradScaler("cpu", 2.0**127)
    for _ in range(4):
        scaler.scale(job.model(torch.ones(3, 4)).sum()).backward()
        scaler.step(job.optimizer)
        scaler.update()
        job.optimizer.zero_grad()
    assert scaler.get_scale() < 2.0**127
    assert steps_of(guard) == [1, 2, 3, 4]


def test_a_second_training_in_the_process_is_guarded_too(attach):
    guard = attach()
    Job().step().step()
    second = Job().step().step()
    second.step(math.nan)
    with pytest.raises(rf.Stopped) as stop:
        second.step()
    assert (stop.value.alarm.step, stop.value.alarm.tensors[0]) == (5, "0.weight")
    assert guard.steps_done == 5


def test_training_never_waits_for_a_measurement(attach):
    guard, job, threads, wait = attach(), Job(), set(), Transfer.wait
    job.step()

    def noting(transfer, part):
        threads.add(threading.current_thread().name)
        return wait(transfer, part)

    with mock.patch.object(Transfer, "wait", noting):
        for _ in range(11):
            job.step()
    assert threads == {"ringfault"}
    assert steps_of(guard) == list(range(1, 13))


def test_the_alarm_names_its_step_and_no_later_checkpoint_is_safe(attach, tmp_path):
    guard, job = attach("checks.nonfinite={}"), Job()
    for step, value in enumerate([1.0, 1.0, math.nan], 1):
        job.step(value)
        (tmp_path / f"{step}.pt").touch()
        guard.checkpoint(tmp_path / f"{step}.pt")
    # Even if the job died now, before step 3 is judged.
    assert rf.safe_checkpoint().step == 2
    with pytest.raises(rf.Stopped) as stop:
        job.step()
    alarm = stop.value.alarm
    assert (alarm.step, alarm.ranks, stop.value.resume_from.step) == (3, [], 2)
    assert "came with the model's inputs" in alarm.reason
    assert job.optimizer.state[job.model[0].weight]["step"] == 3


def test_a_restart_from_a_later_state_is_refused_by_the_optimizers_count(attach):
    attach("checks.nonfinite={}")
    job = Job().step().step().step(math.nan)
    with pytest.raises(rf.Stopped):
        job.step()
    attach("checks.nonfinite={}")
    with pytest.raises(rf.RunError, match=r"goes on after step 3, .* nothing after step 2 is safe"):
        job.step()


def test_a_save_in_the_background_is_registered_once_it_has_succeeded(attach, tmp_path):
    guard, job, saves = attach(), Job(), [Future(), Future()]
    for step, save in enumerate(saves, 1):
        job.step()
        (tmp_path / f"{step}").mkdir()
        guard.checkpoint(tmp_path / f"{step}", after=save)
    job.step()
    assert rf.safe_checkpoint() is None
    saves[0].set_result(None)
    saves[1].set_exception(OSError("the disk is full"))
    assert rf.safe_checkpoint() == rf.Checkpoint(tmp_path / "1", 1)


def flip_unseen(gradient):
    gradient.data.view(-1).view(torch.int32)[1] ^= 1


@pytest.mark.parametrize("hook", ["register_hook", "register_post_accumulate_grad_hook"])
def test_a_gradient_that_changes_on_its_way_to_the_reduction_is_blamed(attach, hook):
    guard, job = attach(), Job()
    weight = job.model[0].bias
    getattr(weight, hook)(
        lambda it: flip_unseen(it.grad if it is weight else it) if guard.steps_done == 2 else None
    )
    with pytest.raises(rf.Stopped) as stop:
        job.step().step().step().step()
    assert (stop.value.alarm.step, stop.value.alarm.ranks, stop.value.alarm.tensors) == (
        3,
        [0],
        ["0.bias"],
    )


def test_a_hook_that_clips_a_gradient_is_the_scripts_own_business(attach, capsys):
    guard, job = attach(), Job()
    job.model[2].bias.register_hook(lambda gradient: gradient.clamp(-1, 1))
    job.step().step().step()
    assert steps_of(guard) == [1, 2, 3]
    assert "the script's hooks change the gradient of 2.bias" in capsys.readouterr().err


def test_a_job_with_nothing_to_check_is_refused(attach):
    with pytest.raises(rf.InputError, match="nothing would be checked"):
        attach("checks={}")
    attach("checks.replay={}")
    with pytest.raises(rf.InputError, match="no check is left for this job; replay does not work"):
        Job().step()


def test_a_script_that_makes_its_own_guard_gets_only_that(attach, tmp_path):
    attached, job = attach(), Job()
    guard = rf.Guard(job.model, job.optimizer, state_dir=tmp_path)
    guard.loss(lambda: job.model(torch.ones(4)).sum()).backward()
    job.optimizer.step()
    guard.close()
    assert (guard.steps_done, attached.records) == (1, [])


SCRIPT = """
import sys, torch
print(sys.argv[1:], __name__, flush=True)
model = torch.nn.Linear(8, 8)
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(int(sys.argv[1])):
    model(torch.randn(4, 8)).sum().backward()
    optimizer.step()
"""


def test_the_launcher_runs_a_drill_on_a_script_as_it_is(root, tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    (tmp_path / "drill.toml").write_text(
        "[[faults]]\nsite = 'unit'\nkind = 'zero'\nstep = 3\nrank = 0"
    )
    done = launch(root, tmp_path, "--settings", "drill.toml", "train.py", "3", "--observe")
    # The fault is in the last step, which only the launcher's end can judge.
    assert (done.returncode, done.stdout) == (3, "['3', '--observe'] __main__\n"), done.stderr
    alarm = json.loads((tmp_path / "ringfault-state/ledger.jsonl").read_text().splitlines()[-1])
    assert (alarm["step"], alarm["check"], alarm["ranks"]) == (3, "matmul", [0])


def test_a_script_that_trains_nothing_is_told_so(attach, capsys):
    guard = attach()
    Job().backward()
    guard.finish()
    assert "NOTHING WAS CHECKED" in capsys.readouterr().err


def accumulating_step(job, between=lambda: None):
    job.backward(1.0)
    between()
    job.backward(2.0)
    job.step(3.0)


def test_a_sum_of_gradients_that_changes_between_micro_batches_is_blamed(attach):
    attach("guard.budget=1")
    job = Job()
    accumulating_step(job)
    accumulating_step(job, lambda: flip_unseen(job.model[0].bias.grad))
    with pytest.raises(rf.Stopped) as stop:
        job.step()
    alarm = stop.value.alarm
    assert (alarm.step, alarm.ranks, alarm.tensors) == (2, [0], ["0.bias"])


def test_a_wrong_addition_of_gradients_is_blamed(attach):
    attach()
    job = Job()
    accumulating_step(job)
    job.backward()
    with bad_kernel("add_", CPU, zero_the_largest):
        job.backward()
    job.step()
    with pytest.raises(rf.Stopped) as stop:
        job.step()
    assert (stop.value.alarm.step, stop.value.alarm.ranks) == (2, [0])


def test_a_script_may_clip_or_replace_gradients_between_micro_batches(attach):
    guard, job = attach("guard.budget=1"), Job()
    bias = job.model[0].bias
    accumulating_step(job)
    accumulating_step(job, lambda: torch.nn.utils.clip_grad_norm_(job.model.parameters(), 0.01))
    accumulating_step(job, lambda: setattr(bias, "grad", bias.grad / 2))
    accumulating_step(job, job.optimizer.zero_grad)
    assert steps_of(guard) == [1, 2, 3, 4]


def stop_of(job, spoil):
    def train():
        for _ in range(40):
            job.step()

    with bad_kernel("mm", CPU, spoil), pytest.raises(rf.Stopped) as stop:
        train()
    return stop.value


@pytest.mark.parametrize("is_permanent", [True, False])
def test_a_product_that_fails_its_retests_needs_only_a_short_rollback(
    attach, tmp_path, is_permanent
):
    guard, job, spoiled = attach("guard.budget=1"), Job(), []
    guard.go_to(50_000)
    for step in range(50_001, 50_101):
        job.step()
        (tmp_path / f"{step}.pt").touch()
        guard.checkpoint(tmp_path / f"{step}.pt")

    def spoil(result):
        if is_permanent or not spoiled:
            spoiled.append(zero_the_largest(result))

    stop = stop_of(job, spoil)
    assert (stop.alarm.step, stop.alarm.failed_retests) == (50_101, 20 * is_permanent)
    if is_permanent:
        assert (50_080 < stop.resume_from.step <= 50_100, stop.risk < 0.01) == (True, True)
    else:
        assert (stop.resume_from.step, stop.risk > 0.01) == (50_001, True)


def test_steps_that_sampling_has_passed_are_not_offered_for_a_restart(attach, capsys):
    """The fault is in one of the job's products, so most steps do not check it."""
    attach("checks.matmul.sample=0.1")
    job = Job()
    for _ in range(100):
        job.step()
    stop = stop_of(job, lambda result: result.shape == (3, 4) and zero_the_largest(result))
    said = capsys.readouterr().err
    safe, limit = map(int, re.search(r"step (\d+) or older.* any step after (\d+)", said).groups())
    assert 0 < safe <= limit <= 100 < stop.alarm.step - 1


def launch(root, folder, *words):
    return subprocess.run(
        [sys.executable, "-m", "ringfault.torch", "--set", "guard.budget=1", *words],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(root / "python")},
        capture_output=True,
        text=True,
    )


def test_a_script_that_exits_to_be_requeued_has_its_last_step_judged(root, tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT + "sys.exit(99)")
    fault = "faults=[{site='unit', kind='zero', step=3, rank=0}]"
    stopped = launch(root, tmp_path, "--set", fault, "train.py", "3")
    assert (stopped.returncode, "step 3: matmul" in stopped.stderr) == (3, True), stopped.stderr
    refused = launch(root, tmp_path, "train.py", "3")
    assert (refused.returncode, "Traceback" in refused.stderr) == (3, False)
    assert "ringfault: rank 0 is on a suspect device" in refused.stderr


def test_the_launcher_warns_of_its_own_option_behind_the_script(root, tmp_path):
    (tmp_path / "empty.py").touch()
    for words, warns in ((["--observe"], True), (["--set", "lr=1"], False)):
        said = launch(root, tmp_path, "empty.py", *words).stderr
        assert ("--observe stands after the script's name" in said) == warns
        assert ("stands after" in said) == warns
