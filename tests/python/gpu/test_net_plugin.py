"""An unmodified PyTorch job under the NCCL network plug-in. Gloo does not load the plug-in."""

import ctypes
import os
import re
from pathlib import Path

import pytest
import torch
from gpu_jobs.ranks import ROOT, prepended

PLUGINS = Path(os.environ.get("RINGFAULT_BUILD", ROOT / "build")) / "plugins"
FLIP = """
[[faults]]
site = "link"
layer = "switch"
rank = 1
message = 5
lifetime = "permanent"
bit = 22
index = 0
"""


def start_under_plugin(start, **variables):
    path = prepended(PLUGINS, "LD_LIBRARY_PATH")
    variables |= {"NCCL_NET_PLUGIN": "ringfault,none", "LD_LIBRARY_PATH": path}
    return start("all_reduce.py", over_network=True, **variables)


@pytest.mark.usefixtures("device")
def test_it_loads_beside_pytorchs_libraries():
    plugin = ctypes.CDLL(f"{PLUGINS}/libnccl-net-ringfault.so", os.RTLD_NOW)
    assert hasattr(plugin, "ncclNetPlugin_v11")


def test_without_faults_every_sum_is_right(start, device):
    job = start_under_plugin(start)
    assert job.results("wrong") == [{"small": [0] * 8, "large": [0] * 8}] * 3
    assert job.statuses() == [0, 0, 0], job.tail(0)
    if device.type == "cuda":
        assert "via NET/ringfault/Socket" in job.log(1, "nccl")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_flip_in_a_message_spoils_the_sums_in_silence(start, device, tmp_path):
    (tmp_path / "faults.toml").write_text(FLIP)
    job = start_under_plugin(start, RINGFAULT_FAULTS=str(tmp_path / "faults.toml"))
    ranks = job.results("wrong")
    assert job.statuses() == [0, 0, 0], job.tail(0)
    assert re.search(r"ringfault: .*rank 1, message .* flips bit 22", job.log(1))
    for size in ("small", "large"):
        assert any(rank[size][-1] > 0 for rank in ranks), f"no {size} sum is wrong: {ranks}"
