"""Turns what ranks have found in their own passes into verdicts.

The catalog blames a rank that has erred. This first rules out a script that does not do what the
check assumes: one whose forward pass does not repeat, or whose hooks change gradients.
"""

import math
from collections.abc import Callable, Iterator

from ringfault.torch.checks.digest import Digest
from ringfault.torch.checks.findings import Verdict
from ringfault.torch.checks.measurer import Measurer
from ringfault.torch.checks.own_pass.labels import Role, Worst
from ringfault.torch.checks.rules import ATTENTION, PRODUCTS, RECOMPUTED_BLOCKS, Rule

# The catalog's verdict on these ranks, of which this operation is the worst.
Judge = Callable[[list[int], Worst], Verdict]

_OBSTACLES = {
    RECOMPUTED_BLOCKS: "a forward pass that does not repeat its bits",
    ATTENTION: "saved tensors that are not those of the forward pass",
}


class OwnPassVerdicts:
    def __init__(
        self,
        measurer: Measurer,
        ranks: int,
        leave_out: Callable[[str, str], None],
        note: Callable[[str], None],
    ) -> None:
        self._measurer, self._ranks, self._leave_out, self._note = measurer, ranks, leave_out, note
        # The measurements that have found nothing on all ranks in some step.
        self.trusted: set[str] = set()
        # By the name of a gradient, the rank on which the script's hooks have changed it.
        self._changed_on: dict[str, int] = {}

    def of(self, rule: Rule, threshold: float, digest: Digest, judge: Judge) -> Iterator[Verdict]:
        (measurement,), score = rule.needs, digest.score(rule)
        found = {rank: note.in_pass.worst.get(measurement) for rank, note in digest.notes.items()}
        erred = {
            rank: worst
            for rank, worst in sorted(found.items())
            if worst and worst.score > threshold
        }
        if erred:
            yield from self._of_errors(rule, erred, digest, judge)
        elif score is not None:
            yield Verdict(rule.check, score)
        if measurement == PRODUCTS:
            yield from self._of_gradients(digest, judge)
        if score is not None and not erred:
            self.trusted.add(measurement)

    def _of_errors(
        self, rule: Rule, erred: dict[int, Worst], digest: Digest, judge: Judge
    ) -> Iterator[Verdict]:
        (measurement,), ranks = rule.needs, list(erred)
        if measurement == RECOMPUTED_BLOCKS:
            ranks = self._first_to_differ(erred, digest)
            is_common = len(ranks) > 1 or self._ranks == 1
        else:
            is_common = len(ranks) > max(1, self._ranks / 2)
        if is_common and measurement in _OBSTACLES and measurement not in self.trusted:
            self._leave_out(rule.check, _OBSTACLES[measurement])
            return
        verdict = judge(ranks, max(erred[rank] for rank in ranks))
        if measurement == RECOMPUTED_BLOCKS and len(ranks) > 1:
            verdict = verdict.amended(
                [], "the passes differ on several ranks, and on none of them first"
            )
        yield verdict

    def _first_to_differ(self, erred: dict[int, Worst], digest: Digest) -> list[int]:
        """One rank, if the others can have got their difference from it within one block."""
        first = min(worst.order for worst in erred.values())
        places = {(digest.notes[rank].stage, worst.order[0]) for rank, worst in erred.items()}
        if len(places) > 1 or len(erred) > self._measurer.training.tensor_parallel:
            return list(erred)
        return [rank for rank, worst in erred.items() if worst.order == first]

    def _of_gradients(self, digest: Digest, judge: Judge) -> Iterator[Verdict]:
        changed = {
            rank: note.changed_gradients
            for rank, note in digest.notes.items()
            if note.changed_gradients
        }
        if not changed:
            return
        rank, names = min(changed), sorted({name for each in changed.values() for name in each})
        by_device = [name for name, by_script in changed[rank].items() if not by_script]
        is_usual = self._ranks == 1 and not (by_device and PRODUCTS in self.trusted)
        moves = any(
            self._changed_on.setdefault(name, rank) != rank for name in names if not by_device
        )
        if len(changed) > 1 or is_usual or moves:
            self._measurer.gradients.seals.leave_out(names)
            self._note(
                f"the script's hooks change the gradient of {names[0]}"
                + (f" and of {len(names) - 1} more tensors" if names[1:] else "")
                + ", so a fault between autograd and the reduction is not seen there"
            )
            return
        name = (by_device or names)[0]
        verdict = judge([rank], Worst(math.inf, name, Role.WEIGHT_GRADIENT))
        assert verdict.finding is not None
        evidence = (
            f"the gradient of {name} on rank {rank} has changed between autograd and the reduction"
        )
        finding = verdict.finding._replace(
            evidence=evidence, reason="nothing in the script has written it"
        )
        if not by_device:
            finding = finding._replace(
                ranks=[],
                reason="one of the script's hooks has written it",
                cleared=True,
                seen_on=[rank],
            )
        yield Verdict(verdict.check, verdict.score if by_device else 0, finding)
