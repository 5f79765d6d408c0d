"""What the ranks tell each other before each update.

A sketch grows with the model, so no rank gets all ranks' sketches in a clean step. The ranks add up
theirs for `reduce`, an auditor sends its sketch to the owner, and only the scores are gathered.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from ringfault._native import guard as native
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.readout import TensorStats, Totals
from ringfault.torch.checks.rounding import distance
from ringfault.torch.checks.training import Training

Extra = TypeVar("Extra")


class Report(NamedTuple):
    """One rank's, before the update. What no check needs in the step is None."""

    loss: float
    # The mean of the finite losses, or 0. A micro-batch whose labels are all masked has NaN.
    finite_loss: float
    loss_scale: float
    passes: int
    own: Totals | None
    reduced: Totals | None
    # Of the micro-batches that this rank has audited.
    repeat: Totals | None
    broken_seals: int
    # How far its reduced gradient is from the ranks' mean, in multiples of what rounding reaches.
    reduce_error: float = 0
    # How far its own gradient is from what its auditor has computed.
    distance: float | None = None

    @property
    def loss_to_judge(self) -> float:
        """A loss that is not finite does no harm while the gradient is finite."""
        return self.loss if overflows([self.own]) else self.finite_loss


def overflows(totals: Sequence[Totals | None]) -> bool:
    return any(each is not None and each.nonfinite for each in totals)


class ReportExchange:
    def __init__(
        self, training: Training, peers: Peers, scorer: native.Scorer, stats: TensorStats
    ) -> None:
        self._training, self._peers, self._scorer, self._stats = training, peers, scorer, stats

    def gather(
        self, mine: Report, extra: Extra, checks_the_mean: bool
    ) -> tuple[list[Report], list[Extra]]:
        """Collective. Each rank's report and `extra`. Only this rank's report has its sketches."""
        own, reduced, repeat = map(_without_sketch, (mine.own, mine.reduced, mine.repeat))
        # A rank whose guard has failed says so in this gather, so it must come first.
        rows = self._peers.gather((mine._replace(own=own, reduced=reduced, repeat=repeat), extra))
        reports = [report for report, _ in rows]
        reports[self._peers.rank] = mine
        checks_the_mean = checks_the_mean and any(report.reduced for report in reports)
        has_audits = all(report.repeat for report in reports)
        if checks_the_mean or has_audits:
            passes = max(report.passes for report in reports)
            error = self._reduce_error(mine, passes) if checks_the_mean else 0
            scores = self._peers.gather((error, self._distance(mine) if has_audits else None))
            reports = [
                report._replace(reduce_error=each[0], distance=each[1])
                for report, each in zip(reports, scores, strict=True)
            ]
        return reports, [each for _, each in rows]

    def _reduce_error(self, mine: Report, passes: int) -> float:
        assert mine.own is not None
        total, ranks = self._peers.add_up(native.total_of(mine.own.sketch)), self._peers.size
        if mine.reduced is None:
            return 0
        # Each further pass is one addition, and may be one more all-reduce.
        further = (passes - 1) * (ranks + 2)
        rounding = self._training.roundoff, further, self._training.smallest_normal
        return self._stats.native.reduce_error(total, mine.reduced.sketch, ranks, *rounding)

    def _distance(self, mine: Report) -> float:
        assert mine.own is not None
        assert mine.repeat is not None
        owner, auditor = (self._scorer.recomputer_of(self._peers.rank, way) for way in (-1, 1))
        sketch = self._peers.pass_bytes_on(mine.repeat.sketch, owner, auditor)
        return distance(mine.own, mine.repeat._replace(sketch=sketch))


def _without_sketch(totals: Totals | None) -> Totals | None:
    return None if totals is None else totals._replace(sketch=b"")
