"""After a restart, finds the first step in which the stopped run's gradients were wrong."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ringfault._native import InputError
from ringfault.torch import event_log

# Rank r belongs to the group r % GROUPS, so a step takes at most 1 KiB in a job of any size.
GROUPS = 128
_MOST_STEPS = 100_000


class Comparison(NamedTuple):
    """How it ended. `groups` are those whose gradients differ in `step`: none, some or all."""

    step: int
    groups: list[int]
    everywhere: bool
    # The steps before it that were compared.
    agreed: int


class GradientLog:
    """Healthy devices repeat the steps since the checkpoint anyway, so the comparison is free."""

    def __init__(self, folder: Path, steps: int) -> None:
        """It remembers that many steps."""
        self._path = folder / "gradients.jsonl"
        self._recent: collections.deque[tuple[int, bytes]] = collections.deque(
            maxlen=min(steps, _MOST_STEPS)
        )
        self._earlier: dict[int, bytes] = {}
        self._last = self._agreed = 0

    def load(self, start: int, rolled_back_to: int) -> int | None:
        """For a job that goes on after step `start`. Returns the last step that it can compare.

        Only the stopped run's steps through `rolled_back_to` are still part of the job.
        """
        for entry in event_log.read(self._path):
            if entry["event"] != "gradients":
                continue
            try:
                row = _by_group(np.frombuffer(bytes.fromhex(entry["by_rank"]), ">u8").tolist())
            except ValueError as error:
                raise InputError(f"{self._path}: step {entry['step']}: {error}") from error
            if entry["step"] > start:
                self._earlier[entry["step"]] = row
            elif entry["step"] <= rolled_back_to:
                self._recent.append((entry["step"], row))
        self._last = max(self._earlier, default=0)
        return self._last or None

    def save(self) -> None:
        lines = (
            event_log.line("gradients", step=at, by_rank=row.hex()) for at, row in self._recent
        )
        event_log.replace(self._path, lines)

    def add(self, step: int, by_rank: Sequence[int]) -> Comparison | None:
        """Returns the comparison once, in the first step that differs or else in the last."""
        if not by_rank:
            return None
        now, then = _by_group(by_rank), self._earlier.get(step, b"")
        self._recent.append((step, now))
        if len(then) != len(now):
            return None
        if then == now and step < self._last:
            self._agreed += 1
            return None
        self._earlier = {}
        differs = np.frombuffer(now, ">u8") != np.frombuffer(then, ">u8")
        return Comparison(step, np.flatnonzero(differs).tolist(), bool(differs.all()), self._agreed)


def _by_group(by_rank: Sequence[int]) -> bytes:
    """The sum of each group's fingerprints."""
    groups = range(min(len(by_rank), GROUPS))
    return b"".join((sum(by_rank[g::GROUPS]) % 2**64).to_bytes(8, "big") for g in groups)
