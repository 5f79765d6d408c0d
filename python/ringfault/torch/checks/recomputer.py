"""The ranks' results for one step's micro-batches, as the C++ vote asks for them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.replay import Replayer
from ringfault.torch.checks.reports import Report
from ringfault.torch.checks.rounding import agree, distance
from ringfault.torch.checks.tensor_stats import Totals


class Dispute(NamedTuple):
    """For the owner's work, the suspect has got `result`, and the reference `expected`."""

    owner: int
    suspect: int
    reference: int
    result: Totals
    expected: Totals

    @property
    def distance(self) -> float:
        return distance(self.result, self.expected)


class Recomputer:
    """Its methods are collective, and answer by rank. It gathers nothing until it is asked."""

    def __init__(
        self, replayer: Replayer, peers: Peers, mine: Report, weights: Callable[[], list[int]]
    ) -> None:
        self._replayer, self._peers, self._mine, self._weights = replayer, peers, mine, weights
        # By owner. Only those in `_sketched` have their sketches.
        self._own: list[Totals] = []
        self._sketched: set[int] = set()
        # By owner, and then by the auditor's distance from it.
        self._results: dict[int, dict[int, Totals]] = {}
        # By owner, in a step with `replay`: how far its gradient is from the next node's.
        self._distances: dict[int, float] = {}
        self.weights_differ = False

    def own(self) -> list[Totals]:
        if not self._own:
            own, repeat = self._mine.own, self._mine.repeat
            assert own is not None
            audit = repeat and (repeat._replace(sketch=b""), distance(own, repeat))
            for owner, (totals, theirs) in enumerate(
                self._peers.gather((own._replace(sketch=b""), audit))
            ):
                self._own.append(totals)
                if theirs:
                    self._results[owner], self._distances[owner] = {1: theirs[0]}, theirs[1]
        return self._own

    def share_sketches(self, owners: Sequence[int]) -> None:
        self.own()
        wanted = set(owners) - self._sketched
        mine = (self._mine.own, self._mine.repeat) if self._peers.rank in wanted else None
        for owner, (own, repeat) in self._peers.gather_some(mine).items() if wanted else ():
            assert own is not None
            self._own[owner] = own
            if repeat is not None:
                self._results[owner][1] = repeat
        self._sketched |= wanted

    def distances(self, owners: Sequence[int]) -> list[float]:
        """How far the owners' gradients are from the next node's."""
        self.own()
        if self._distances:
            return list(self._distances.values())
        self.share_sketches(owners)
        pairs = zip(self._own, self.ask(1, owners), strict=True)
        return [0 if repeat is None else distance(own, repeat) for own, repeat in pairs]

    def ask(self, distance: int, owners: Sequence[int]) -> list[Totals | None]:
        """No rank computes the same work twice for this."""
        self.own()
        if missing := [owner for owner in owners if distance not in self._results.get(owner, {})]:
            for owner, result in self._replayer.ask(distance, missing).items():
                self._results.setdefault(owner, {})[distance] = result
        return [self._results.get(owner, {}).get(distance) for owner in range(self._peers.size)]

    def weights(self) -> list[int]:
        fingerprints = self._weights()
        self.weights_differ = len(set(fingerprints)) > 1
        return fingerprints

    def suspect_a_device(self) -> bool:
        """Whether the weights differ, or a replay is finite where its owner's gradient is not."""
        return self.weights_differ or any(
            self._own[owner].nonfinite and not result.nonfinite
            for owner, by_distance in self._results.items()
            for result in by_distance.values()
        )

    def disputes(self, outvoted: Sequence[int], tolerance: float) -> list[Dispute]:
        """The largest of each outvoted rank, or without any each owner's with the next node.

        The largest comes first.
        """
        self.own()
        contested = [
            owner for owner in sorted(self._results) if self._is_contested(owner, tolerance)
        ]
        self.share_sketches(contested)
        found: list[Dispute] = []
        suspects = set(outvoted)
        for owner in contested:
            by_distance = self._results[owner]
            results = [(owner, self._own[owner])]
            results += [
                (self._replayer.auditor(owner, way), by_distance[way]) for way in by_distance if way
            ]
            if not suspects:
                found.append(Dispute(owner, results[1][0], owner, results[1][1], results[0][1]))
                continue
            others = [(rank, result) for rank, result in results if rank not in suspects]
            for rank, result in results:
                if rank in suspects and (reference := _best_supported(others, tolerance)):
                    found.append(Dispute(owner, rank, reference[0], result, reference[1]))
        found = [each for each in found if not agree(each.result, each.expected, tolerance)]
        largest: dict[int, Dispute] = {}
        for each in sorted(found, key=lambda each: -each.distance):
            largest.setdefault(each.suspect, each)
        return list(largest.values())

    def _is_contested(self, owner: int, tolerance: float) -> bool:
        results, own = self._results[owner], self._own[owner].fingerprint
        if 1 not in results or all(each.fingerprint == own for each in results.values()):
            return False
        return (
            not tolerance
            or len(results) > 1
            or not self._distances.get(owner, math.inf) <= tolerance
        )


def _best_supported(
    results: list[tuple[int, Totals]], tolerance: float
) -> tuple[int, Totals] | None:
    def support(entry: tuple[int, Totals]) -> int:
        return sum(agree(entry[1], other, tolerance) for _, other in results)

    return max(results, key=support, default=None)
