"""What the ranks tell each other of a step, in one all-reduce.

In a healthy step that is each check's highest score and a few sums, whatever the job's size. Only
a rank that suspects something adds its measurements.
"""

import dataclasses
import math
import operator
from typing import NamedTuple

import numpy as np

from ringfault._native import InputError
from ringfault._native import guard as native
from ringfault.torch.checks import rows
from ringfault.torch.checks.after_update import StateReadings
from ringfault.torch.checks.comparisons import Comparisons, Suspicion
from ringfault.torch.checks.measurer import Measurer
from ringfault.torch.checks.own_pass.own_pass import PassReport
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.reports import Report, overflows, score_of_state
from ringfault.torch.checks.rules import ACROSS_RANKS, Rule, Stage, needs_of
from ringfault.torch.gradient_log import GROUPS
from ringfault.torch.records import CheckInfo

# No finite element of a gradient that has overflowed in fp16 is likely to be this small.
_FAR_FROM_OVERFLOW = 256
_NONE = Suspicion(-1, range(0), b"", [], None)


class Note(NamedTuple):
    """What a rank with a suspicion says besides its row."""

    # Equal on the ranks that compute the same part of the model.
    stage: int
    in_pass: PassReport
    changed_gradients: dict[str, bool]
    # Whether its own gradient is not finite in less than a row of one tensor, and nowhere else.
    is_isolated: bool


@dataclasses.dataclass
class Digest:
    steps: set[int]
    # By check and stage, of those that a rank can score alone.
    scores: dict[tuple[str, int], float] = dataclasses.field(default_factory=dict)
    # The losses, the ranks that have one, the arithmetic that was checked, and all arithmetic.
    sums: tuple[float, ...] = (0, 0, 0, 0)
    # For each group of ranks, the sum of their own gradients' fingerprints.
    gradients: bytes = bytes(8 * GROUPS)
    # Of Copies.balance().
    balance: int = 0
    flags: set[str] = dataclasses.field(default_factory=set)
    # The tensors whose gradient is not finite on some rank: whether reduced, position and name.
    nonfinite: set[tuple[bool, int, str]] = dataclasses.field(default_factory=set)
    rows: bytes = b""
    notes: dict[int, Note] = dataclasses.field(default_factory=dict)
    # By check, the worst that a comparison among neighbours has found.
    suspicions: dict[str, Suspicion] = dataclasses.field(default_factory=dict)
    # The largest norms of the ranks' own gradients and of their reduced ones.
    norms: tuple[float, ...] = (0, 0)

    def __add__(self, other: "Digest") -> "Digest":
        scores = {
            key: max(score, self.scores.get(key, score)) for key, score in other.scores.items()
        }
        gradients = np.frombuffer(self.gradients, np.uint64) + np.frombuffer(
            other.gradients, np.uint64
        )
        return Digest(
            self.steps | other.steps,
            self.scores | scores,
            tuple(map(operator.add, self.sums, other.sums)),
            gradients.tobytes(),
            (self.balance + other.balance) % 2**64,
            self.flags | other.flags,
            self.nonfinite | other.nonfinite,
            self.rows + other.rows,
            self.notes | other.notes,
            self.suspicions
            | {
                k: s
                for k, s in other.suspicions.items()
                if s.score > self.suspicions.get(k, _NONE).score
            },
            tuple(map(max, self.norms, other.norms)),
        )

    @property
    def loss(self) -> float:
        return self.sums[0] / self.sums[1] if self.sums[1] else math.nan

    def score(self, rule: Rule) -> float | None:
        return self.scores.get((rule.check, int(rule.stage)))

    def gradients_by_group(self, ranks: int) -> list[int]:
        return list(np.frombuffer(self.gradients, np.uint64)[:ranks].tolist())

    def nonfinite_tensors(self, reduced: bool) -> list[str]:
        return list(
            dict.fromkeys(name for kind, _, name in sorted(self.nonfinite) if kind == reduced)
        )

    def ranks_with_nonfinite(self) -> list[int]:
        """In their own gradient."""
        return rows.ranks_with_nonfinite(self.rows)

    def measurements(self, ranks: int) -> native.Measurements:
        return rows.measurements(self.rows, range(ranks))


class Exchange:
    """Its methods are collective. They may run on the peers' thread, and launch nothing."""

    def __init__(self, scorer: native.Scorer, measurer: Measurer, peers: Peers) -> None:
        self.comparisons = Comparisons(scorer, measurer, peers)
        self._measurer, self._training, self._peers = measurer, measurer.training, peers
        self._names = list(self._training.trained)
        shapes = map(self._training.pass_shape, self._training.trained.values())
        self._row_lengths = [min(shape[-2:], default=0) for shape in shapes]
        self._stage = native.join_fingerprints(" ".join(self._names).encode())

    def with_reduce_error(self, mine: Report, rules: list[Rule]) -> Report:
        """A sketch grows with the model, so the ranks add theirs up and each scores its own copy."""
        if "reduced_sketch" not in needs_of(rules):
            return mine
        assert mine.own is not None
        total, ranks = self._peers.add_up(native.total_of(mine.own.sketch)), self._peers.size
        if mine.reduced is None:
            return mine
        # Each further pass is one addition, and may be one more all-reduce.
        further = (mine.passes - 1) * (ranks + 2)
        rounding = self._training.roundoff, further, self._training.smallest_normal
        stats = self._measurer.gradients.stats.native
        return mine._replace(
            reduce_error=stats.reduce_error(total, mine.reduced.sketch, ranks, *rounding)
        )

    def digest(
        self,
        step: int,
        rules: list[Rule],
        checks: dict[str, CheckInfo],
        report: Report | None,
        state: StateReadings = StateReadings(),  # noqa: B008
        is_scaled: bool = False,
    ) -> Digest:
        """`report` is None where the step's gradients have been judged already."""
        mine, suspects = Digest({step}), False
        for rule in rules:
            limit, score = checks[rule.check].threshold, None
            if rule.stage is Stage.UPDATED_WEIGHTS:
                score = score_of_state(state, rule)
            elif report is not None and not rule.needs & ACROSS_RANKS:
                score = report.score(rule, limit)
            if score is not None:
                mine.scores[rule.check, int(rule.stage)] = float(score)
                suspects |= score > limit
        if report is not None:
            suspects |= self._add_report(mine, report)
        self._add_state(mine, state)
        for rule, found in self.comparisons.scores(step, rules, is_scaled, report, state).items():
            mine.scores[rule.check, int(rule.stage)] = (
                found.score if isinstance(found, Suspicion) else found
            )
            mine.suspicions |= {rule.check: found} if isinstance(found, Suspicion) else {}
        if suspects:
            mine.rows = rows.row_of(self._peers.rank, report, state)
        if suspects and report is not None:
            mine.notes = {self._peers.rank: self._note_of(report)}
        digest = self._peers.all_reduce(mine, operator.add)
        if len(digest.steps) > 1:
            raise InputError(
                f"the ranks are in different steps, {min(digest.steps)} and {max(digest.steps)}"
            )
        return digest

    def with_all_rows(self, digest: Digest, report: Report) -> Digest:
        everyone = self._peers.all_reduce(rows.row_of(self._peers.rank, report), operator.add)
        return dataclasses.replace(digest, rows=everyone)

    def _add_report(self, mine: Digest, report: Report) -> bool:
        """Returns whether it shows something that no score does."""
        mine.sums = (
            report.loss or 0.0,
            report.loss is not None,
            report.in_pass.checked,
            report.in_pass.total,
        )
        if report.own is not None:
            groups = np.zeros(GROUPS, np.uint64)
            groups[self._peers.rank % GROUPS] = report.own.fingerprint
            mine.gradients = groups.tobytes()
            mine.flags.add("has_own")
        norms = (
            each.norm / report.loss_scale if each else 0 for each in (report.own, report.reduced)
        )
        mine.norms = tuple(norm if math.isfinite(norm) else math.inf for norm in norms)
        if report.reduced is not None:
            mine.flags.add("has_reduced")
        if report.is_disturbed or any(report.changed_gradients.values()):
            mine.flags.add("disturbed")
        for is_reduced, totals in ((False, report.own), (True, report.reduced)):
            places = totals.nonfinite if totals else ()
            mine.nonfinite |= {(is_reduced, place, self._names[place]) for place in places}
        return bool(report.changed_gradients) or overflows([report.own, report.reduced])

    def _add_state(self, mine: Digest, state: StateReadings) -> None:
        copies = self._measurer.copies
        if state.weights is not None and copies is not None:
            mine.balance = copies.balance(state.weights)
            mine.flags |= {"can_learn_copies"} if copies.can_learn_from(state.weights) else set()

    def _note_of(self, report: Report) -> Note:
        own, is_isolated = report.own, False
        if own is not None and len(own.nonfinite) == 1:
            is_few = own.nans + own.infinities < self._row_lengths[own.nonfinite[0]]
            is_isolated = is_few and own.largest < (_FAR_FROM_OVERFLOW if own.infinities else 1e30)
        return Note(self._stage, report.in_pass, report.changed_gradients, is_isolated)
