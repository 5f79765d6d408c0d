"""Starts jobs under the real torchrun, with Gloo on loopback."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

JOBS = Path(__file__).resolve().parent
ROOT = JOBS.parents[3]


def _torchrun_words(preload):
    """With `preload`, the workers are forks of one process that has imported those modules."""
    if not preload:
        return ["-m", "torch.distributed.run"]
    code = (
        "import multiprocessing, torch.distributed.run as run; "
        f"multiprocessing.set_forkserver_preload({['torch.distributed.run', *preload]}); run.main()"
    )
    return ["-c", code, "--start-method=forkserver", "--run-path"]


def _launch(
    processes, script, *arguments, restarts=0, python=sys.executable, preload=(), **variables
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
    command = [python, *_torchrun_words(preload), *loopback, *shape, script, *arguments]
    return {"args": command, "env": environment, "text": True}


def torchrun(*arguments, cwd=None, **options):
    return subprocess.run(
        **_launch(*arguments, **options), capture_output=True, timeout=900, cwd=cwd
    )


class Cases:
    """Each case's results by rank. A case runs when it is first asked for.

    The cases share one launch, since starting PyTorch takes long. If a case ends that launch, the
    next case gets a new one.
    """

    def __init__(self, processes, folder, *modules):
        self._processes, self._folder, self._modules = processes, folder, modules
        self._job, self._results = None, {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._is_running():
            self._ask("")
            assert self._job.wait(120) == 0, (self._folder / "stderr").read_text()

    def __getitem__(self, name):
        if name not in self._results:
            self._results[name] = self._run(name)
        return self._results[name]

    def _is_running(self):
        return self._job is not None and self._job.poll() is None

    def _ask(self, name):
        (self._folder / "asked").write_text(name)
        (self._folder / "asked").rename(self._folder / "next")

    def _run(self, name):
        self._ask(name)
        if not self._is_running():
            launch = _launch(self._processes, JOBS / "cases.py", self._folder, *self._modules)
            with open(self._folder / "stderr", "w") as stderr:
                self._job = subprocess.Popen(**launch, stderr=stderr)
        results, deadline = self._folder / f"{name}.json", time.monotonic() + 300
        while not results.exists() and self._is_running():
            if time.monotonic() > deadline:
                self._job.terminate()
            time.sleep(0.02)
        assert results.exists(), (self._folder / "stderr").read_text()
        return json.loads(results.read_text())
