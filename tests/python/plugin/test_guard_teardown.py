import re
import time
from unittest import mock

import torch
from guard_jobs.launch import JOBS, torchrun

from ringfault.torch import teardown


def test_a_real_hang_is_reported_and_then_ended():
    done = torchrun(2, JOBS / "hang.py")
    waited = r"rank 0 has waited \S+ m?s in destroy_process_group: no CUDA graph"
    assert re.search(f"ringfault: warning: {waited}.*\nringfault: {waited}", done.stderr), (
        done.stderr
    )
    assert "exitcode: 3" in done.stderr


def test_a_script_that_simply_ends_has_its_last_step_checked(tmp_path):
    done = torchrun(2, JOBS / "unclosed.py", cwd=tmp_path)
    assert "step 3: fingerprint" in done.stderr
    assert "exitcode: 3" in done.stderr


def test_live_graphs_are_named_as_the_cause(capfd):
    """A stand-in for NCCL's wait, and for the graphs, which need a GPU."""
    graph_type = type("CUDAGraph", (), {})
    graphs = [graph_type(), graph_type()]
    watchdog = teardown._Watchdog()
    watchdog.limits = 0.01, 0
    with (
        mock.patch.multiple(torch.cuda, CUDAGraph=graph_type, is_initialized=lambda: True),
        mock.patch.multiple(torch.distributed, is_initialized=lambda: True, get_rank=lambda: 4),
    ):
        watchdog.around(time.sleep)(0.5)
    said = capfd.readouterr().err
    assert re.search(f"rank 4 has waited .* graphs, of which there are {len(graphs)}", said)
