"""Scores the checks that hold a rank's value against other ranks', such as `norm` and `update`.

A rank is compared with the 32 to 63 ranks around it, so the cost does not grow with the job. Those
ranks keep the check's history. If they find something, all ranks judge their numbers once more,
since a replay or a vote takes the whole job.
"""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from ringfault._native import guard as native
from ringfault.torch.checks import rows
from ringfault.torch.checks.after_update import StateReadings
from ringfault.torch.checks.findings import Verdict
from ringfault.torch.checks.measurer import Measurer
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.reports import Report
from ringfault.torch.checks.rules import ACROSS_RANKS, Rule, Stage

NEIGHBOURS = 32


class Suspicion(NamedTuple):
    """What some neighbours have measured, and what the check remembered before."""

    score: float
    ranks: range
    rows: bytes
    distances: list[list[float]]
    memory: object


class _NoQueries:
    """For a first look, in which a check may ask the ranks nothing."""

    recomputer = None

    def __init__(self, ranks: int) -> None:
        self._ranks = ranks

    def state_fingerprints(self) -> list[int]:
        return [0] * self._ranks


class Comparisons:
    def __init__(self, scorer: native.Scorer, measurer: Measurer, peers: Peers) -> None:
        self._scorer, self._measurer, self._peers = scorer, measurer, peers
        last = max(0, peers.size // NEIGHBOURS - 1) * NEIGHBOURS
        first = min(peers.rank // NEIGHBOURS * NEIGHBOURS, last)
        self._neighbours = range(first, peers.size if first == last else first + NEIGHBOURS)

    def scores(
        self,
        step: int,
        rules: list[Rule],
        is_scaled: bool,
        report: Report | None,
        state: StateReadings,
    ) -> dict[Rule, float | Suspicion]:
        """Collective among the neighbours. It has those of the rules that can judge yet."""
        due = [
            rule
            for rule in rules
            if rule.needs & ACROSS_RANKS
            and (report is not None or rule.stage is Stage.UPDATED_WEIGHTS)
        ]
        if not due:
            return {}
        mine = [(self._peers.rank, rows.row_of(self._peers.rank, report), state.distances)]
        everyone = sorted(self._peers.all_reduce(mine, operator.add, self._neighbours))
        table = b"".join(row for _, row, _ in everyone)
        if is_scaled and any(rows.ranks_with_nonfinite(table, each) for each in ("own", "reduced")):
            return {}
        distances = [each for _, _, each in everyone if each]
        found = (
            (rule, self._score(rule, step, Suspicion(0, self._neighbours, table, distances, None)))
            for rule in due
        )
        return {rule: score for rule, score in found if score is not None}

    def judge_again(
        self,
        rule: Rule,
        suspicion: Suspicion,
        judge: Callable[[native.Measurements], Verdict | None],
    ) -> Verdict | None:
        own = self._scorer.memory(rule.check)
        self._scorer.restore(rule.check, suspicion.memory)
        try:
            return judge(self._measurements(suspicion))
        finally:
            if suspicion.ranks != self._neighbours:
                self._scorer.restore(rule.check, own)

    def _score(self, rule: Rule, step: int, measured: Suspicion) -> float | Suspicion | None:
        if rule.stage is Stage.UPDATED_WEIGHTS and not measured.distances:
            return None
        memory, job = self._scorer.memory(rule.check), _NoQueries(self._peers.size)
        found = self._scorer.judge(
            rule.check, rule.stage, step, self._measurements(measured), job, []
        )
        if found is None or found.finding is None:
            return None if found is None else found.score
        return measured._replace(score=found.score, memory=memory)

    def _measurements(self, of: Suspicion) -> native.Measurements:
        measured, distances, training = (
            rows.measurements(of.rows, of.ranks),
            of.distances,
            self._measurer.training,
        )
        if distances and (training.sharded or not training.is_data_parallel):
            distances = [[math.hypot(*shards) for shards in zip(*distances, strict=True)]]
        measured.distances = [far for each in distances for far in each]
        measured.tensor_names = list(self._measurer.movement.weights) if distances else []
        return measured
