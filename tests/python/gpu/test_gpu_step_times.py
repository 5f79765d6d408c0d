"""Each rank's compute time and waiting time, from CUDA events."""

import csv
import statistics

import pytest

# As in gpu_jobs/slow_rank.py.
STEPS, DELAY = 8, 0.1


@pytest.fixture(scope="module")
def job(start):
    return start("slow_rank.py")


def assert_only_rank_1_computes_long(ranks):
    compute, wait = (
        [statistics.median(float(step[key]) for step in steps) for steps in ranks]
        for key in ("compute_seconds", "wait_seconds")
    )
    assert compute[1] >= DELAY
    assert max(compute[0], compute[2]) < compute[1] - DELAY / 2, (compute, wait)
    # Rank 2 waits for rank 0 before the forward pass, and for rank 1 after the backward pass.
    assert wait[2] > max(wait[0], wait[1]) + DELAY / 2, (compute, wait)


def test_the_timer_sees_the_device_without_waiting_for_it(job):
    ranks = job.results("timer_alone")
    assert [step["step"] for step in ranks[0]] == list(range(2, STEPS + 1))
    assert_only_rank_1_computes_long(ranks)


def test_an_attached_guard_writes_the_times(job):
    files = job.results("attached")
    assert_only_rank_1_computes_long([list(csv.DictReader(f.splitlines()[1:])) for f in files])
    assert job.statuses() == [0, 0, 0], job.tail(0)
