"""Turns what all ranks have measured into a step's scores and alarms. Every rank does the same."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ringfault._native import guard as native
from ringfault.torch.checks.after_update import Aftermath
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.readout import Readout, Totals
from ringfault.torch.checks.training import Training
from ringfault.torch.records import CheckInfo

SPIKES = ("norm", "loss", "megatron")


class Report(NamedTuple):
    """One rank's, before the update. What no check needs in the step is None."""

    loss: float
    loss_scale: float
    passes: int
    own: Totals | None
    reduced: Totals | None
    # Of the micro-batches that this rank has audited.
    repeat: Totals | None
    broken_seals: int


class Finding(NamedTuple):
    kind: str
    evidence: str
    tensors: list[str]
    ranks: list[int]
    reason: str
    cleared: bool


class Verdict(NamedTuple):
    check: str
    score: float
    finding: Finding | None = None


class Witnesses(NamedTuple):
    """What the C++ jury asks of the ranks. Each call is collective, and answers by rank."""

    own: Callable[[], list[Totals]]
    ask: Callable[[int, list[int]], list[Totals]]
    weights: Callable[[], list[int]]


def overflows(totals: Sequence[Totals | None]) -> bool:
    return any(each is not None and each.nonfinite for each in totals)


def _verdicts(check: str, inspection: native.Inspection | None) -> list[Verdict]:
    if inspection is None:
        return []
    found = inspection.finding
    return [Verdict(check, inspection.score, Finding(*found) if found else None)]


def _amended(verdicts: list[Verdict], ranks: list[int], reason: str) -> list[Verdict]:
    return [
        each._replace(finding=each.finding and each.finding._replace(ranks=ranks, reason=reason))
        for each in verdicts
    ]


class Court:
    """The verdicts are made one at a time, so that the first alarm can end the step."""

    def __init__(
        self, judge: native.Judge, training: Training, peers: Peers, readout: Readout
    ) -> None:
        self._judge, self._training, self._peers, self._readout = judge, training, peers, readout
        self.reduced_norm = False
        # Of the self-test: 0 where the bits repeat, and None before it.
        self.tolerance: float | None = None

    def before_update(
        self,
        step: int,
        due: dict[str, CheckInfo],
        reports: list[Report],
        witnesses: Witnesses | None,
        scaler_overflowed: bool,
    ) -> Iterator[Verdict]:
        own = [report.own for report in reports if report.own is not None]
        reduced = [report.reduced for report in reports if report.reduced is not None]
        if "nonfinite" in due:
            yield from self._nonfinite(own, reduced, witnesses, scaler_overflowed)
        if "replay" in due and not scaler_overflowed:
            replay = self._judge.replay(step, due["replay"].threshold, witnesses)
            yield from _verdicts("replay", replay)
        if "seal" in due:
            yield from self._seals([report.broken_seals for report in reports])
        if scaler_overflowed:
            return
        copies = [each.fingerprint for each in reduced]
        if "reduce" in due and reduced:
            before, after = [each.sketch for each in own], [each.sketch for each in reduced]
            # Each further pass is one addition, and may be one more all-reduce.
            further = (max(report.passes for report in reports) - 1) * (len(reports) + 2)
            limits = due["reduce"].threshold, self._training.roundoff, further
            yield from _verdicts("reduce", self._judge.reduce(before, after, copies, *limits))
        norms = [report.own.norm / report.loss_scale for report in reports if report.own]
        losses = [report.loss for report in reports]
        for check, values in zip(SPIKES, (norms, losses, norms + losses), strict=True):
            if check in due:
                spikes = self._judge.spikes(check, step, values, self.tolerance or 0, witnesses)
                yield from _verdicts(check, spikes)
        if "norm" in due and self.reduced_norm and reduced:
            both = [each.norm for each in own], [each.norm for each in reduced]
            yield from _verdicts("norm", self._judge.reduced_norm(*both, copies))

    def after_update(
        self, step: int, due: dict[str, CheckInfo], results: list[Aftermath], moved: list[str]
    ) -> Iterator[Verdict]:
        if weights := [each.weights for each in results if each.weights is not None]:
            yield from _verdicts("fingerprint", self._judge.fingerprints(weights, self._differing))
        if scores := [each.moments for each in results if each.moments is not None]:
            yield from self._moments(scores, due["moments"].threshold)
        if distances := [each.distances for each in results if each.distances]:
            yield from self._update(step, moved, distances)

    def weights(self) -> list[int]:
        mine = self._readout.fingerprints(list(self._training.weights.values()))
        return self._peers.gather(native.join_fingerprints(mine.data()))

    def _nonfinite(
        self, own: list[Totals], reduced: list[Totals], witnesses: Witnesses | None, scaled: bool
    ) -> list[Verdict]:
        after = not overflows(own) and overflows(reduced)
        totals = reduced if after else own
        names = list(self._training.trained)
        tensors = [names[place] for place in sorted({p for t in totals for p in t.nonfinite})]
        # Where bits do not repeat, a replay may overflow a little later than its owner did.
        if scaled and not after and self.tolerance != 0:
            return [Verdict("nonfinite", 0)]
        verdicts = _verdicts("nonfinite", self._judge.nonfinite(totals, tensors, after, witnesses))
        if after and self._training.sharded:
            verdicts = _amended(verdicts, [], "each rank holds another shard, so there is no vote")
        finding = verdicts[0].finding
        return [Verdict("nonfinite", 0)] if scaled and not (finding and finding.ranks) else verdicts

    def _seals(self, broken: list[int]) -> list[Verdict]:
        (verdict,) = _verdicts("seal", native.judge_seals(broken))
        if verdict.finding is None or len(broken) == 1 or len(set(broken)) > 1:
            return [verdict]
        reason = "it changed on every rank, as when a script writes through .data"
        finding = verdict.finding._replace(ranks=[], reason=reason, cleared=True)
        return [verdict._replace(finding=finding)]

    def _moments(self, scores: list[float], threshold: float) -> list[Verdict]:
        verdicts = _verdicts("moments", self._judge.moments(scores, threshold, self._states))
        if not self._training.sharded_state:
            return verdicts
        ranks = [rank for rank, score in enumerate(scores) if score > threshold]
        if 2 * len(ranks) < len(scores) and len(self._judge.nodes_of(ranks)) == 1:
            return _amended(verdicts, ranks, "no other node's shard of the state is out of bounds")
        return _amended(verdicts, [], "the state is sharded, and no one node stands out")

    def _update(self, step: int, names: list[str], distances: list[list[float]]) -> list[Verdict]:
        if self._training.sharded:
            distances = [[math.hypot(*shards) for shards in zip(*distances, strict=True)]]
        flat = [distance for of_rank in distances for distance in of_rank]
        verdicts = _verdicts("update", self._judge.update(step, names, flat, self._states))
        blamed = any(each.finding and each.finding.ranks for each in verdicts)
        if self._training.sharded_state and not blamed:
            return _amended(verdicts, [], "the state is sharded, so no rank repeats an update")
        return verdicts

    def _states(self) -> list[int]:
        """Of all that the ranks should have alike."""
        if self._training.sharded:
            return [0] * self._peers.size
        tensors = [*self._training.weights.values()]
        state = [] if self._training.sharded_state else self._training.optimizer_state()
        mine = self._readout.fingerprints([*tensors, *state])
        return self._peers.gather(native.join_fingerprints(mine.data()))

    def _differing(self) -> list[str]:
        weights = self._training.weights
        by_rank = self._peers.gather(self._readout.fingerprints(list(weights.values())).words())
        copies = zip(weights, zip(*by_rank, strict=True), strict=True)
        return [name for name, fingerprints in copies if len(set(fingerprints)) > 1]
