"""What each rank's script starts with. It is plain PyTorch."""

import json
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist


def join():
    """Joins the process group, and returns this rank's device of the type in the first argument."""
    if sys.argv[1] == "cpu":
        dist.init_process_group("gloo")
        return torch.device("cpu")
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    return device


def save(name, result):
    partial = Path(f"{name}-{dist.get_rank()}.partial")
    partial.write_text(json.dumps(result))
    partial.replace(partial.with_suffix(".json"))
