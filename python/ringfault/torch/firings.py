"""What a guard knows of a fault's firings, put to the rollback rule of `ringfault run`."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from ringfault._native import guard as native
from ringfault.torch.records import Alarm, CheckInfo


@dataclasses.dataclass(frozen=True)
class Firings:
    """A check that runs in every `check_every`-th step has passed until step `passed_through`.

    Each of its runs has seen `looks` computations of the blamed device in which it did not err.
    """

    step: int
    retests: int
    failed_retests: int
    check_every: int
    passed_through: int
    looks: float

    @classmethod
    def of(
        cls,
        alarm: Alarm,
        check: CheckInfo,
        audit: CheckInfo | None,
        last_clean: Mapping[str, int],
        share: float,
    ) -> Self:
        """`check` has raised the alarm. `audit` is a check that recomputes every micro-batch.

        `share` is that of a step's work at which a run of `check` looks.
        """
        if alarm.work_of and audit:
            # In an audit a device computes its own micro-batch, and also another rank's.
            check, looks = audit, 2.0
        else:
            # The rule takes such a check to catch one firing in n + 1.
            looks = share * check.every / (check.every + 1)
        passed = min(last_clean.get(check.name, 0), alarm.step - 1)
        return cls(alarm.step, alarm.retests, alarm.failed_retests, check.every, passed, looks)

    @classmethod
    def stored_in(cls, entry: Mapping[str, Any]) -> Self | None:
        """From an alarm's entry in the ledger."""
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(*(entry[name] for name in names)) if set(names) <= entry.keys() else None

    def risk_before_replay(self, checkpoint: int, first: int) -> float:
        """The chance of a firing up to step `checkpoint`, if step `first` has the first known one.

        Of the steps between the two, only those in which the check ran are known to be clean.
        """
        clean = int(self.looks * self._runs(checkpoint, first - 1))
        return self._risk(checkpoint, first, clean, self.check_every / self.looks)

    def risk_after_replay(self, checkpoint: int, first: int) -> float:
        """The same, once a restarted job has found all the steps between the two to be clean."""
        for_others = int(max(0, self.looks - 1) * self._runs(checkpoint, first - 1))
        return self._risk(checkpoint, first, first - 1 - checkpoint + for_others, 1)

    def _risk(self, checkpoint: int, first: int, clean: int, spacing: float) -> float:
        alarm_is_later = int(first < self.step)
        passed = int(self.looks * self._runs(first + 1, self.step))
        return native.risk_of_earlier_firing(
            seen=self.retests + passed + alarm_is_later,
            fired=self.failed_retests + alarm_is_later,
            clean=clean,
            unknown=checkpoint,
            check_every=max(1, round(self.check_every / self.looks)),
            spacing=spacing,
        )

    def _runs(self, first: int, last: int) -> int:
        """How often the check has passed in these steps."""
        every = self.check_every
        return max(0, min(last, self.passed_through) // every - (max(first, 1) - 1) // every)
