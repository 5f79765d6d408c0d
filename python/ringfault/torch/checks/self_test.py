"""Finds out, before the first replay counts, whether the job repeats its bits, or how nearly."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ringfault.torch.checks.diagnosis import Cause, Diagnoser
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.recomputer import Dispute
from ringfault.torch.checks.replay import ObstacleError, Replayer
from ringfault.torch.checks.rounding import distance
from ringfault.torch.checks.tensor_stats import Totals

_REPEATS = 3
_MOST_DIAGNOSES = 4


class _Spread(NamedTuple):
    """Among several computations of one rank's work."""

    differs: bool
    distance: float


def first_repeat(replayer: Replayer, peers: Peers) -> Totals:
    """Collective. This rank's repeat of its own work, or an ObstacleError on all ranks.

    All ranks repeat at once here, so a collective in the user's function finds its partners.
    """
    readings, obstacle = [], ""
    try:
        readings = replayer.start(0, range(peers.size), sketched=True)
    except ObstacleError as error:
        obstacle = error.obstacle
    if replayer.communicates:
        obstacle = "a collective in the function of guard.loss"
    if found := peers.all_reduce(obstacle, max):
        raise ObstacleError(found)
    return replayer.stats.totals(readings)


def measure_noise(
    own: Totals, first: Totals, replayer: Replayer, diagnoser: Diagnoser, peers: Peers
) -> float | None:
    """Collective. None where the bits repeat, else the usual distance between two computations.

    Only work whose gradient is finite counts. A faulty device must not pass for noise. So most
    ranks must fail to repeat themselves, or all must differ from the next node, or a diagnosis
    must find that a rank has other kernels. Sketches grow with the model, so each rank compares
    those of its own work, and only the distances are gathered.
    """
    repeats = [first, *(replayer.compute(0) for _ in range(_REPEATS - 1))]
    elsewhere = replayer.audit()
    spreads = [_spread(each) for each in (repeats, [own, elsewhere, *repeats], [first, elsewhere])]
    by_rank = peers.gather_some(None if own.nonfinite else spreads)
    alone, together, _ = zip(*by_rank.values(), strict=True)
    if 2 * sum(each.differs for each in alone) > len(by_rank) or all(
        each.differs for each in together
    ):
        usual = statistics.median_low(each.distance for each in alone)
        noise: float = max(usual, min(each.distance for each in together))
        if noise <= diagnoser.rounding.largest_distance:
            return noise
        # Among fewer, one faulty device is in every comparison, and the checks have to judge it.
        if len(by_rank) >= 3:
            raise ObstacleError(
                f"a function that gives another gradient on every rank (distance {noise:.2g}). The "
                "function in guard.loss must take the whole micro-batch as arguments, return the "
                "whole loss, and draw only from the default random generators"
            )
    disputed = sorted(
        (with_next.distance, rank)
        for rank, (itself, _, with_next) in by_rank.items()
        if with_next.differs and not itself.differs
    )
    for _, rank in disputed[:_MOST_DIAGNOSES]:
        results = peers.gather_some((elsewhere, first) if rank == peers.rank else None)[rank]
        dispute = Dispute(rank, replayer.auditor(rank, 1), rank, *results)
        diagnosis = diagnoser.diagnose(dispute, 0, has_compiled=False)
        if diagnosis.cause is Cause.ROUNDING:
            return diagnosis.noise
    return None


def _spread(results: Sequence[Totals]) -> _Spread:
    sketched = [result for result in results if result.sketch]
    widest = max(distance(one, other) for one in sketched for other in sketched)
    return _Spread(len({result.fingerprint for result in results}) > 1, widest)
