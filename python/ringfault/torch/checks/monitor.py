"""Runs the checks that are due, and hands on each step's record when it is whole.

The ranks meet once a step, just before the update, while a suspect micro-batch can still be
replayed. What is measured after the update comes along to the next meeting.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from ringfault._native import InputError
from ringfault._native import guard as native
from ringfault.torch.checks import self_test
from ringfault.torch.checks.after_update import Aftermath
from ringfault.torch.checks.gradients import Attempt
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.probe import Probe
from ringfault.torch.checks.readout import Reading, Totals
from ringfault.torch.checks.training import Training
from ringfault.torch.checks.verdicts import SPIKES, Court, Report, Verdict, Witnesses, overflows
from ringfault.torch.records import Alarm, CheckInfo, StepRecord

# The checks that may ask for a replay.
REPLAYING = frozenset(("nonfinite", "replay", *SPIKES))
_MOST_OUTVOTED = (
    "most ranks are outvoted, as when the loss depends on something that has changed since the "
    "forward pass"
)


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
        judge: native.Judge,
        policy: Policy,
    ) -> None:
        self._training, self._peers, self._judge, self._policy = training, peers, judge, policy
        self.probe = Probe(settings, training, peers, judge, policy.attempt)
        self._court = Court(judge, training, peers, self.probe.readout)
        self._court.reduced_norm = settings.reduced_norm
        self.checks = {row[0]: CheckInfo(*row) for row in settings.checks}
        self.drop_unsupported()
        self._step, self._scaled, self._overflowed = 0, False, False
        self._due: dict[str, CheckInfo] = {}
        self._record: StepRecord | None = None
        self._own: list[int] = []
        # Until the self-test: the weights' fingerprints as the step began.
        self._weights_before: Reading | None = None
        self._aftermath: Callable[[], Aftermath] = Aftermath

    def drop_unsupported(self) -> None:
        for check in [*self.checks, *["norm.reduced"] * self._court.reduced_norm]:
            if (obstacle := self._training.why_not(check)) is None:
                continue
            if not self._policy.lenient:
                raise InputError(f"checks.{check} does not work with {obstacle}")
            self._policy.note(
                f"warning: leaves out checks.{check}, which does not work with {obstacle}"
            )
            self.checks.pop(check, None)
            self._court.reduced_norm &= check != "norm.reduced"

    def begin(self, step: int, scale: torch.Tensor | None) -> None:
        self._training.refuse_join()
        if self._step == 0:
            # A communication hook may have come since.
            self.drop_unsupported()
        self._step, self._scaled = step, scale is not None
        self._due = {name: each for name, each in self.checks.items() if step % each.every == 0}
        tolerant = "replay" in self._due and self._due["replay"].threshold > 0
        sketching = any(check in self._due for check in ("reduce", *SPIKES))
        testing = self.needs_self_test()
        self._weights_before = self._weights() if testing and self._peers.size > 1 else None
        replays = testing or not REPLAYING.isdisjoint(self._due)
        self.probe.begin(self._due, scale, replays, tolerant or sketching or testing)

    def judge(self) -> None:
        """Collective."""
        if self._weights_before is not None:
            written = self._weights_before.data() != self._weights().data()
            # On only some ranks it is a fault.
            if all(self._peers.gather(written)):
                self._give_up_replays("weights that change before the update, as with max_norm")
        gathered = self._peers.gather((self.probe.report(), self._aftermath()))
        reports = [report for report, _ in gathered]
        self._finish([aftermath for _, aftermath in gathered])
        own = [report.own for report in reports if report.own is not None]
        self._overflowed = self._scaled and overflows([*own, *(each.reduced for each in reports)])
        if self.needs_self_test() and not overflows(own):
            self._test_self(own)
        self._own = [each.fingerprint for each in own] if self._court.tolerance == 0 else []
        self._record = StepRecord(self._step, sum(each.loss for each in reports) / len(reports))
        witnesses = self._witnesses(own, reports)
        self._enter(
            self._court.before_update(self._step, self._due, reports, witnesses, self._overflowed)
        )

    def end(self, updated: bool) -> None:
        self._aftermath = self.probe.after_update(updated and not self._overflowed)
        if "seal" in self.checks and (self._step + 1) % self.checks["seal"].every == 0:
            self.probe.seal_state()

    def flush(self) -> None:
        """Collective, between two steps."""
        self._finish(self._peers.gather(self._aftermath()))

    def memory(self) -> Any:
        return self._judge.memory(), self._court.tolerance, dict(self.checks)

    def restore(self, memory: Any) -> None:
        histories, self._court.tolerance, checks = memory
        self._judge.restore(histories)
        self.checks = dict(checks)
        self._record, self._aftermath = None, Aftermath
        self.probe.forget()
        self.probe.seals.clear()

    def needs_self_test(self) -> bool:
        """It runs in the first step whose gradients are finite."""
        wanted = self.probe.replayer is not None and not REPLAYING.isdisjoint(self.checks)
        return wanted and self._court.tolerance is None

    def _weights(self) -> Reading:
        return self.probe.readout.fingerprints(list(self._training.weights.values()))

    def _give_up_replays(self, obstacle: str) -> None:
        self._training.found_obstacle, self.probe.replayer = obstacle, None
        self.drop_unsupported()
        self._due.pop("replay", None)

    def _test_self(self, own: list[Totals]) -> None:
        replayer = self.probe.replayer
        assert replayer is not None
        # All ranks repeat at once here, so a collective finds its partners. Later it may not.
        first = replayer.ask(0, range(len(own)), sketched=True)
        if any(self._peers.gather(replayer.communicates)):
            self._give_up_replays("a collective in the function of guard.loss")
            return
        noise = self_test.measure_noise(own, first, replayer)
        self._court.tolerance = tolerance = 0.0 if noise is None else self_test.tolerance_for(noise)
        if noise is None:
            return
        if (replay := self.checks.get("replay")) is not None:
            tolerance = max(tolerance, replay.threshold)
            replay = dataclasses.replace(replay, threshold=tolerance, kind="statistical")
            self.checks["replay"] = replay
            if "replay" in self._due:
                self._due["replay"] = replay
        self._policy.note(
            f"the model does not repeat its bits: two computations of one gradient lie {noise:.2g} "
            f"apart. Replays are held to a tolerance of {tolerance:g}, and miss what is smaller"
        )

    def _witnesses(self, own: list[Totals], reports: list[Report]) -> Witnesses | None:
        replayer = self.probe.replayer
        if replayer is None:
            return None
        repeats = [report.repeat for report in reports if report.repeat is not None]

        def ask(distance: int, owners: list[int]) -> list[Totals]:
            if distance == 1 and repeats:
                return replayer.by_owner(repeats, distance)
            return replayer.ask(distance, owners, self.probe.sketched)

        return Witnesses(lambda: own, ask, self._court.weights)

    def _finish(self, results: list[Aftermath]) -> None:
        self._aftermath = Aftermath
        if self._record is not None:
            moved = list(self.probe.movement.weights)
            self._enter(self._court.after_update(self._record.step, self.checks, results, moved))
            self._hand_on()

    def _enter(self, verdicts: Iterator[Verdict]) -> None:
        record = self._record
        assert record is not None
        for check, score, finding in verdicts:
            record.scores[check] = max(score, record.scores.get(check, score))
            if finding is None or any(alarm.check == check for alarm in record.alarms):
                continue
            if check in REPLAYING and 2 * len(finding.ranks) > max(self._peers.size, 2):
                finding = finding._replace(ranks=[], reason=_MOST_OUTVOTED)
            nodes = self._judge.nodes_of(finding.ranks)
            record.alarms.append(Alarm(record.step, check, nodes=nodes, **finding._asdict()))
            if self._policy.stops and not finding.cleared:
                self._hand_on()
                return

    def _hand_on(self) -> None:
        record, self._record = self._record, None
        if record is not None:
            self._policy.on_record(record, self._own)
