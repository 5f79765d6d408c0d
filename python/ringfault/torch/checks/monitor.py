"""Runs the checks that are due, and hands on each step's record when it is whole.

The ranks all-gather their measurements once a step, just before the update, while a suspect
micro-batch can still be replayed. What is measured after the update goes into the next all-gather.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch

from ringfault._native import InputError
from ringfault._native import guard as native
from ringfault.torch.checks.after_update import StateReadings
from ringfault.torch.checks.audits import Audits
from ringfault.torch.checks.findings import Verdict, blames_most_nodes
from ringfault.torch.checks.gradients import Attempt
from ringfault.torch.checks.last_step import LastStep
from ringfault.torch.checks.measurer import Measurer
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.readout import Reading, Totals
from ringfault.torch.checks.replay import ObstacleError
from ringfault.torch.checks.reports import Report, ReportExchange, overflows
from ringfault.torch.checks.rules import (
    COMPARED,
    RECOMPUTED,
    REPLAYED,
    Rule,
    checks_needing,
    needs_of,
    of_checks,
    rules_of,
)
from ringfault.torch.checks.training import Training
from ringfault.torch.checks.verdicts import Verdicts
from ringfault.torch.records import Alarm, CheckInfo, StepRecord

_MOST_OUTVOTED = (
    "most ranks are outvoted, as when the loss depends on something that has changed since the "
    "forward pass"
)
_MOST_NODES = "it shows on most nodes at once, which points to software"


class Policy(NamedTuple):
    """What the monitor's owner wants of it."""

    # Whether an alarm ends its step, and whether a check that cannot work is only left out.
    stops: bool
    lenient: bool
    attempt: Attempt
    note: Callable[[str], None]
    # With the fingerprint of each rank's own gradient, where that repeats.
    on_record: Callable[[StepRecord, list[int]], None]


class Monitor:
    def __init__(
        self,
        settings: native.Settings,
        training: Training,
        peers: Peers,
        scorer: native.Scorer,
        policy: Policy,
    ) -> None:
        self._training, self._peers, self._scorer, self._policy = training, peers, scorer, policy
        self.measurer = Measurer(settings, training, peers, scorer, policy.attempt)
        self._exchange = ReportExchange(training, peers, scorer, self.measurer.gradients.stats)
        self._verdicts = Verdicts(scorer, training, peers, self.measurer.readout)
        self._verdicts.retests = settings.retests if policy.stops else None
        if self.measurer.replayer is not None:
            self._verdicts.audits = Audits(
                training, peers, scorer, self.measurer.replayer, self._widen
            )
        self.checks = {row[0]: CheckInfo(*row) for row in settings.checks}
        self._rules = rules_of(settings)
        self.drop_unsupported()
        self._step, self._scaled, self._overflowed = 0, False, False
        self._is_first_step = True
        self._due: list[Rule] = []
        self._record: StepRecord | None = None
        self._own: list[int] = []
        self._report: Report | None = None
        self._last_step: LastStep | None = None
        # The weights' fingerprints as the first step began.
        self._weights_before: Reading | None = None
        self._state_readings: Callable[[], StateReadings] = StateReadings

    def drop_unsupported(self) -> None:
        for rule in list(self._rules):
            if (obstacle := self._training.why_not(rule)) is None:
                continue
            if not self._policy.lenient:
                raise InputError(f"checks.{rule.label} does not work with {obstacle}")
            self._policy.note(
                f"warning: leaves out checks.{rule.label}, which does not work with {obstacle}"
            )
            self.checks.pop(rule.label, None)
            self._rules.remove(rule)
        self._rules = of_checks(self._rules, self.checks)

    def begin(self, step: int, scale: torch.Tensor | None, is_last: bool) -> None:
        self._training.refuse_join()
        if self._is_first_step:
            # A communication hook may have come since.
            self.drop_unsupported()
        self._step, self._scaled = step, scale is not None
        self._due = self._rules if is_last else self._due_in(step)
        keeps = self._verdicts.audits is not None and self._ever_needs(REPLAYED)
        if self._verdicts.audits is not None:
            self._verdicts.audits.begin()
        compares = self._is_first_step and keeps and self._peers.size > 1
        self._weights_before = self._weights() if compares else None
        needs = needs_of(self._due)
        sketched = self.needs_self_test() or bool(needs & (COMPARED | {"own_sketch"}))
        watches = sketched or "own_summary" in needs
        self.measurer.begin(needs, scale, keeps=keeps, watches=watches, sketched=sketched)

    def judge(self, updates: bool) -> None:
        """Collective. `updates` is whether the optimizer is about to step."""
        if not self.measurer.has_gradients():
            raise InputError("the step has no backward pass from a loss that guard.loss returned")
        self._look_for_obstacles()
        reports, readings = self._exchange.gather(
            self.measurer.report(), self._state_readings(), "reduced_sketch" in needs_of(self._due)
        )
        self._report = reports[self._peers.rank]
        self._finish(readings)
        own = [report.own for report in reports if report.own is not None]
        self._overflowed = self._scaled and overflows([*own, *(each.reduced for each in reports)])
        self._test_self_if_needed(own)
        exact = self._verdicts.audits is not None and not self._verdicts.audits.tolerance
        self._own = [each.fingerprint for each in own] if exact else []
        self._record = StepRecord(self._step, sum(each.loss for each in reports) / len(reports))

        def is_discarded() -> bool:
            answers = set(self._peers.gather((updates, self.measurer.would_do_harm(updates))))
            return answers == {(updates, False)}

        self._enter(
            self._verdicts.before_update(
                self._step, self._due, self.checks, reports, self._overflowed, is_discarded
            )
        )

    def end(self, updated: bool) -> None:
        assert self._report is not None
        self._state_readings = self.measurer.after_update(updated and not self._overflowed)
        self.measurer.seal_state(needs_of(self._due_in(self._step + 1)))
        self._last_step = LastStep(self._step, self._due, self._report, self._training, self._peers)

    def flush(self) -> None:
        """Collective, between two steps."""
        self._finish(self._peers.gather(self._state_readings()))

    def finish_job(self) -> None:
        """Collective. As `flush`, and the last step gets the checks that it has missed."""
        last, self._last_step = self._last_step, None
        if last is None or self._report is None:
            return self.flush()
        results = self._peers.gather((self._state_readings(), self._report.loss))
        loss = sum(loss for _, loss in results) / len(results)
        self._record = self._record or StepRecord(last.step, loss)
        missed = last.verdicts(
            self._rules, self.checks, self.measurer, self._verdicts, self._policy.note
        )
        self._finish([readings for readings, _ in results], missed)

    def memory(self) -> Any:
        audits = self._verdicts.audits
        return self._scorer.memory(), audits and audits.tolerance, dict(self.checks)

    def restore(self, memory: Any) -> None:
        histories, tolerance, checks = memory
        self._scorer.restore(histories)
        if self._verdicts.audits is not None:
            self._verdicts.audits.restore(tolerance)
        self.checks = dict(checks)
        self._rules = of_checks(self._rules, self.checks)
        self._record, self._state_readings, self._last_step = None, StateReadings, None
        self.measurer.forget()
        self.measurer.seals.clear()

    def needs_self_test(self) -> bool:
        """It runs in the first step whose gradients are finite."""
        untested = self._verdicts.audits is not None and self._verdicts.audits.tolerance is None
        return untested and self._ever_needs(COMPARED)

    def _ever_needs(self, measurements: frozenset[str]) -> bool:
        return any(rule.needs & measurements for rule in self._rules)

    def _due_in(self, step: int) -> list[Rule]:
        return [rule for rule in self._rules if step % self.checks[rule.check].every == 0]

    def _test_self_if_needed(self, own: list[Totals]) -> None:
        """`nonfinite` needs the self-test only once it has found something to replay."""
        audits = self._verdicts.audits
        if audits is None or audits.tolerance is not None:
            return
        needed = self.needs_self_test()
        if overflows(own):
            # A scaler's first steps overflow on all ranks, and nothing is replayed for them.
            usual = self._scaled and all(each.nonfinite for each in own)
            needed = not usual and bool(needs_of(self._due) & REPLAYED)
        try:
            if needed:
                audits.test_self(self._peers.gather_large(own[self._peers.rank]))
        except ObstacleError as error:
            self._give_up_replays(error.obstacle)

    def _look_for_obstacles(self) -> None:
        is_first_step, self._is_first_step = self._is_first_step, False
        if self._verdicts.audits is None or not self._ever_needs(REPLAYED):
            return
        graphs = self.measurer.graphs.obstacle()
        if not is_first_step:
            if graphs is not None:
                raise ObstacleError(graphs)
            return
        before = self._weights_before
        written = before is not None and before.data() != self._weights().data()
        answers = self._peers.gather((graphs, written))
        if graphs := next((found for found, _ in answers if found), None):
            self._give_up_replays(graphs)
        # Weights that change on only some ranks are a fault, and no obstacle.
        elif all(written for _, written in answers):
            self._give_up_replays("weights that change before the update, as with max_norm")

    def _weights(self) -> Reading:
        return self.measurer.readout.fingerprints(list(self._training.weights.values()))

    def _give_up_replays(self, obstacle: str) -> None:
        self._training.found_obstacle = obstacle
        self.measurer.replayer = self._verdicts.audits = None
        self.drop_unsupported()
        self._due = of_checks(self._due, self.checks)

    def _widen(self, tolerance: float, noise: float) -> None:
        for name in checks_needing(self._rules, RECOMPUTED):
            check = self.checks[name]
            tolerance = max(tolerance, check.threshold)
            self.checks[name] = dataclasses.replace(check, threshold=tolerance, kind="statistical")
        self._policy.note(
            f"step {self._step}: the model does not repeat its bits: two computations of one "
            f"gradient lie {noise:.2g} apart. Replays are held to a tolerance of {tolerance:g}, "
            "and miss what is smaller"
        )

    def _finish(self, results: list[StateReadings], further: Iterable[Verdict] = ()) -> None:
        self._state_readings = StateReadings
        if self._record is not None:
            moved = list(self.measurer.movement.weights)
            verdicts = self._verdicts.after_update(
                self._record.step, self._rules, self.checks, results, moved
            )
            self._enter(itertools.chain(verdicts, further))
            self._hand_on()

    def _enter(self, verdicts: Iterable[Verdict]) -> None:
        record = self._record
        assert record is not None
        for check, score, finding in verdicts:
            record.scores[check] = max(score, record.scores.get(check, score))
            earlier = [alarm.cleared for alarm in record.alarms if alarm.check == check]
            # A check has one alarm in a step, but a cleared one must not hide one that is not.
            if finding is None or (earlier and (finding.cleared or not all(earlier))):
                continue
            if blames_most_nodes(self._scorer, finding.ranks, self._peers.size):
                replays = needs_of(of_checks(self._rules, [check])) & REPLAYED
                reason = _MOST_OUTVOTED if replays else _MOST_NODES
                finding = finding._replace(ranks=[], reason=reason)
            nodes = self._scorer.nodes_of(finding.ranks)
            record.alarms.append(Alarm(record.step, check, nodes=nodes, **finding._asdict()))
            if self._policy.stops and not finding.cleared:
                self._hand_on()
                return

    def _hand_on(self) -> None:
        record, self._record = self._record, None
        if record is not None:
            self._policy.on_record(record, self._own)
