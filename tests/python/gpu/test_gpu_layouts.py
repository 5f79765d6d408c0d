"""rf.attach() on a Llama on four ranks, in each parallel layout, over NCCL."""

import pytest
from gpu_jobs.verdicts import assert_guarded_and_unchanged, assert_stopped_for_rank_2

pytestmark = pytest.mark.parametrize(
    "layout", ["ddp", "fsdp", "hsdp", "fsdp_tp", "pipeline_fsdp", "compiled"]
)


@pytest.fixture(scope="module")
def job(start):
    return start("attached.py", ranks=4, CUBLAS_WORKSPACE_CONFIG=":4096:8")


def test_a_healthy_job_keeps_its_bits(job, layout):
    assert_guarded_and_unchanged(job.results(f"healthy-{layout}"), layout)


@pytest.mark.parametrize("fault", ["faulty_once", "faulty_for_good"])
def test_a_bad_kernel_on_one_rank_is_blamed(job, layout, fault):
    assert_stopped_for_rank_2(job.results(f"{fault}-{layout}"), "matmul")
