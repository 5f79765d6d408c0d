"""Turns what all ranks have measured into a step's scores and alarms. Every rank does the same."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ringfault._native import guard as native
from ringfault.torch.checks.after_update import StateReadings
from ringfault.torch.checks.audits import Audits
from ringfault.torch.checks.findings import Verdict, verdicts_of
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.readout import Readout, Totals
from ringfault.torch.checks.recomputer import Recomputer
from ringfault.torch.checks.training import Training
from ringfault.torch.records import CheckInfo

SPIKES = ("norm", "loss", "megatron")
_DISCARDED = "no device is blamed, and the loop does not apply this gradient"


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

    @property
    def loss_to_judge(self) -> float:
        """A loss that is not finite does no harm while the gradient is finite."""
        return self.loss if overflows([self.own]) else self.finite_loss


def overflows(totals: Sequence[Totals | None]) -> bool:
    return any(each is not None and each.nonfinite for each in totals)


class Court:
    """The verdicts are made one at a time, so that the first alarm can end the step."""

    def __init__(
        self, judge: native.Judge, training: Training, peers: Peers, readout: Readout
    ) -> None:
        self._judge, self._training, self._peers, self._readout = judge, training, peers, readout
        self.reduced_norm = False
        # How often a blamed rank computes its work again. None where no alarm stops the job.
        self.retests: int | None = None
        # None where the job cannot replay.
        self.audits: Audits | None = None

    def before_update(
        self,
        step: int,
        due: dict[str, CheckInfo],
        reports: list[Report],
        scaler_overflowed: bool,
        is_discarded: Callable[[], bool],
    ) -> Iterator[Verdict]:
        """`is_discarded` is collective: whether a gradient that is not finite will do no harm."""
        own = [report.own for report in reports if report.own is not None]
        repeats = [report.repeat for report in reports if report.repeat is not None]
        recomputer = None
        if self.audits is not None:
            recomputer = Recomputer(self.audits.replayer, own, repeats, self.weights)
        bad = overflows([*own, *(report.reduced for report in reports)])
        is_discarded = functools.cache(is_discarded)
        for verdict in self._before_update(step, due, reports, recomputer, scaler_overflowed):
            unblamed = verdict.finding is not None and not verdict.finding.ranks
            by_device = recomputer is not None and recomputer.suspect_a_device()
            by_data = bad and not by_device and verdict.check not in ("seal", "replay")
            harmless = unblamed and by_data and is_discarded()
            if harmless:
                verdict = verdict.amended([], _DISCARDED, cleared=True)
            elif self.audits and recomputer and self.retests is not None:
                least = due["replay"].threshold if "replay" in due else 0
                verdict = self.audits.retested(verdict, self.retests, least, recomputer)
            yield verdict

    def after_update(
        self, step: int, due: dict[str, CheckInfo], results: list[StateReadings], moved: list[str]
    ) -> Iterator[Verdict]:
        if weights := [each.weights for each in results if each.weights is not None]:
            inspection = self._judge.fingerprints(weights, self.differing_weights)
            yield from verdicts_of("fingerprint", inspection)
        if scores := [each.moments for each in results if each.moments is not None]:
            yield self._moments(scores, due["moments"].threshold)
        if distances := [each.distances for each in results if each.distances]:
            yield from self._update(step, moved, distances)

    def nonfinite_weights(self, weights: list[Totals]) -> Verdict:
        verdict = self._nonfinite_copies(weights)
        if (finding := verdict.finding) is None:
            return verdict
        evidence = f"the last update leaves NaN or Inf in {', '.join(finding.tensors[:3])}"
        reason = finding.reason if finding.ranks else "no one node stands out"
        return verdict._replace(finding=finding._replace(evidence=evidence, reason=reason))

    def seals(self, broken: list[int]) -> Verdict:
        (verdict,) = verdicts_of("seal", native.judge_seals(broken))
        if len(broken) == 1 or len(set(broken)) > 1:
            return verdict
        reason = "it changed on every rank, as when a script writes through .data"
        return verdict.amended([], reason, cleared=True)

    def weights(self) -> list[int]:
        mine = self._readout.fingerprints(list(self._training.weights.values()))
        return self._peers.gather(native.join_fingerprints(mine.data()))

    def differing_weights(self) -> list[str]:
        weights = self._training.weights
        by_rank = self._peers.gather(self._readout.fingerprints(list(weights.values())).words())
        copies = zip(weights, zip(*by_rank, strict=True), strict=True)
        return [name for name, fingerprints in copies if len(set(fingerprints)) > 1]

    def _before_update(
        self,
        step: int,
        due: dict[str, CheckInfo],
        reports: list[Report],
        recomputer: Recomputer | None,
        scaler_overflowed: bool,
    ) -> Iterator[Verdict]:
        own = [report.own for report in reports if report.own is not None]
        reduced = [report.reduced for report in reports if report.reduced is not None]
        if "nonfinite" in due:
            yield self._nonfinite(own, reduced, recomputer, scaler_overflowed)
        if "replay" in due and self.audits and recomputer and not scaler_overflowed:
            yield self.audits.replay(step, due["replay"].threshold, recomputer)
        if "seal" in due:
            yield self.seals([report.broken_seals for report in reports])
        if scaler_overflowed:
            return
        copies = [each.fingerprint for each in reduced]
        if "reduce" in due and reduced:
            before, after = [each.sketch for each in own], [each.sketch for each in reduced]
            # Each further pass is one addition, and may be one more all-reduce.
            further = (max(report.passes for report in reports) - 1) * (len(reports) + 2)
            limits = due["reduce"].threshold, self._training.roundoff, further
            yield from verdicts_of("reduce", self._judge.reduce(before, after, copies, *limits))
        norms = [report.own.norm / report.loss_scale for report in reports if report.own]
        losses = [report.loss_to_judge for report in reports]
        for check, values in zip(SPIKES, (norms, losses, norms + losses), strict=True):
            if check in due:
                yield from self._spikes(check, step, values, recomputer)
        if "norm" in due and self.reduced_norm and reduced:
            both = [each.norm for each in own], [each.norm for each in reduced]
            yield from verdicts_of("norm", self._judge.reduced_norm(*both, copies))

    def _nonfinite(
        self, own: list[Totals], reduced: list[Totals], recomputer: Recomputer | None, scaled: bool
    ) -> Verdict:
        if not overflows(own):
            verdict = self._nonfinite_copies(reduced or own)
        elif scaled and (self.audits is None or self.audits.tolerance != 0):
            # Where bits do not repeat, a replay may overflow a little later than its owner did.
            return Verdict("nonfinite", 0)
        else:
            inspection = self._judge.nonfinite(own, self._nonfinite_in(own), False, recomputer)
            (verdict,) = verdicts_of("nonfinite", inspection)
            finding = verdict.finding
            if finding and finding.ranks and recomputer and not recomputer.weights_differ:
                reruns = recomputer.ask(0, finding.ranks)
                verdict = verdict._replace(finding=finding._replace(reproducible=overflows(reruns)))
        blames = verdict.finding is not None and verdict.finding.ranks
        return Verdict("nonfinite", 0) if scaled and not blames else verdict

    def _nonfinite_copies(self, copies: list[Totals]) -> Verdict:
        inspection = self._judge.nonfinite(copies, self._nonfinite_in(copies), True, None)
        (verdict,) = verdicts_of("nonfinite", inspection)
        if not self._training.sharded:
            return verdict
        return verdict.amended([], "each rank holds another shard, so there is no vote")

    def _nonfinite_in(self, totals: list[Totals]) -> list[str]:
        names = list(self._training.trained)
        return [names[place] for place in sorted({p for t in totals for p in t.nonfinite})]

    def _spikes(
        self, check: str, step: int, values: list[float], recomputer: Recomputer | None
    ) -> Iterator[Verdict]:
        audits = self.audits
        tolerance = (audits and audits.tolerance) or 0
        inspection = self._judge.spikes(check, step, values, tolerance, recomputer)
        for verdict in verdicts_of(check, inspection):
            reviews = all(map(math.isfinite, values)) or (verdict.finding and verdict.finding.ranks)
            if audits and recomputer and reviews:
                verdict = audits.reviewed(verdict, tolerance, recomputer)
            yield verdict

    def _moments(self, scores: list[float], threshold: float) -> Verdict:
        (verdict,) = verdicts_of("moments", self._judge.moments(scores, threshold, self._states))
        if not self._training.sharded_state:
            return verdict
        ranks = [rank for rank, score in enumerate(scores) if score > threshold]
        if 2 * len(ranks) < len(scores) and len(self._judge.nodes_of(ranks)) == 1:
            return verdict.amended(ranks, "no other node's shard of the state is out of bounds")
        return verdict.amended([], "the state is sharded, and no one node stands out")

    def _update(
        self, step: int, names: list[str], distances: list[list[float]]
    ) -> Iterator[Verdict]:
        if self._training.sharded:
            distances = [[math.hypot(*shards) for shards in zip(*distances, strict=True)]]
        flat = [distance for of_rank in distances for distance in of_rank]
        for verdict in verdicts_of("update", self._judge.update(step, names, flat, self._states)):
            if self._training.sharded_state and not (verdict.finding and verdict.finding.ranks):
                verdict = verdict.amended([], "the state is sharded, so no rank repeats an update")
            yield verdict

    def _states(self) -> list[int]:
        """Of all that the ranks should have alike."""
        if self._training.sharded:
            return [0] * self._peers.size
        tensors = [*self._training.weights.values()]
        state = [] if self._training.sharded_state else self._training.optimizer_state()
        mine = self._readout.fingerprints([*tensors, *state])
        return self._peers.gather(native.join_fingerprints(mine.data()))
