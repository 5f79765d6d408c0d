"""Finds out in the first step whether the model repeats its bits, and if not, how nearly."""

import math
import statistics
from collections.abc import Sequence

from ringfault._native import InputError
from ringfault._native import guard as native
from ringfault.torch.checks.readout import Totals
from ringfault.torch.checks.replay import Replayer

REPEATS = 3
# Three repeats see little of a long run's tail.
MARGIN = 30
LEAST_TOLERANCE = 1e-6
# Another micro-batch gives more than this, and rounding less.
LARGEST_NOISE = 3e-3


def measure_noise(own: list[Totals], first: list[Totals], replayer: Replayer) -> float | None:
    """Collective. None where the bits repeat, else the usual distance between two computations.

    `first` is each rank's first repeat of its own work. A faulty device must not pass for noise.
    So it takes most ranks to show that a rank does not repeat itself, and all of them to show that
    the next node does not repeat a rank.
    """
    everyone = range(len(own))
    rounds = [first, *(replayer.ask(0, everyone, sketched=True) for _ in range(REPEATS - 1))]
    elsewhere = replayer.ask(1, everyone, sketched=True)
    alone = [[repeats[rank] for repeats in rounds] for rank in everyone]
    together = [[own[rank], elsewhere[rank], *alone[rank]] for rank in everyone]
    if 2 * sum(map(_differ, alone)) <= len(own) and not all(map(_differ, together)):
        return None
    noise = max(statistics.median_low(map(_spread, alone)), min(map(_spread, together)))
    if noise <= LARGEST_NOISE:
        return noise
    # Among so few, one faulty device is in every comparison, and the checks have to judge it.
    if len(own) < 3:
        return None
    raise InputError(
        f"a replay gives another gradient on every rank (distance {noise:.2g}). The function in "
        "guard.loss must take the whole micro-batch as arguments, return the whole loss, and draw "
        "only from the default random generators"
    )


def tolerance_for(noise: float) -> float:
    """A power of ten, so that a restart mostly comes to the same."""
    return float(f"1e{math.ceil(math.log10(max(MARGIN * noise, LEAST_TOLERANCE)))}")


def _differ(results: Sequence[Totals]) -> bool:
    return len({result.fingerprint for result in results}) > 1


def _spread(results: Sequence[Totals]) -> float:
    return max(native.distance(one.sketch, other.sketch) for one in results for other in results)
