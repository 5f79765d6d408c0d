"""A job's scores, in a file of bounded size that `ringfault thresholds` reads."""

import itertools
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from ringfault._native import faults as native
from ringfault.torch.records import CheckInfo


def outlines_of(checks: Iterable[CheckInfo]) -> list[native.Check]:
    return [native.Check(c.name, c.every, c.kind, c.threshold, c.key) for c in checks]


class ScoreLog:
    """For one rank of the job. `settings` is TOML with the [checks] table that is in use.

    It goes on with a file of the same checks and number of ranks. Scores of others are moved to
    NAME.1.h5, NAME.2.h5 and so on, and any other file is an InputError.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        checks: Iterable[CheckInfo],
        settings: str,
        *,
        ranks: int,
        seconds_between_saves: float = 60,
    ) -> None:
        self.path = Path(path)
        self._pause = seconds_between_saves
        self._scores = native.ObservedScores(settings, ranks, outlines_of(checks))
        if self.path.exists():
            earlier = native.ObservedScores.read(str(self.path))
            if earlier.is_like(self._scores):
                self._scores = earlier
            else:
                names = (self.path.with_stem(f"{self.path.stem}.{n}") for n in itertools.count(1))
                self.path.rename(next(name for name in names if not name.exists()))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.save()

    def add(self, step: int, scores: Mapping[str, float]) -> None:
        """`scores` has the checks that ran in this step."""
        self._scores.add(step, scores)
        if time.monotonic() - self._saved_at >= self._pause:
            self.save()

    def save(self) -> None:
        # First, so that a full disk is not tried again in every step.
        self._saved_at = time.monotonic()
        self._scores.write(str(self.path))

    def close(self) -> None:
        self.save()
