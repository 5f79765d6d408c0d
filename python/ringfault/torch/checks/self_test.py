"""Finds out, before the first replay counts, whether the job repeats its bits, or how nearly."""

import statistics
from collections.abc import Sequence

from ringfault.torch.checks.diagnosis import Cause, Diagnoser
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.readout import Totals
from ringfault.torch.checks.recomputer import Dispute
from ringfault.torch.checks.replay import ObstacleError, Replayer
from ringfault.torch.checks.rounding import distance

_REPEATS = 3
_MOST_DIAGNOSES = 4


def first_repeats(replayer: Replayer, peers: Peers) -> list[Totals]:
    """Collective. Each rank's repeat of its own work, or an ObstacleError on all ranks.

    All ranks repeat at once here, so a collective in the user's function finds its partners.
    """
    readings, obstacle = [], None
    try:
        readings = replayer.start(0, range(peers.size), sketched=True)
    except ObstacleError as error:
        obstacle = error.obstacle
    if replayer.communicates:
        obstacle = "a collective in the function of guard.loss"
    answers = peers.gather_large((replayer.stats.totals(readings), obstacle))
    for _, found in answers:
        if found is not None:
            raise ObstacleError(found)
    return [totals for totals, _ in answers]


def measure_noise(
    own: list[Totals], first: list[Totals], replayer: Replayer, diagnoser: Diagnoser
) -> float | None:
    """Collective. None where the bits repeat, else the usual distance between two computations.

    Only work whose gradient is finite counts. A faulty device must not pass for noise. So most
    ranks must fail to repeat themselves, or all must differ from the next node, or a diagnosis
    must find that a rank has other kernels.
    """
    owners = [rank for rank, totals in enumerate(own) if not totals.nonfinite]
    rounds = [first, *(replayer.ask(0, owners, sketched=True) for _ in range(_REPEATS - 1))]
    elsewhere = replayer.ask(1, owners, sketched=True)
    alone = [[repeats[rank] for repeats in rounds] for rank in owners]
    together = [[own[rank], elsewhere[rank], *alone[i]] for i, rank in enumerate(owners)]
    if 2 * sum(map(_differ, alone)) > len(owners) or all(map(_differ, together)):
        noise = max(statistics.median_low(map(_spread, alone)), min(map(_spread, together)))
        if noise <= diagnoser.rounding.largest_distance:
            return noise
        # Among fewer, one faulty device is in every comparison, and the checks have to judge it.
        if len(owners) >= 3:
            raise ObstacleError(
                f"a function that gives another gradient on every rank (distance {noise:.2g}). The "
                "function in guard.loss must take the whole micro-batch as arguments, return the "
                "whole loss, and draw only from the default random generators"
            )
    disputes = [
        Dispute(rank, replayer.auditor(rank, 1), rank, elsewhere[rank], first[rank])
        for rank, repeats in zip(owners, alone, strict=True)
        if not _differ(repeats) and _differ([first[rank], elsewhere[rank]])
    ]
    for dispute in sorted(disputes, key=lambda each: each.distance)[:_MOST_DIAGNOSES]:
        diagnosis = diagnoser.diagnose(dispute, 0, has_compiled=False)
        if diagnosis.cause is Cause.ROUNDING:
            return diagnosis.noise
    return None


def _differ(results: Sequence[Totals]) -> bool:
    return len({result.fingerprint for result in results}) > 1


def _spread(results: Sequence[Totals]) -> float:
    sketched = [result for result in results if result.sketch]
    return max(distance(one, other) for one in sketched for other in sketched)
