"""Turns what all ranks have measured into a step's scores and alarms. Every rank does the same.

The catalog judges. This adds what only a PyTorch job has: a GradScaler, a loop that skips bad
batches, ranks with other kernels, and sharded optimizers.
"""

import functools
import math
from collections.abc import Callable, Iterator

from ringfault._native import guard as native
from ringfault.torch.checks.after_update import StateReadings
from ringfault.torch.checks.audits import Audits
from ringfault.torch.checks.findings import Verdict, verdict_of
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.queries import Queries
from ringfault.torch.checks.readout import Readout, Totals
from ringfault.torch.checks.recomputer import Recomputer
from ringfault.torch.checks.reports import Report, overflows
from ringfault.torch.checks.rules import RECOMPUTED, REDUCED, SEALS, Rule, Stage
from ringfault.torch.checks.training import Training
from ringfault.torch.records import CheckInfo

_DISCARDED = "no device is blamed, and the loop does not apply this gradient"


class Verdicts:
    """The verdicts are made one at a time, so that the first alarm can end the step."""

    def __init__(
        self, scorer: native.Scorer, training: Training, peers: Peers, readout: Readout
    ) -> None:
        self._scorer, self._training, self._peers = scorer, training, peers
        self.queries = functools.partial(Queries, training, peers, readout)
        # How often a blamed rank computes its work again. None where no alarm stops the job.
        self.retests: int | None = None
        # None where the job cannot replay.
        self.audits: Audits | None = None

    def before_update(
        self,
        step: int,
        rules: list[Rule],
        checks: dict[str, CheckInfo],
        reports: list[Report],
        scaler_overflowed: bool,
        is_discarded: Callable[[], bool],
    ) -> Iterator[Verdict]:
        """`is_discarded` is collective: whether a gradient that is not finite will do no harm."""
        job, measured = self._measurements_of(reports)
        bad, is_discarded = overflows([*job.own, *job.reduced]), functools.cache(is_discarded)
        least = max((checks[r.check].threshold for r in rules if r.needs & RECOMPUTED), default=0)
        for rule in rules:
            if rule.stage is Stage.UPDATED_WEIGHTS or (rule.needs & REDUCED and not job.reduced):
                continue
            judge = functools.partial(self._judge, rule, step, measured, job)
            if rule.finds_nonfinite:
                verdict = self._nonfinite(rule, judge, job, scaler_overflowed)
            elif rule.needs & SEALS:
                verdict = _unless_written_by_script(judge(), measured.broken_seals)
            else:
                verdict = None if scaler_overflowed else self._reviewed(rule, judge, job, least)
            if verdict is None:
                continue
            unblamed = verdict.finding is not None and not verdict.finding.ranks
            by_device = job.recomputer is not None and job.recomputer.suspect_a_device()
            by_data = bad and not by_device and not rule.needs & (SEALS | RECOMPUTED)
            if unblamed and by_data and is_discarded():
                verdict = verdict.amended([], _DISCARDED, cleared=True)
            elif self.audits and job.recomputer and self.retests is not None:
                verdict = self.audits.retested(verdict, self.retests, least, job.recomputer)
            yield verdict

    def after_update(
        self,
        step: int,
        rules: list[Rule],
        checks: dict[str, CheckInfo],
        readings: list[StateReadings],
        moved: list[str],
    ) -> Iterator[Verdict]:
        measured = native.Measurements([], [], [])
        measured.weights = [each.weights for each in readings if each.weights is not None]
        measured.moment_bounds = [each.moments for each in readings if each.moments is not None]
        distances = [each.distances for each in readings if each.distances]
        if self._training.sharded and distances:
            distances = [[math.hypot(*shards) for shards in zip(*distances, strict=True)]]
        measured.distances = [far for each in distances for far in each]
        measured.tensor_names = moved
        taken = {
            "weights_fingerprint": measured.weights,
            "moment_bounds": measured.moment_bounds,
            "weight_movement": distances,
        }
        for rule in rules:
            if rule.stage is not Stage.UPDATED_WEIGHTS or not all(map(taken.get, rule.needs)):
                continue
            if verdict := self._judge(rule, step, measured, self.queries()):
                threshold = checks[rule.check].threshold
                yield self._for_sharded_state(rule, verdict, measured.moment_bounds, threshold)

    def nonfinite_weights(self, rule: Rule, weights: list[Totals]) -> Verdict | None:
        """`rule` is the one for the reduced gradient, which all ranks have alike too."""
        verdict = self._judge(
            rule, 0, native.Measurements([], weights, []), self.queries([], weights)
        )
        if verdict is None or (finding := verdict.finding) is None:
            return verdict
        evidence = f"the last update leaves NaN or Inf in {', '.join(finding.tensors[:3])}"
        reason = finding.reason if finding.ranks else "no one node stands out"
        return verdict._replace(finding=finding._replace(evidence=evidence, reason=reason))

    def seals(self, rule: Rule, broken: list[int]) -> Verdict | None:
        measured = native.Measurements([], [], [])
        measured.broken_seals = broken
        return _unless_written_by_script(self._judge(rule, 0, measured, self.queries()), broken)

    def _measurements_of(self, reports: list[Report]) -> tuple[Queries, native.Measurements]:
        own = [report.own for report in reports if report.own is not None]
        job = self.queries(
            own, [report.reduced for report in reports if report.reduced is not None]
        )
        if self.audits is not None:
            job.recomputer = Recomputer(self.audits.replayer, self._peers, reports, job.weights)
        measured = native.Measurements(own, job.reduced, [report.loss_scale for report in reports])
        measured.losses = [report.loss_to_judge for report in reports]
        measured.broken_seals = [report.broken_seals for report in reports]
        measured.reduce_errors = [report.reduce_error for report in reports]
        return job, measured

    def _judge(
        self, rule: Rule, step: int, measured: native.Measurements, job: Queries
    ) -> Verdict | None:
        measured.least_tolerance = (self.audits and self.audits.tolerance) or 0
        return verdict_of(
            rule.check, self._scorer.judge(rule.check, rule.stage, step, measured, job)
        )

    def _reviewed(
        self, rule: Rule, judge: Callable[[], Verdict | None], job: Queries, least_tolerance: float
    ) -> Verdict | None:
        """Blame that rests on a replay counts only once other kernels are ruled out."""
        if self.audits is None or job.recomputer is None:
            return None if rule.needs & RECOMPUTED else judge()
        if rule.needs & RECOMPUTED:
            return self.audits.replay(judge, least_tolerance, job.recomputer)
        verdict = judge()
        if verdict is None or "recompute_on_spike" not in rule.needs:
            return verdict
        if overflows(job.own) and not (verdict.finding and verdict.finding.ranks):
            return verdict
        return self.audits.reviewed(verdict, self.audits.tolerance or 0, job.recomputer)

    def _nonfinite(
        self, rule: Rule, judge: Callable[[], Verdict | None], job: Queries, scaled: bool
    ) -> Verdict | None:
        """A GradScaler overflows now and then by design, so only an overflow with blame counts."""
        is_own = rule.stage is Stage.OWN_GRADIENT
        if scaled and is_own and (self.audits is None or self.audits.tolerance != 0):
            # Where bits do not repeat, a replay may overflow a little later than its owner did.
            return Verdict(rule.check, 0)
        verdict = judge()
        if verdict is None or verdict.finding is None or not verdict.finding.ranks:
            return Verdict(rule.check, 0) if scaled else verdict
        if is_own and job.recomputer and not job.recomputer.weights_differ:
            again = overflows(job.recomputer.ask(0, verdict.finding.ranks))
            return verdict._replace(finding=verdict.finding._replace(reproducible=again))
        return verdict

    def _for_sharded_state(
        self, rule: Rule, verdict: Verdict, bounds: list[float], threshold: float
    ) -> Verdict:
        """The ranks' optimizer states are not copies of each other then, so they cannot vote."""
        if not self._training.sharded_state:
            return verdict
        if "moment_bounds" in rule.needs:
            ranks = [rank for rank, score in enumerate(bounds) if score > threshold]
            if 2 * len(ranks) < len(bounds) and len(self._scorer.nodes_of(ranks)) == 1:
                return verdict.amended(ranks, "no other node's shard of the state is out of bounds")
            return verdict.amended([], "the state is sharded, and no one node stands out")
        if "weight_movement" in rule.needs and not (verdict.finding and verdict.finding.ranks):
            return verdict.amended([], "the state is sharded, so no rank repeats an update")
        return verdict


def _unless_written_by_script(verdict: Verdict | None, broken: list[int]) -> Verdict | None:
    if verdict is None or len(broken) == 1 or len(set(broken)) > 1:
        return verdict
    reason = "it changed on every rank, as when a script writes through .data"
    return verdict.amended([], reason, cleared=True)
