"""What a released version stored opens whole. The expected values are those that it printed."""

import gzip
import json
import os
import re
import shutil
import struct
import subprocess
import sys
import time

import h5py
import pytest
import torch

import ringfault
import ringfault.torch as rf
from ringfault.torch import event_log, gradient_log


@pytest.fixture
def stored(root, tmp_path):
    """The files of 0.3.0, and those of 0.4.0 in a folder of that name."""
    shutil.copytree(root / "tests/fixtures/0.3.0", tmp_path, dirs_exist_ok=True)
    shutil.copytree(root / "tests/fixtures/0.4.0", tmp_path / "0.4.0")
    for packed in tmp_path.rglob("*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    return tmp_path


@pytest.fixture
def said(program, stored):
    def answer(*words, status=0, node="gpu-7"):
        path = f"{stored}:{os.environ['PATH']}"
        variables = os.environ | {"PATH": path, "RINGFAULT_NODE_NAME": node}
        done = subprocess.run(
            [program, *words, "--json"], cwd=stored, env=variables, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    return answer


def test_results_of_each_kind(stored, said):
    run = ringfault.read(stored / "run.h5")
    assert run.summary["fingerprint"] == "f2b9396c5e3aaa4f"
    assert list(run["alarms"]["step"]) == [10]
    campaign = ringfault.read(stored / "campaign.h5")
    assert (campaign.summary["digest"], len(campaign["trials"])) == ("e328dfe13bba44c7", 6)
    assert len(ringfault.read(stored / "sim.h5")["points"]) == 2
    assert said("thresholds", "campaign.h5", "--all-trials")["set"]["all_trials"]["trials"] == 6
    assert said("thresholds", "scores.h5")["observed_steps"] == 40
    said("replay", "campaign.h5", "--trial=3")
    said("report", "run.h5", "campaign.h5", "sim.h5", "ports.h5", "-o", "all.html")
    assert (stored / "all.html").read_text().count("<svg") >= 4


def test_a_plan(stored, said):
    assert ringfault.read(stored / "0.4.0/plan.h5").summary["gpus"] == 4096
    [answer] = said("report", "0.4.0/plan.h5", "-o", "plan.html")["answers"]
    assert "nobody saw is 2.1% (0.7% to 7.3%)" in " ".join(answer)


def test_a_campaign_of_first_firings(stored, said):
    path = stored / "0.4.0/campaign.h5"
    with h5py.File(path) as file:
        assert file.attrs["version"] == 2
    campaign = ringfault.read(path)
    assert (campaign.summary["digest"], len(campaign["trials"])) == ("3457910ffbdded4b", 8)
    assert list(campaign["first_firings"]["trials"]) == [2]
    assert said("replay", path, "--trial=2")["same"]
    said("report", path, "-o", "campaign.html")
    assert "<svg" in (stored / "campaign.html").read_text()


def test_a_saved_product_triggers_the_fault_that_it_was_saved_for(said):
    # Without the product, a burn-in of no duration has no inputs of this size.
    drill = ["--duration=0s", "--drill-unit=5", "--drill-magnitudes=1e-6:1e-4"]
    emulator = ["--device=cuda-emulated", "--without=cublas"]
    tested = said("selftest", *emulator, *drill, "--product=0.4.0/product.safetensors", status=1)
    assert tested["bad_units"] == [5]


def test_a_trial_replays_although_its_checks_score_otherwise(said):
    for trial in range(8):
        again = said("replay", "matmul-campaign.h5", f"--trial={trial}")
        assert again["same"]
        assert "matmul" in again["redefined_checks"]
        assert "nonfinite" not in again["redefined_checks"]


def test_a_checkpoint_goes_on_to_the_same_bits(stored, said):
    (stored / "kept").mkdir()
    shutil.move(stored / "step-00000005.safetensors", stored / "kept")
    run = said("run", "scenario.toml", "--resume", "--set=train.checkpoint_dir=kept")
    assert (run["resumed_at"], run["fingerprint"]) == (5, "f2b9396c5e3aaa4f")
    assert run["first_loss"] == pytest.approx(4.821512699)


@pytest.mark.parametrize(("folder", "node"), [("killed", "gpu-7"), ("waiting", "gpu-8")])
def test_a_run_goes_on_from_its_alarm(stored, said, folder, node):
    """One run was killed at the alarm. The other had no spare, and waits for a new node."""
    run = said("run", f"{folder}/scenario.toml", "--resume", f"--out={folder}/run.h5", node=node)
    assert (run["resumed_at"], run["fingerprint"]) == (4, "21e55ef5596b1d74")
    assert [(alarm["step"], alarm["nodes"]) for alarm in run["alarms"]] == [(6, [1])]
    assert [recovery["first_corrupted_step"] for recovery in run["recoveries"]] == [5]
    # The first six rows come from the journal.
    steps = ringfault.read(stored / folder / "run.h5")["steps"]
    assert list(steps["step"]) == [*range(1, 7), *range(5, 13)]


def test_a_run_that_was_killed_before_it_stopped_gives_the_weights_of_its_alarm(stored, said):
    weights = (stored / "0.4.0/killed/kept/recovery.weights").read_bytes()
    run = said("run", "0.4.0/killed/scenario.toml", "--resume", "--save-weights=saved.safetensors")
    # No checkpoint holds step 5.
    assert (run["steps"], run["fingerprint"]) == (5, "010d6dddddc4b50c")
    assert (stored / "saved.safetensors").read_bytes() == weights


def test_saved_weights(said):
    unchanged = ["model.weights=weights.safetensors", "train.learning_rate=0", "faults=[]"]
    run = said("run", "scenario.toml", *(f"--set={change}" for change in unchanged))
    assert run["fingerprint"] == "21e55ef5596b1d74"


def test_an_unfinished_campaign_is_kept_for_the_release_that_began_it(stored, program):
    journal = stored / "unfinished/campaign.h5.journal"
    before = journal.read_bytes()
    words = [program, "campaign", "scenario.toml", "--resume", "--out=campaign.h5"]
    done = subprocess.run(words, cwd=journal.parent, capture_output=True, text=True)
    assert (done.returncode, journal.read_bytes()) == (2, before)
    assert "was begun with ringfault 0.3.0" in done.stderr


def test_a_campaign_on_a_pytorch_model(stored, said):
    campaign = ringfault.read(stored / "torch-campaign.h5")
    assert (campaign.summary["digest"], len(campaign["trials"])) == ("81b3637bfa6ac540", 4)
    [answer] = said("report", "torch-campaign.h5", "-o", "campaign.html")["answers"]
    assert "the checks detected 2 of 4" in " ".join(answer)


def test_a_selftests_profile(said):
    simulated = said("sim", "checks-at-scale", "--set=sim.profile=selftest.json")
    assert simulated["checks"][0]["compute_seconds"] == pytest.approx(1.606282651)


def test_finished_results_are_recognised_although_scenarios_have_new_keys(stored, program):
    window = 'window = "last_clean"'
    for command, dropped in (("run", ""), ("campaign", ""), ("campaign", window)):
        name = f"{command}.h5"
        before = (stored / name).read_bytes()
        with h5py.File(stored / name) as file:
            text = file["scenario"].asstr()[()]
        # The release gave that window to every job without recovery.
        (stored / "same.toml").write_text(text.replace(dropped, ""))
        words = [program, command, "same.toml", "--resume", "--out", name]
        done = subprocess.run(words, cwd=stored, capture_output=True, text=True)
        assert ("had finished" in done.stderr) if command == "run" else done.returncode == 0
        assert (stored / name).read_bytes() == before


def test_link_recordings_and_a_baseline(said):
    recorded = said("link", "doctor", "ports.h5", status=1)
    assert [port["crc_errors"] for port in recorded["ports"]] == [0, 0, 24, 0]
    assert len(recorded["steps"]) == 40
    [watched] = said("link", "doctor", "links")["ports"]
    assert (watched["name"], watched["crc_errors"]) == ("gpu1:eth0", 7)
    drifted = said("link", "doctor", "module-later.txt", "--baseline", "baseline.json", status=1)
    assert drifted["ports"][0]["rules"] == ["drift"]


def test_a_recording_of_the_ranks_times(said):
    [slow] = said("link", "doctor", "0.4.0/ranks.h5")["slow_ranks"]
    assert (slow["rank"], slow["extra_share"]) == (2, pytest.approx(0.2, abs=0.001))


def test_metrics_and_incidents_go_on(stored, said):
    earlier = (stored / "incidents.jsonl").read_text()
    files = "alarms={metrics='alarms.prom', incidents='incidents.jsonl'}"
    said("run", "killed/scenario.toml", "--force", f"--set={files}")
    assert 'node="gpu-7",rank="1"} 2\n' in (stored / "alarms.prom").read_text()
    first, second = (stored / "incidents.jsonl").read_text().splitlines(keepends=True)
    assert (first, json.loads(second)["step"]) == (earlier, 6)


def test_logs_of_alarms_and_actions(root, stored, said):
    dcgm = root / "tests/python/cluster/dcgm.txt"
    [incident] = said("node", "incidents", "alarms.jsonl", "--dcgm", dcgm)["incidents"]
    assert (incident["step"], incident["gpus"][0]["node"]) == (10, "gpu-7")
    (stored / "scontrol").write_text("#!/bin/sh\nprintf 'NodeName=gpu-7\\n   State=IDLE\\n'\n")
    (stored / "scontrol").chmod(0o755)
    # The cap counts only the last day.
    log = stored / "nodes.jsonl"
    entries = [
        json.loads(line) | {"unix_time": time.time()} for line in log.read_text().splitlines()
    ]
    log.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    status = said("node", "status", "gpu-7", "--scheduler=slurm", "--log=nodes.jsonl")
    assert status["taken_out"] == 1


def test_a_guards_ledger_and_suspects(stored):
    state = event_log.EventLog(stored / "guard", writes=False)
    state.load()
    assert [checkpoint.step for checkpoint in state.checkpoints] == [5]
    assert state.open_alarm["ranks"] == [1]
    assert list(event_log.read_suspects(stored / "guard")) == ["gpu-7/cpu1"]


def test_a_guards_ledger_after_a_restart(stored):
    state = event_log.EventLog(stored / "restarted-guard", writes=False)
    state.load()
    assert [checkpoint.step for checkpoint in state.checkpoints] == [8]
    assert (state.open_alarm, state.unreviewed["resumed"]) == (None, 4)


def test_a_stopped_guards_gradients_show_where_it_went_wrong(stored):
    folder = stored / "restarted-guard"
    log = gradient_log.GradientLog(folder, 100)
    assert log.load(4, 4) == 10
    rows = [json.loads(line) for line in (folder / "gradients.jsonl").read_text().splitlines()]
    for row in rows:
        by_rank = list(struct.unpack(">3Q", bytes.fromhex(row["by_rank"])))
        by_rank[1] ^= row["step"] >= 8
        if comparison := log.add(row["step"], by_rank):
            break
    assert comparison == gradient_log.Comparison(8, [1], everywhere=False, agreed=3)


def test_an_injected_fault_stays_in_its_device(stored):
    folder = stored / "restarted-guard"
    for device, is_here in (("gpu-7/cpu1", True), ("gpu-8/cpu1", False)):
        where = {"state_dir": folder, "device": device}
        with rf.Injector(torch.nn.Linear(4, 2), None, folder / "job.toml", **where) as faults:
            assert [tally.here for tally in faults.tallies] == [is_here]


def test_a_guards_reviewed_alarm_and_its_gradients(stored):
    state = event_log.EventLog(stored / "0.4.0/guard", writes=False)
    state.load()
    assert [checkpoint.step for checkpoint in state.checkpoints] == [5, 10, 15, 20, 25, 30]
    assert [blame["failed_retests"] for blame in state.blames] == [20]
    assert state.unreviewed is None
    assert gradient_log.GradientLog(stored / "0.4.0/guard", 100).load(20, 20) == 40


@pytest.mark.parametrize(
    ("name", "offset", "size"),
    [("run.h5", 2064, 16), ("run.h5", 9360, 16), ("ports.h5", 314880, 512), ("ports.h5", 2240, 16)],
)
def test_a_damaged_file_is_refused(root, program, stored, name, offset, size):
    with open(stored / name, "r+b") as file:
        file.seek(offset)
        file.write(bytes(size))
    variables = os.environ | {"PYTHONPATH": str(root / "python")}
    for command in (
        [program, *(("report", "-o", "r.html") if name == "run.h5" else ("link", "doctor")), name],
        [sys.executable, "-m", "ringfault", name, "tables"],
    ):
        done = subprocess.run(
            command, cwd=stored, env=variables, capture_output=True, text=True, timeout=60
        )
        assert (done.returncode, "damaged" in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("sound", "changed", "complaint"),
    [
        (b'lifetime = "once', b'lifetime = "onde', "digest"),
        (b"layers = ", b"layers ! ", "TOML|scenario"),
    ],
)
def test_a_changed_text_is_refused_in_a_file_without_a_checksum(
    program, stored, sound, changed, complaint
):
    path = stored / "campaign.h5"
    path.write_bytes(path.read_bytes().replace(sound, changed))
    done = subprocess.run([program, "thresholds", path], capture_output=True, text=True)
    assert done.returncode == 2
    assert re.search(complaint, done.stderr)
    with pytest.raises(ValueError, match=complaint):
        ringfault.read(path)


def test_a_wrong_size_of_a_chunk_of_texts_is_refused(stored):
    with open(stored / "campaign.h5", "r+b") as file:
        file.seek(648529)
        file.write(b"\x41")
    with pytest.raises(ValueError, match="'trials/damage' is damaged"):
        ringfault.read(stored / "campaign.h5")


def test_the_reader_computes_the_digest_of_first_firings_as_the_program_does(stored):
    path = stored / "0.4.0/campaign.h5"
    with h5py.File(path, "r+") as file:
        file.attrs["note"] = "Any change by another program drops the checksum."
    assert len(ringfault.read(path)["trials"]) == 8
    with h5py.File(path, "r+") as file:
        file["trials/first_shift"][0] += 1
    with pytest.raises(ValueError, match="digest"):
        ringfault.read(path)
