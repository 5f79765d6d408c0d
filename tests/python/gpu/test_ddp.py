"""The guard and the injector in DDP jobs of three ranks, over NCCL."""

import pytest
from gpu_jobs.verdicts import assert_no_alarm, assert_rank_1_is_blamed


@pytest.fixture(scope="module")
def job(start):
    exact = ["unguarded", "healthy", "unguarded_bf16", "healthy_bf16", "last_bit", "nan", "weight"]
    return start(
        "guarded.py", *exact, "healthy_sdpa", "faulty_sdpa", "healthy_cudnn", "faulty_cudnn"
    )


@pytest.mark.parametrize("precision", ["", "_bf16"], ids=["fp32", "bf16"])
def test_all_checks_leave_a_healthy_job_its_bits(job, precision):
    plain, guarded = job.results(f"unguarded{precision}"), job.results(f"healthy{precision}")
    assert_no_alarm(guarded)
    assert len(guarded[0]["checked"]) == 9
    assert guarded[0]["tolerance"] == 0
    assert guarded[0]["weights"] == plain[0]["weights"]


@pytest.mark.parametrize(
    ("fault", "step", "check"),
    [("last_bit", 4, "replay"), ("nan", 3, "nonfinite"), ("weight", 4, "fingerprint")],
)
def test_the_faulty_rank_is_blamed(job, fault, step, check):
    assert_rank_1_is_blamed(job.results(fault), step, check)


@pytest.mark.parametrize("kernels", ["sdpa", "cudnn"])
class TestKernelsThatNeedNotRepeat:
    def test_a_healthy_job_raises_no_alarm(self, job, kernels):
        assert_no_alarm(job.results(f"healthy_{kernels}"))

    def test_a_large_fault_is_blamed(self, job, kernels):
        assert_rank_1_is_blamed(job.results(f"faulty_{kernels}"), 4, "replay")


def test_every_rank_ends_cleanly(job):
    assert job.statuses() == [0, 0, 0], job.tail(0)
