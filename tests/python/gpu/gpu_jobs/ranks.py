"""Starts the ranks of a job on this machine, on as many GPUs as it has."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

JOBS = Path(__file__).resolve().parent
ROOT = JOBS.parents[3]
TIMEOUT = 900


def prepended(folder, variable):
    return os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def as_hosts_of_their_own(variables, rank):
    """NCCL refuses two ranks on one GPU of one host. Between "hosts" it uses TCP on loopback."""
    kept = {name: value for name, value in variables.items() if not name.startswith("NCCL_")}
    return kept | {
        "NCCL_HOSTID": f"host-{rank}",
        "NCCL_SOCKET_IFNAME": "lo",
        "NCCL_IB_DISABLE": "1",
        "NCCL_NET_PLUGIN": "none",
    }


class Ranks:
    """With `over_network`, even ranks that have a GPU each use NCCL's network transport."""

    def __init__(
        self, device, folder, script, *arguments, ranks=3, over_network=False, **variables
    ):
        self._folder, self._give_up = folder, time.monotonic() + TIMEOUT
        self._ranks, self._caches = ranks, tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        gpus = torch.cuda.device_count() if device.type == "cuda" else 1
        command, port = [sys.executable, JOBS / script, device.type, *arguments], free_port()
        self._processes = []
        for rank in range(self._ranks):
            inherited = dict(os.environ)
            if over_network or gpus < ranks:
                inherited = as_hosts_of_their_own(inherited, rank)
            # On GPUs each rank tunes its own kernels, as ranks on different nodes do.
            cache = f"{self._caches.name}/{rank if device.type == 'cuda' else 0}"
            own = {
                "RANK": str(rank),
                "LOCAL_RANK": str(rank % gpus),
                "WORLD_SIZE": str(ranks),
                "MASTER_ADDR": "127.0.0.1",
                "MASTER_PORT": str(port),
                "GLOO_SOCKET_IFNAME": "lo",
                "NCCL_DEBUG": "INFO",
                "NCCL_DEBUG_FILE": str(folder / f"{rank}.nccl"),
                "OMP_NUM_THREADS": "1",
                "PYTHONPATH": prepended(ROOT / "python", "PYTHONPATH"),
                "RINGFAULT_DEVICE": f"device-{rank}",
                "TORCHINDUCTOR_CACHE_DIR": cache,
                "TORCHINDUCTOR_COMPILE_THREADS": "1",
            }
            with (folder / f"{rank}.log").open("w") as log:
                process = subprocess.Popen(
                    command, cwd=folder, env=inherited | own | variables, stdout=log, stderr=log
                )
            self._processes.append(process)

    def results(self, name):
        """What each rank saves under that name. It waits for no later result of the job."""
        files = [self._folder / f"{name}-{rank}.json" for rank in range(self._ranks)]
        while True:
            statuses = [process.poll() for process in self._processes]
            if all(file.exists() for file in files):
                return [json.loads(file.read_text()) for file in files]
            for rank, status in enumerate(statuses):
                if status is not None and not files[rank].exists():
                    raise AssertionError(
                        f"rank {rank} ended with status {status}: {self.tail(rank)}"
                    )
            assert time.monotonic() < self._give_up, f"the job hangs: {self.tail(0)}"
            time.sleep(0.05)

    def status(self, rank):
        return self._processes[rank].wait(self._give_up - time.monotonic())

    def statuses(self):
        return [self.status(rank) for rank in range(self._ranks)]

    def log(self, rank, kind="log"):
        """What the rank printed, or with the kind `nccl`, NCCL's log."""
        return (self._folder / f"{rank}.{kind}").read_text(errors="replace")

    def tail(self, rank):
        return "\n".join(self.log(rank).splitlines()[-12:])

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
        self._caches.cleanup()
