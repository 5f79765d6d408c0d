"""Runs a command under a time limit, and leaves none of its processes behind."""

import contextlib
import ctypes
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
# A process that hangs in the GPU's driver can outlive SIGKILL, and the run must go on.
_SECONDS_TO_DIE = 3


@dataclass(frozen=True)
class Outcome:
    """`failure` is empty after exit status 0."""

    failure: str
    stdout: str


def run(
    command: Sequence[str | Path],
    environment: Mapping[str, str],
    folder: Path,
    log: Path,
    seconds: float,
) -> Outcome:
    """Runs it in `folder`. The files `log`.out and `log`.err get the output."""
    if seconds <= 0:
        return Outcome("was not started, because the stage's time was up", "")
    # Launchers give their workers process groups of their own. With this, such a worker becomes
    # our child when its launcher dies, so that it can be found.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    words = [str(word) for word in command]
    out_path, err_path = Path(f"{log}.out"), Path(f"{log}.err")
    Path(f"{log}.command").write_text(shlex.join(words) + "\n")
    with out_path.open("wb") as out, err_path.open("wb") as err:
        try:
            child = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                cwd=folder,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            return Outcome(f"cannot start {words[0]}: {error.strerror}", "")
    try:
        failure = _describe(child.wait(seconds), err_path)
    except subprocess.TimeoutExpired:
        failure = f"timed out after {seconds:.0f} s"
    finally:
        _kill_all(child)
    return Outcome(failure, out_path.read_text(errors="replace"))


def _describe(status: int, err_path: Path) -> str:
    if status == 0:
        return ""
    ending = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
    return ": ".join([ending, *err_path.read_text(errors="replace").strip().splitlines()[-1:]])


def _kill_all(child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    give_up = time.monotonic() + _SECONDS_TO_DIE
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(_SECONDS_TO_DIE)
    while (orphans := _own_children()) and time.monotonic() < give_up:
        for orphan in orphans:
            os.kill(orphan, signal.SIGKILL)
            os.waitpid(orphan, os.WNOHANG)
        time.sleep(0.01)


def _own_children() -> list[int]:
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        # After the name in parentheses come the state and the parent.
        with contextlib.suppress(OSError, IndexError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(stat.parent.name))
    return children
