"""The guard's step times under the real torchrun, and what the link doctor makes of them."""

import json
import subprocess
from pathlib import Path

import pytest
from guard_jobs.launch import Cases

from ringfault.torch.devices import Place
from ringfault.torch.step_time_log import StepTimeLog
from ringfault.torch.step_times import StepTime

# As in guard_jobs/slow_ranks.py.
DELAY = 0.08


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    with Cases(3, tmp_path_factory.mktemp("slow-ranks"), "slow_ranks") as cases:
        yield cases


@pytest.fixture
def doctor(program):
    def ask(folder):
        # A busy machine really does make one rank a few percent slower than another.
        command = [program, "link", "doctor", folder, "--json", "--set=causes.least_slowdown=0.5"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return ask


@pytest.mark.parametrize(
    ("case", "cause", "rank", "part"),
    [
        ("slow_from_the_start", "compute", 2, "compute"),
        ("pauses_under_a_guard", "compute", 2, "compute"),
        ("rank_0_evaluates_and_saves", "host", 0, "rest"),
        ("rank_0_logs_with_reentrant_checkpoints", "host", 0, "rest"),
        ("fsdp_slow_forward", "compute", 2, "compute"),
        ("fsdp_slow_backward_with_reentrant_checkpoints", "compute", 2, "compute"),
        ("fsdp_rank_0_logs", "host", 0, "rest"),
        ("late_for_an_all_reduce", "host", 2, "rest"),
        ("fsdp_late_for_a_functional_all_reduce", "host", 2, "rest"),
        ("fsdp_late_for_an_explicit_unshard", "host", 2, "rest"),
    ],
)
def test_the_late_rank_is_named_with_its_part_of_the_step(three, doctor, case, cause, rank, part):
    said = doctor(three[case][0]["folder"])
    assert [(slow["rank"], slow["part"]) for slow in said["slow_ranks"]] == [(rank, part)], said
    assert said["slow_ranks"][0]["extra_seconds"] > DELAY / 2
    assert said["slow_ranks"][0]["device"].endswith(f"/cpu{rank} on gpu-7")
    assert said["cause"] == cause
    assert [step["step"] for step in said["steps"]] == list(range(2, 25))


@pytest.mark.parametrize("case", ["slow_all_reduce", "fsdp_slow_all_gather"])
def test_a_slow_collective_is_not_blamed_on_a_rank(three, doctor, case):
    said = doctor(three[case][0]["folder"])
    assert (said["cause"], said["slow_ranks"]) == ("network", []), said


def test_another_layout_is_refused(three):
    first = three["stages_of_their_own"][0]
    assert "no step times are recorded, since that does not work with any layout" in first["said"]
    assert not Path(first["folder"]).exists()


def test_the_record_keeps_the_latest_steps_and_parts_runs(tmp_path, doctor):
    # Of a million ranks, each file has four rows.
    log = StepTimeLog(tmp_path, "a", 5, 1_000_000, Place("host", "", "GPU-1"))
    for step in [*range(1, 11), 7]:
        log.add(StepTime(step, 1772442000 + step, 1.0, None, None))
    log.close()
    said = doctor(tmp_path)
    by_run = [[each["step"] for each in said["steps"] if each["run"] == run] for run in (0, 1)]
    assert sorted(by_run) == [[5, 6, 7, 8, 9, 10], [7]]


def test_a_folder_that_cannot_be_written_costs_one_warning(tmp_path, capsys):
    (tmp_path / "file").touch()
    log = StepTimeLog(tmp_path / "file", "a", 0, 2, Place("host", "", "GPU-1"))
    for step in (2, 1):
        log.add(StepTime(step, 0.0, 1.0, 0.5, 0.1))
    log.close()
    assert capsys.readouterr().err.count("step times of rank 0 are lost") == 1
