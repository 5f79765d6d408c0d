"""Runs the checks that the job's last step has missed, when the job turns out to have ended.

No later step can find what went wrong in that step, and its weights are the ones that get used.
"""

import operator
from collections.abc import Callable, Iterator

from ringfault.torch import _compat
from ringfault.torch.checks.audits import Audits
from ringfault.torch.checks.findings import Verdict
from ringfault.torch.checks.measurer import Measurer
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.reports import Report
from ringfault.torch.checks.rules import COMPARED, SEALS, Rule, Stage, needs_of
from ringfault.torch.checks.schedule import Schedule
from ringfault.torch.checks.verdicts import Step, Verdicts

# These can still be measured when the job has ended.
_OF_THE_STATE = frozenset(("weights_fingerprint", "moment_bounds"))


class LastStep:
    """It is made at the end of every step."""

    def __init__(
        self, step: Step, measurer: Measurer, peers: Peers, schedule: Schedule, verdicts: Verdicts
    ) -> None:
        self.step, self._measurer, self._training = step, measurer, measurer.training
        self._peers, self._schedule, self._verdicts = peers, schedule, verdicts
        self._stamps = self._stamp()

    def verdicts(self, report: Report, note: Callable[[str], None]) -> Iterator[Verdict]:
        """Collective. `report` is this rank's, of that step."""
        missed = [rule for rule in self._schedule.rules if rule not in self.step.rules]
        # The weights would show a wrong reduction on one rank, and its own step is the only witness
        # of any other. A user who has not asked for that check need not hear of it.
        asked = [rule for rule in missed if self._schedule.is_chosen or not rule.needs_the_mean]
        unchecked = dict.fromkeys(rule.check for rule in asked)
        report = report._replace(own=None, reduced=None, repeat=None, changed_gradients={})
        if not self._script_has_replaced_weights():
            yield from filter(None, self._judge_state(report))
            done = {r.check for r in missed if r.needs <= _OF_THE_STATE or r.finds_nonfinite}
            again, audits = (
                [rule for rule in missed if rule.needs & COMPARED],
                self._verdicts.audits,
            )
            if again and audits and self._can_replay(audits):
                # The old weights are gone, so owners too compute the micro-batches with the new.
                yield from self._judge(again, report._replace(own=audits.replayer.compute(0)))
                done |= {rule.check for rule in again}
            unchecked = {check: None for check in unchecked if check not in done}
        if unchecked:
            note(
                f"warning: the last step, {self.step.number}, was not checked by "
                f"{', '.join(unchecked)}. A guard that is given `last_step` runs every check in "
                "that step"
            )

    def _can_replay(self, audits: Audits) -> bool:
        """The self-test must have run, and every rank must still have its micro-batches."""
        return audits.tolerance is not None and not self._peers.any(not audits.replayer.passes)

    def _judge(self, rules: list[Rule], report: Report) -> Iterator[Verdict]:
        step = Step(self.step.number, rules, waits=True)
        digest = self._verdicts.exchange.digest(step.number, rules, self._schedule.checks, report)
        return self._verdicts.before_update(step, digest, report, lambda: True)

    def _judge_state(self, report: Report) -> Iterator[Verdict | None]:
        rules, checks, exchange = (
            self._schedule.rules,
            self._schedule.checks,
            self._verdicts.exchange,
        )
        step = Step(self.step.number, rules)
        for rule in rules:
            if rule.finds_nonfinite and rule.stage is Stage.REDUCED_GRADIENT:
                weights = report._replace(reduced=self._measurer.weight_totals())
                digest = exchange.digest(step.number, [rule], checks, weights)
                yield self._verdicts.nonfinite_weights(rule, step, digest)
            if rule.needs & SEALS:
                yield from self._judge(
                    [rule], report._replace(broken_seals=self._measurer.open_seals())
                )
        # The weights are compared again in any case, since they may have changed since the update.
        measured = needs_of(self.step.rules) - {"weights_fingerprint"}
        state = self._measurer.measure_state((needs_of(rules) - measured) & _OF_THE_STATE)()
        yield from self._verdicts.after_update(
            step, exchange.digest(step.number, rules, checks, None, state), state
        )

    def _script_has_replaced_weights(self) -> bool:
        """As when it has moved the model to the host, or rank 0 has loaded averaged weights."""
        pairs = list(zip(self._stamps, self._stamp(), strict=True))
        moved = any(old[1:] != new[1:] for old, new in pairs)
        if not self._training.sharded:
            present = set(map(id, self._training.module.parameters()))
            moved |= not present.issuperset(map(id, self._training.weights.values()))
        written = tuple(place for place, (old, new) in enumerate(pairs) if old != new)
        answers = self._peers.all_reduce({(moved, written)}, operator.or_)
        if any(each for each, _ in answers) or len(answers) > 1:
            return True
        # PyTorch does not count a write through .data, which is how scripts usually load averaged
        # weights or merge adapters before rank 0 saves. A flip in memory changes only one tensor.
        copies = self._measurer.copies
        if self._training.sharded or copies is None:
            return False
        fingerprints = copies.measure()()
        if self._peers.all_reduce(copies.balance(fingerprints), operator.add) % 2**64 == 0:
            return False
        mismatch = copies.mismatch(fingerprints, self._peers)
        if mismatch is None or 0 not in mismatch.fingerprints:
            return False
        values = list(mismatch.fingerprints.values())
        return 2 * values.count(values[0]) <= len(values) and len(mismatch.tensors) > 1

    def _stamp(self) -> list[tuple[object, ...]]:
        weights = self._training.weights.values()
        return [(_compat.version_of(w), w.device, w.dtype, w.requires_grad) for w in weights]
