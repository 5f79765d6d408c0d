"""Runs the checks that the job's last step has missed, when the job turns out to have ended.

No later step can find what went wrong in that step, and its weights are the ones that get used.
"""

import hashlib
from collections.abc import Callable, Collection, Iterator

from ringfault.torch.checks.findings import Verdict
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.probe import Probe
from ringfault.torch.checks.replay import Replayer
from ringfault.torch.checks.training import Training
from ringfault.torch.checks.verdicts import SPIKES, Court, Report
from ringfault.torch.records import CheckInfo

# They need a measurement from before the update, which a check that is not due does not take.
_ONLY_WHEN_DUE = ("seal", "reduce", "update")


class LastStep:
    """It is made at the end of every step."""

    def __init__(
        self, step: int, due: Collection[str], report: Report, training: Training, peers: Peers
    ) -> None:
        self.step, self._due, self._report = step, due, report
        self._training, self._peers = training, peers
        self._stamps = self._stamp()

    def verdicts(
        self, checks: dict[str, CheckInfo], probe: Probe, court: Court, note: Callable[[str], None]
    ) -> Iterator[Verdict]:
        """Collective."""
        missed = {name: check for name, check in checks.items() if name not in self._due}
        unchecked = list(missed)
        if not self._script_has_replaced_weights(court):
            yield from self._judge_state(checks, missed, probe, court)
            unchecked = [name for name in missed if name in _ONLY_WHEN_DUE]
            if again := {name: missed[name] for name in ("replay", *SPIKES) if name in missed}:
                audits = court.audits
                tested = audits is not None and audits.tolerance is not None
                if audits and tested and all(self._peers.gather(bool(audits.replayer.passes))):
                    yield from self._judge_work_again(again, audits.replayer, court)
                else:
                    unchecked += again
        if unchecked:
            note(
                f"warning: the last step, {self.step}, was not checked by {', '.join(unchecked)}. "
                "A guard that is given `last_step` runs every check in that step"
            )

    def _judge_state(
        self, checks: dict[str, CheckInfo], missed: Collection[str], probe: Probe, court: Court
    ) -> Iterator[Verdict]:
        if "nonfinite" in checks:
            yield court.nonfinite_weights(self._peers.gather(probe.weight_totals()))
        if "seal" in checks:
            yield court.seals(self._peers.gather(probe.open_seals()))
        wanted = {"fingerprint"} & checks.keys() | {"moments"} & set(missed)
        results = self._peers.gather(probe.measure_state(wanted)())
        yield from court.after_update(self.step, checks, results, [])

    def _judge_work_again(
        self, checks: dict[str, CheckInfo], replayer: Replayer, court: Court
    ) -> Iterator[Verdict]:
        """The old weights are gone, so owners too compute the micro-batches with the new ones."""
        own = replayer.stats.totals(replayer.start(0, range(self._peers.size), sketched=True))
        reports = self._peers.gather(self._report._replace(own=own, reduced=None, repeat=None))
        yield from court.before_update(self.step, checks, reports, False, lambda: True)

    def _script_has_replaced_weights(self, court: Court) -> bool:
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
        fingerprints = court.weights()
        is_outvoted = 2 * fingerprints.count(fingerprints[0]) <= len(fingerprints)
        return is_outvoted and len(court.differing_weights()) > 1

    def _stamp(self) -> list[tuple[object, ...]]:
        weights = self._training.weights.values()
        return [(w._version, w.device, w.dtype, w.requires_grad) for w in weights]
