"""Runs one real torchrun after another, whose workers fork from a process that has the libraries.

Importing the libraries takes ten times as long as a job does.
"""

import contextlib
import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

JOBS = Path(__file__).resolve().parent
ROOT = JOBS.parents[3]
_SECONDS_FOR_A_JOB = 180


class Ending(NamedTuple):
    """`status` is that of the first worker that failed, and `output` is what all have printed."""

    status: int
    output: str

    def all(self, pattern):
        return re.findall(pattern, self.output)

    @property
    def weights(self):
        """The fingerprints of the final weights, by rank."""
        assert self.status == 0, self.output
        found = dict(self.all(r"rank (\d) ends on (\w+);"))
        assert len(found) == 2, self.output
        return found


class Launches:
    def __init__(self, log):
        self._log, self._count = log, 0
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join([str(ROOT / "python"), str(JOBS)]),
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
            "HF_HUB_OFFLINE": "1",
            "CUDA_VISIBLE_DEVICES": "",
        }
        with open(log, "a") as stderr:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
            self._server = subprocess.Popen(
                [sys.executable, __file__], env=environment, text=True, **pipes
            )

    def close(self):
        self._server.communicate(timeout=60)

    def run(self, folder, *words, restarts=0):
        """`words` follow torchrun's own options. Each start of a job is on devices of its own."""
        folder.mkdir(exist_ok=True)
        self._count += 1
        start = self._log.stat().st_size
        request = {"folder": str(folder), "words": [self._count, *words], "restarts": restarts}
        print(json.dumps(request, default=str), file=self._server.stdin, flush=True)
        # torchrun ends its workers when it is terminated.
        deadline = threading.Timer(_SECONDS_FOR_A_JOB, self._server.send_signal, [signal.SIGTERM])
        deadline.start()
        status = self._server.stdout.readline()
        deadline.cancel()
        output = self._log.read_bytes()[start:].decode()
        assert status, output
        return Ending(int(status), output)


def _serve():
    import torch.distributed.run
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    multiprocessing.set_forkserver_preload(["preload"])
    for request in map(json.loads, sys.stdin):
        options = [
            *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
            *("--nproc-per-node=2", f"--max-restarts={request['restarts']}"),
            *("--start-method=forkserver", "--run-path", str(JOBS / "worker.py")),
        ]
        status = 0
        try:
            with contextlib.chdir(request["folder"]):
                torch.distributed.run.main([*options, *map(str, request["words"])])
        except ChildFailedError as error:
            status = error.get_first_failure()[1].exitcode
            print(error, flush=True)
        print(status, file=answers, flush=True)
    # So that the workers' time is counted as this process's.
    multiprocessing.forkserver._forkserver._stop()


if __name__ == "__main__":
    _serve()
