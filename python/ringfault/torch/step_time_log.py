"""One rank's step times, in files of bounded size that `ringfault link doctor` reads."""

import contextlib
import datetime
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ringfault.torch.checks.gradients import Attempt
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.training import Training
from ringfault.torch.devices import Place
from ringfault.torch.records import say
from ringfault.torch.step_phases import watch_phases, why_no_step_times
from ringfault.torch.step_times import StepTime, StepTimer

_FORMAT = 1
_HEADER = "end_time,step,rank,step_seconds,compute_seconds,wait_seconds\n"
# A rank keeps two files, so a job's record stays within the doctor's limit of 10 million rows.
_MOST_ROWS_OF_ALL_RANKS, _MOST_ROWS = 4_000_000, 100_000
_SECONDS_BETWEEN_WRITES = 10


def record_step_times(
    training: Training, peers: Peers, state_dir: Path, attempt: Attempt, hooks: contextlib.ExitStack
) -> StepTimer | None:
    """Collective. The steps are recorded until `hooks` is closed."""
    run = peers.from_first(f"{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%S.%f}"[:-3] + "Z")
    if obstacle := why_no_step_times(training):
        if peers.rank == 0:
            say(f"warning: no step times are recorded, since that does not work with {obstacle}")
        return None
    place = Place.of(training.device)
    log = StepTimeLog(state_dir / "step-times", run, peers.rank, peers.size, place)
    timer = StepTimer(training.device, attempt, log.add)
    hooks.callback(log.close)
    hooks.callback(timer.close)
    watch_phases(training, timer, hooks)
    return timer


class StepTimeLog:
    """Writes FOLDER/RUN/rank-N.csv on another thread. A full file becomes rank-N.older.csv.

    The ranks do not talk for this. Steps that go back begin the run RUN-2, RUN-3 and so on.
    """

    def __init__(self, folder: Path, run: str, rank: int, ranks: int, place: Place) -> None:
        self._folder, self._run, self._rank, self._ranks = folder, run, rank, ranks
        self._where = f"device {place.device} on {place.node or place.host}"
        self._most_rows = min(_MOST_ROWS, _MOST_ROWS_OF_ALL_RANKS // ranks)
        self._steps: list[StepTime] = []
        self._written_at = time.monotonic()
        self._writer = ThreadPoolExecutor(1, "ringfault-step-times")
        # Only `_write` uses these.
        self._part, self._rows, self._last_step, self._has_warned = 1, 0, 0, False

    def add(self, step: StepTime) -> None:
        self._steps.append(step)
        if time.monotonic() - self._written_at < _SECONDS_BETWEEN_WRITES:
            return
        try:
            self._writer.submit(self._write, self._steps)
        except RuntimeError:
            # Python is exiting, and `close` writes them.
            return
        self._steps, self._written_at = [], time.monotonic()

    def close(self) -> None:
        self._writer.shutdown()
        steps, self._steps = self._steps, []
        self._write(steps)

    def _write(self, steps: list[StepTime]) -> None:
        rows: list[str] = []
        for step in steps:
            goes_back = step.step <= self._last_step
            if goes_back or self._rows + len(rows) >= self._most_rows:
                self._append(rows)
                self._part, self._rows, rows = self._part + goes_back, 0, []
            self._last_step = step.step
            times = ",".join("" if each is None else f"{each:.6f}" for each in step[2:])
            rows.append(f"{step.end_time:.3f},{step.step},{self._rank},{times}\n")
        self._append(rows)

    def _append(self, rows: list[str]) -> None:
        if not rows:
            return
        run = self._run if self._part == 1 else f"{self._run}-{self._part}"
        path = self._folder / run / f"rank-{self._rank}.csv"
        title = (
            f"# ringfault step times, format {_FORMAT}, run {run}, "
            f"rank {self._rank} of {self._ranks}, {self._where}\n"
        )
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if self._rows == 0 and path.exists():
                path.replace(path.with_suffix(".older.csv"))
            with path.open("a") as file:
                file.write((title + _HEADER if file.tell() == 0 else "") + "".join(rows))
            self._rows += len(rows)
        except OSError as error:
            if not self._has_warned:
                say(f"warning: some step times of rank {self._rank} are lost: {error}")
            self._has_warned = True
