"""Starts jobs under the real torchrun, with Gloo on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

JOBS = Path(__file__).resolve().parent
ROOT = JOBS.parents[3]


def torchrun(
    processes, script, *arguments, restarts=0, cwd=None, python=sys.executable, **variables
):
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    shape = [f"--nproc-per-node={processes}", f"--max-restarts={restarts}"]
    environment = {
        **os.environ,
        "PYTHONPATH": str(ROOT / "python"),
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        "RINGFAULT_NODE_NAME": "gpu-7",
        **variables,
    }
    command = [python, "-m", "torch.distributed.run", *loopback, *shape, script, *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=900, env=environment, cwd=cwd
    )


def run_cases(processes, folder, *modules):
    """For each case, the ranks' results."""
    done = torchrun(processes, JOBS / "cases.py", folder, *modules)
    assert done.returncode == 0, done.stderr
    by_rank = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(processes)]
    return {name: [results[name] for results in by_rank] for name in by_rank[0]}
