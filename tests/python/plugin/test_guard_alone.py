"""What needs no second rank: settings, the ledger's files, and the choice of a device."""

import json
import math
import os
from unittest import mock

import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef

import ringfault.torch as rf
from ringfault.torch import event_log, taps
from ringfault.torch.checks.micro_batch import Frozen
from ringfault.torch.devices import Place
from ringfault.torch.gradient_log import Comparison, GradientLog
from ringfault.torch.suspects import Suspects


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Most guards here are never closed, and each would check its last step as the process ends.
    with mock.patch.dict(os.environ), mock.patch("atexit.register"):
        yield


class Job:
    def __init__(self, *settings, **options):
        self.model = torch.nn.Linear(3, 1)
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        self.guard = rf.Guard(self.model, self.optimizer, *settings, state_dir=".", **options)

    def step(self, value=1.0, updates=True):
        self.guard.loss(lambda x: self.model(x).sum(), torch.full((2, 3), value)).backward()
        if updates:
            self.optimizer.step()
        self.optimizer.zero_grad()

    def save(self, path, **options):
        path.touch()
        self.guard.checkpoint(path, **options)


def test_it_reads_the_scenarios_of_the_program(root):
    guard = Job(root / "scenarios/bad-gpu.toml").guard
    assert [check.name for check in guard.checks] == ["nonfinite", "replay", "fingerprint"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("checks.replay.evry = 2", "every"),
        ("guard.observ = true", "observe"),
        ("checks.seal.activations = true", "not available in a PyTorch job"),
        ("checks.skips = {}", "not available in a PyTorch job"),
        ("checks.replay.third_opinion = 'cpu'", "other bits on a CPU"),
        ("cluster.gpus_per_node = 2", "gpus_per_node is 2"),
    ],
)
def test_bad_settings_are_refused(text, words):
    with pytest.raises(rf.InputError, match=words):
        Job(text=text)


def test_real_nodes_are_not_taken_out_for_injected_faults(root):
    with pytest.raises(rf.InputError, match="drill"):
        Job(root / "scenarios/bad-gpu.toml", node_actions="execute")


def test_replay_is_refused_with_torchscript():
    # By its name, since PyTorch 2.16 can no longer make one.
    model = type("ScriptModule", (torch.nn.Linear,), {})(3, 1)
    with pytest.raises(rf.InputError, match="replay does not work with TorchScript"):
        rf.Guard(model, torch.optim.SGD(model.parameters()), state_dir=".")


def test_a_step_that_passes_the_guard_by_is_refused():
    job = Job()
    job.model(torch.ones(3)).sum().backward()
    with pytest.raises(rf.InputError, match="no micro-batch has gone through"):
        job.optimizer.step()


def test_an_alarm_comes_before_the_update():
    job = Job()
    job.step()
    before = job.model.weight.clone()
    with pytest.raises(rf.Stopped):
        job.step(math.nan)
    assert torch.equal(job.model.weight, before)


def test_a_step_without_an_update_is_counted():
    job = Job()
    job.step(updates=False)
    job.step()
    assert job.guard.steps_done == 2


def test_a_step_without_a_backward_pass_can_be_skipped():
    job = Job()
    job.guard.loss(job.model, torch.full((3,), math.nan))
    job.guard.step()
    job.step()
    assert (job.guard.steps_done, list(job.guard.alarms)) == (2, [])


def test_a_skipped_update_clears_nothing_once_the_weights_are_not_finite():
    job = Job()
    job.step(math.nan, updates=False)
    job.step()
    assert [alarm.cleared for alarm in job.guard.alarms] == [True]
    job.model.weight.data.fill_(math.nan)
    job.guard.loss(lambda x: job.model(x).square().sum(), torch.ones(3)).backward()
    with pytest.raises(rf.Stopped):
        job.guard.step()


@pytest.mark.parametrize("fused", [False, True])
def test_an_overflow_under_a_scaler_that_the_guard_was_not_given_is_cleared(fused):
    model, scaler = torch.nn.Linear(3, 1), torch.amp.GradScaler("cpu", 2.0**127)
    optimizer = torch.optim.AdamW(model.parameters(), fused=fused)
    guard = rf.Guard(model, optimizer, state_dir=".")
    for _ in range(3):
        scaler.scale(guard.loss(lambda x: model(x).sum(), torch.ones(2, 3))).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    assert [(alarm.step, alarm.cleared) for alarm in guard.alarms] == [(1, True)]


def test_nonfinite_alone_replays_nothing_in_a_healthy_job():
    job, passes = Job(text="checks.nonfinite = {}"), []
    job.model.register_forward_hook(lambda *_: passes.append(taps.recomputed_rank()))
    job.step()
    job.step()
    job.guard.close()
    assert passes == [None, None]


def test_a_replay_frees_each_gradient_once_it_is_measured():
    model = torch.nn.Sequential(*(torch.nn.Linear(3, 3, bias=False) for _ in range(6)))
    optimizer = torch.optim.SGD(model.parameters())
    guard = rf.Guard(model, optimizer, text="checks.replay.every = 1", state_dir=".")
    storages, alive = [], []

    def note(gradient):
        if taps.recomputed_rank() is not None:
            storages.append(StorageWeakRef(gradient.untyped_storage()))
            alive.append(sum(not storage.expired() for storage in storages))

    for weight in model.parameters():
        weight.register_hook(note)
    guard.loss(lambda x: model(x).sum(), torch.ones(2, 3)).backward()
    optimizer.step()
    assert max(alive) == 1


def test_a_checkpoint_written_in_the_background_keeps_its_step(tmp_path):
    job = Job()
    for _ in range(3):
        job.step()
    job.save(tmp_path / "3.pt")
    job.save(tmp_path / "1.pt", step=1)
    assert Job().guard.resume() == rf.Checkpoint(tmp_path / "3.pt", 3)
    (tmp_path / "3.pt").unlink()
    assert Job().guard.resume() == rf.Checkpoint(tmp_path / "1.pt", 1)
    with pytest.raises(rf.InputError, match="step is 4, and 3 are done"):
        job.save(tmp_path / "4.pt", step=4)


def test_one_that_is_whole_only_after_the_alarm_is_safe_if_it_is_old_enough(tmp_path):
    job = Job()
    job.step()
    with pytest.raises(rf.Stopped):
        job.step(math.nan)
    job.save(tmp_path / "1.pt", step=1)
    assert Job().guard.resume() == rf.Checkpoint(tmp_path / "1.pt", 1)


def test_a_job_that_was_never_checked_says_so(capsys):
    Job().guard.close()
    assert "nothing was checked" in capsys.readouterr().err


def test_a_loss_without_a_backward_pass_is_no_step():
    job = Job()
    job.step()
    job.guard.loss(job.model, torch.ones(3))
    job.guard.close()
    assert job.guard.steps_done == 1


def test_a_job_does_not_start_over_where_its_safe_checkpoint_was_overwritten(tmp_path):
    job = Job(text="checks.nonfinite.every = 2")
    for _ in range(3):
        job.step()
        job.save(tmp_path / "latest.pt")
    with pytest.raises(rf.Stopped) as stop:
        job.step(math.nan)
    assert stop.value.resume_from is None
    with pytest.raises(rf.RunError, match="deleted or overwritten"):
        Job().guard.resume()


def test_a_device_among_the_arguments_becomes_the_auditors():
    owner, auditor = torch.device("cuda", 1), torch.device("cuda", 2)
    frozen = Frozen([torch.device("cuda:1"), "cuda:1", "cuda", torch.device("cpu")], {}, owner)
    assert frozen.thaw([], auditor) == [auditor, "cuda:2", "cuda", torch.device("cpu")]


def test_a_line_that_a_crash_cut_short_loses_nothing_else(tmp_path):
    job = Job()
    job.step()
    job.save(tmp_path / "1.pt")
    with (tmp_path / "ledger.jsonl").open("a") as event_log:
        event_log.write('{"time":"2025-01-31T12:00:00Z","version":1,"eve')
    assert Job().guard.resume() == rf.Checkpoint(tmp_path / "1.pt", 1)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("nonsense", "ledger.jsonl:1"),
        ('{"version": 2, "event": "start", "step": 1}', "has version 2"),
        ('{"version": 1, "event": "checkpoint", "step": "1"}', "`step`"),
    ],
)
def test_a_damaged_ledger_is_refused(tmp_path, line, words):
    (tmp_path / "ledger.jsonl").write_text(line + "\n")
    with pytest.raises(rf.InputError, match=words):
        Job()


def test_the_gradients_of_a_large_job_outlive_a_restart(tmp_path):
    def gradients(step):
        return [step * 10_000 + rank for rank in range(4096)]

    stopped, restarted = GradientLog(tmp_path, 1000), GradientLog(tmp_path, 1000)
    for step in range(1, 501):
        stopped.add(step, gradients(step) if step < 490 else [*gradients(step)[:-1], 7])
    stopped.save()
    assert restarted.load(10, 10) == 500
    found = [each for step in range(11, 501) if (each := restarted.add(step, gradients(step)))]
    assert found == [Comparison(490, [4095 % 128], everywhere=False, agreed=479)]


def test_gradients_that_release_0_3_0_wrote_rank_by_rank_are_compared(tmp_path):
    by_rank = "".join(f"{rank:016x}" for rank in range(200))
    entry = {"version": 1, "event": "gradients", "step": 3, "by_rank": by_rank}
    (tmp_path / "gradients.jsonl").write_text(json.dumps(entry) + "\n")
    restarted = GradientLog(tmp_path, 1000)
    restarted.load(2, 2)
    assert restarted.add(3, [*range(130), 0, *range(131, 200)]).groups == [2]


def test_a_device_that_hides_behind_a_race_is_blamed_and_stays_so(tmp_path):
    entries = event_log.EventLog(tmp_path, writes=False)
    suspects = Suspects(tmp_path, entries, [Place("a", "a", f"gpu{rank}") for rank in range(8)])

    def is_blamed(rank, owner):
        alarm = rf.Alarm(9, "replay", "", "", [], [rank], [rank], "", False, work_of=[owner])
        alarm = suspects.reconsidered(alarm)
        suspects.withdraw(alarm)
        entries.add_alarm(alarm, suspects.devices_of([rank]), 8, {})
        suspects.add(alarm)
        return bool(alarm.ranks)

    # A race in the work of rank 2, which rank 3 audits.
    assert [is_blamed(2 + turn % 2, 2) for turn in range(20)] == [True] + [False] * 19
    assert event_log.read_suspects(tmp_path) == {}
    assert any(is_blamed(6, 5 + turn % 2) for turn in range(20))
    assert not is_blamed(2, 2)
    assert list(event_log.read_suspects(tmp_path)) == ["gpu6"]


def blames_after(tmp_path, alarms):
    """Whether each alarm, which is one that stops the job, ends up blaming a rank of eight."""
    tmp_path.mkdir()
    entries, blames = event_log.EventLog(tmp_path, writes=False), []
    suspects = Suspects(tmp_path, entries, [Place("a", "a", f"gpu{rank}") for rank in range(8)])
    for alarm in alarms:
        alarm = suspects.reconsidered(alarm)
        suspects.withdraw(alarm)
        devices = suspects.devices_of(alarm.ranks or alarm.shown_on)
        entries.add_alarm(alarm, devices, 0, {"seen_on": suspects.devices_of(alarm.seen_on)})
        suspects.add(alarm)
        blames.append(bool(alarm.ranks))
    return blames, list(event_log.read_suspects(tmp_path))


def test_wrong_products_on_two_devices_are_two_bad_ones_and_on_three_a_race(tmp_path):
    alarms = [rf.Alarm(9 + r, "matmul", "", "", [], [r], [r], "", False) for r in (1, 5, 6)]
    assert blames_after(tmp_path / "two", alarms[:2]) == ([True, True], ["gpu1", "gpu5"])
    assert blames_after(tmp_path / "three", alarms) == ([True, True, False], [])


def test_nans_that_stop_the_job_count_against_a_device_only_in_different_steps(tmp_path):
    def alarms(steps):
        return [rf.Alarm(s, "nonfinite", "", "", [], [], [], "", False, seen_on=[3]) for s in steps]

    assert blames_after(tmp_path / "same", alarms([7] * 5)) == ([False] * 5, [])
    # Five come from one of eight devices with a chance of 8 / 8^5, which is under 0.1%.
    assert blames_after(tmp_path / "others", alarms(range(5))) == ([False] * 4 + [True], ["gpu3"])


def test_each_suspect_gets_a_spare_of_its_own(tmp_path):
    def name_for(rank):
        os.environ.update(LOCAL_RANK=str(rank), LOCAL_WORLD_SIZE="3")
        return taps.device_name(rf.healthy_device(state_dir=".", kind="cpu"))

    names = [name_for(rank) for rank in range(3)]
    entry = {"version": 1, "event": "suspect", "node": "a", "step": 5, "check": "replay"}
    lines = [json.dumps({**entry, "device": names[rank]}) for rank in (0, 2)]
    # As an editor on Windows leaves it.
    (tmp_path / "suspects.jsonl").write_text("\r\n\r\n".join(lines), encoding="utf-8-sig")
    assert [name_for(rank).split("/")[1] for rank in range(3)] == ["cpu3", "cpu1", "cpu4"]
