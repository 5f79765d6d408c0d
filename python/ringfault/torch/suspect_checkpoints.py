"""Moves the checkpoints that an alarm has cast doubt on out of a library's sight.

A library that resumes from its newest checkpoint would pick one of them, and one that keeps only
its newest few would delete sound checkpoints in their favour. Only rank 0 calls these functions.
"""

import itertools
import math
from collections.abc import Mapping
from pathlib import Path

from ringfault.torch import event_log
from ringfault.torch.records import say

FOLDER = "ringfault-suspect"


def set_aside(ledger: event_log.EventLog, found: Mapping[Path, int]) -> None:
    """Does nothing unless an alarm has stopped the job, and no start has followed it.

    `found` has the steps of checkpoints that the ledger may not know.
    """
    if ledger.open_alarm is None:
        return
    safe_through = ledger.open_alarm["safe_through"]
    steps = {**found, **_saved_steps(ledger.path)}
    for path in sorted(path for path, step in steps.items() if step > safe_through):
        if path.exists():
            place = _free_place(path.parent / FOLDER, path.name)
            path.rename(place)
            say(f"has moved {path} to {place}, since nothing after step {safe_through} is safe")


def is_recovering(ledger: event_log.EventLog) -> bool:
    """Whether an alarm has stopped the job since it last registered a checkpoint."""
    events = [entry["event"] for entry in event_log.read(ledger.path)]
    last = next((each for each in reversed(events) if each in ("alarm", "checkpoint")), None)
    return ledger.open_alarm is not None or last == "alarm"


def _saved_steps(ledger: Path) -> dict[Path, float]:
    """By path: the step of the last save. That is infinite if the save was never registered."""
    steps: dict[Path, float] = {}
    for entry in event_log.read(ledger):
        if entry["event"] in ("checkpoint", "overwritten"):
            steps[Path(entry["path"])] = entry.get("step", math.inf)
        elif entry["event"] == "start":
            # The later ones are those of another run, which the alarm says nothing about.
            steps = {path: step for path, step in steps.items() if step <= entry["step"]}
    return steps


def _free_place(folder: Path, name: str) -> Path:
    folder.mkdir(exist_ok=True)
    names = itertools.chain([name], (f"{number}-{name}" for number in itertools.count(2)))
    return next(folder / each for each in names if not (folder / each).exists())
