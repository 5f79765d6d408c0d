"""Tests for a GPU. RINGFAULT_TEST_DEVICE=cuda-emulated runs the same bodies on the CPU and Gloo."""

import contextlib
import os

import pytest
import torch
from gpu_jobs.ranks import Ranks


@pytest.fixture(scope="module", params=[os.environ.get("RINGFAULT_TEST_DEVICE", "cuda")])
def device(request):
    """PyTorch's device. Without a GPU it is the CPU, whose tensors then go through the emulator."""
    if request.param == "cuda":
        if not torch.cuda.is_available():
            pytest.skip("there is no GPU")
        yield torch.device("cuda", 0)
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RINGFAULT_HOST_DEVICE", request.param)
        yield torch.device("cpu")


@pytest.fixture(scope="module")
def start(device, tmp_path_factory):
    """Starts the ranks of a script in gpu_jobs/. It takes the further arguments of Ranks."""
    with contextlib.ExitStack() as jobs:

        def start_ranks(script, *arguments, **options):
            folder = tmp_path_factory.mktemp(script.removesuffix(".py"))
            ranks = Ranks(device, folder, script, *arguments, **options)
            return jobs.enter_context(contextlib.closing(ranks))

        yield start_ranks
