"""The guard in a DDP job whose ranks each compile and tune their own kernels."""

import pytest
from gpu_jobs.verdicts import assert_no_alarm, assert_rank_1_is_blamed


@pytest.fixture(scope="module")
def job(start):
    return start("guarded.py", "healthy_inductor", "faulty_inductor")


def test_a_healthy_job_raises_no_alarm(job):
    assert_no_alarm(job.results("healthy_inductor"))


def test_a_large_fault_is_blamed(job):
    assert_rank_1_is_blamed(job.results("faulty_inductor"), 4, "replay")
