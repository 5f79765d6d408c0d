"""Runs the checks that the job's last step has missed, when the job turns out to have ended.

No later step can find what went wrong in that step, and its weights are the ones that get used.
"""

import hashlib
from collections.abc import Callable, Iterator

from ringfault.torch import _compat
from ringfault.torch.checks.audits import Audits
from ringfault.torch.checks.findings import Verdict
from ringfault.torch.checks.measurer import Measurer
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.queries import Queries
from ringfault.torch.checks.replay import Replayer
from ringfault.torch.checks.reports import Report
from ringfault.torch.checks.rules import COMPARED, SEALS, Rule, Stage, needs_of
from ringfault.torch.checks.training import Training
from ringfault.torch.checks.verdicts import Verdicts
from ringfault.torch.records import CheckInfo

# These can still be measured when the job has ended.
_OF_THE_STATE = frozenset(("weights_fingerprint", "moment_bounds"))


class LastStep:
    """It is made at the end of every step."""

    def __init__(
        self, step: int, due: list[Rule], report: Report, training: Training, peers: Peers
    ) -> None:
        self.step, self._due, self._report = step, due, report
        self._training, self._peers = training, peers
        self._stamps = self._stamp()

    def verdicts(
        self,
        rules: list[Rule],
        checks: dict[str, CheckInfo],
        measurer: Measurer,
        verdicts: Verdicts,
        note: Callable[[str], None],
    ) -> Iterator[Verdict]:
        """Collective."""
        missed = [rule for rule in rules if rule not in self._due]
        unchecked = dict.fromkeys(rule.check for rule in missed)
        if not self._script_has_replaced_weights(verdicts.queries()):
            yield from filter(None, self._judge_state(rules, checks, measurer, verdicts))
            done = {r.check for r in missed if r.needs <= _OF_THE_STATE or r.finds_nonfinite}
            again, audits = [rule for rule in missed if rule.needs & COMPARED], verdicts.audits
            if again and audits and self._can_replay(audits):
                yield from self._judge_work_again(again, checks, audits.replayer, verdicts)
                done |= {rule.check for rule in again}
            unchecked = {check: None for check in unchecked if check not in done}
        if unchecked:
            note(
                f"warning: the last step, {self.step}, was not checked by {', '.join(unchecked)}. "
                "A guard that is given `last_step` runs every check in that step"
            )

    def _can_replay(self, audits: Audits) -> bool:
        """The self-test must have run, and every rank must still have its micro-batches."""
        is_tested = audits.tolerance is not None
        return is_tested and all(self._peers.gather(bool(audits.replayer.passes)))

    def _judge_state(
        self,
        rules: list[Rule],
        checks: dict[str, CheckInfo],
        measurer: Measurer,
        verdicts: Verdicts,
    ) -> Iterator[Verdict | None]:
        for rule in rules:
            if rule.finds_nonfinite and rule.stage is Stage.REDUCED_GRADIENT:
                yield verdicts.nonfinite_weights(rule, self._peers.gather(measurer.weight_totals()))
            if rule.needs & SEALS:
                yield verdicts.seals(rule, self._peers.gather(measurer.open_seals()))
        # The weights are compared again in any case, since they may have changed since the update.
        wanted = (needs_of(rules) - (needs_of(self._due) - {"weights_fingerprint"})) & _OF_THE_STATE
        readings = self._peers.gather(measurer.measure_state(wanted)())
        yield from verdicts.after_update(self.step, rules, checks, readings, [])

    def _judge_work_again(
        self,
        rules: list[Rule],
        checks: dict[str, CheckInfo],
        replayer: Replayer,
        verdicts: Verdicts,
    ) -> Iterator[Verdict]:
        """The old weights are gone, so owners too compute the micro-batches with the new ones."""
        own = replayer.stats.totals(replayer.start(0, range(self._peers.size), sketched=True))
        mine = self._report._replace(own=own, reduced=None, repeat=None, distance=None)
        reports = self._peers.gather_large(mine)
        yield from verdicts.before_update(self.step, rules, checks, reports, False, lambda: True)

    def _script_has_replaced_weights(self, job: Queries) -> bool:
        """As when it has moved the model to the host, or rank 0 has loaded averaged weights."""
        pairs = list(zip(self._stamps, self._stamp(), strict=True))
        moved = any(old[1:] != new[1:] for old, new in pairs)
        if not self._training.sharded:
            present = set(map(id, self._training.module.parameters()))
            moved |= not present.issuperset(map(id, self._training.weights.values()))
        written = hashlib.sha256(bytes(old != new for old, new in pairs)).digest()
        answers = set(self._peers.gather((moved, written)))
        if moved or len(answers) > 1:
            return True
        if self._training.sharded:
            return False
        # PyTorch does not count a write through .data, which is how scripts usually load averaged
        # weights or merge adapters before rank 0 saves. A flip in memory changes only one tensor.
        fingerprints = job.weights()
        is_outvoted = 2 * fingerprints.count(fingerprints[0]) <= len(fingerprints)
        return is_outvoted and len(job.differing_weights()) > 1

    def _stamp(self) -> list[tuple[object, ...]]:
        weights = self._training.weights.values()
        return [(_compat.version_of(w), w.device, w.dtype, w.requires_grad) for w in weights]
