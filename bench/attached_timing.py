"""Times a training job in stretches, with and without rf.attach()."""

import statistics
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import ringfault.torch as rf

# The first steps of a guard check everything, to measure what that costs.
WARM_UP, TIMED = 4, 10

# Trains for so many steps, and returns the time of each.
Train = Callable[[int], list[float]]


@dataclass
class Cost:
    """By round: the share that the guard added, and the share of the arithmetic it checked."""

    added: list[float] = field(default_factory=list)
    checked: list[float] = field(default_factory=list)

    @property
    def mean(self) -> float:
        return statistics.mean(self.added)

    def __str__(self) -> str:
        error = statistics.stdev(self.added) / len(self.added) ** 0.5
        return (
            f"{self.mean:+.2%} (standard error {error:.2%} from {len(self.added)} values), with "
            f"{statistics.mean(self.checked):.0%} of the arithmetic checked"
        )


def guarded_stretch(train: Train, budget: float) -> tuple[list[float], float]:
    """The steps' times, and the share of their arithmetic that was checked."""
    records: list[rf.StepRecord] = []
    with tempfile.TemporaryDirectory() as folder:
        guard = rf.attach(
            state_dir=folder, changes=[f"guard.budget={budget}"], on_record=records.append
        )
        seconds = train(WARM_UP + TIMED)[WARM_UP:]
        guard.close()
    return seconds, share_checked(records[WARM_UP:])


def share_checked(records: list[rf.StepRecord]) -> float:
    if not records or not all({"matmul", "attention"} <= set(r.scores) for r in records):
        raise RuntimeError("the guard did not check every step")
    return sum(r.checked_arithmetic for r in records) / sum(r.arithmetic for r in records)


def costs_of(
    train: Train, budgets: Iterable[float], rounds: int
) -> tuple[float, dict[float, Cost]]:
    """The time of an unguarded step, and the cost under each `guard.budget`."""
    train(2)
    plain = [statistics.mean(train(TIMED // 2))]
    costs = {budget: Cost() for budget in budgets}
    for _ in range(rounds):
        for budget, cost in costs.items():
            seconds, share = guarded_stretch(train, budget)
            plain.append(statistics.mean(train(TIMED // 2)))
            # Against the unguarded steps just before and after.
            cost.added.append(statistics.mean(seconds) / statistics.mean(plain[-2:]) - 1)
            cost.checked.append(share)
    return statistics.median(plain), costs
