"""The ranks' results for one step's micro-batches, as the C++ vote asks for them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.readout import Totals
from ringfault.torch.checks.replay import Replayer
from ringfault.torch.checks.reports import Report
from ringfault.torch.checks.rounding import agree, distance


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
    """Its methods are collective, and answer by rank.

    The results in the step's reports have no sketches until `share_sketches` is called.
    """

    def __init__(
        self,
        replayer: Replayer,
        peers: Peers,
        reports: list[Report],
        weights: Callable[[], list[int]],
    ) -> None:
        self._replayer, self._peers, self._weights = replayer, peers, weights
        self._reports, self._has_sketches = reports, False
        self._own = [report.own for report in reports if report.own is not None]
        # By owner, and then by the auditor's distance from it.
        self._results: list[dict[int, Totals]] = [{} for _ in self._own]
        self._take_repeats([report.repeat for report in reports])
        self.weights_differ = False

    def share_sketches(self) -> None:
        if self._has_sketches:
            return
        mine = self._reports[self._peers.rank]
        rows = self._peers.gather_large((mine.own, mine.repeat))
        self._own = [own for own, _ in rows if own is not None]
        self._take_repeats([repeat for _, repeat in rows])
        self._has_sketches = True

    def distances(self, owners: Sequence[int]) -> list[float]:
        """How far the owners' gradients are from the next node's."""
        known = [report.distance for report in self._reports if report.distance is not None]
        if known:
            return known
        self.share_sketches()
        pairs = zip(self._own, self.ask(1, owners), strict=True)
        return [0 if repeat is None else distance(own, repeat) for own, repeat in pairs]

    def own(self) -> list[Totals]:
        return self._own

    def ask(self, distance: int, owners: Sequence[int]) -> list[Totals | None]:
        """No rank computes the same work twice for this."""
        if missing := [owner for owner in owners if distance not in self._results[owner]]:
            results = self._replayer.ask(distance, missing, sketched=True)
            for owner in missing:
                self._results[owner][distance] = results[owner]
        return [by_distance.get(distance) for by_distance in self._results]

    def weights(self) -> list[int]:
        fingerprints = self._weights()
        self.weights_differ = len(set(fingerprints)) > 1
        return fingerprints

    def suspect_a_device(self) -> bool:
        """Whether the weights differ, or a replay is finite where its owner's gradient is not."""
        return self.weights_differ or any(
            own.nonfinite and not result.nonfinite
            for own, by_distance in zip(self._own, self._results, strict=True)
            for result in by_distance.values()
        )

    def disputes(self, outvoted: Sequence[int], tolerance: float) -> list[Dispute]:
        """The largest of each outvoted rank, or without any each owner's with the next node.

        The largest comes first.
        """
        self.share_sketches()
        found: list[Dispute] = []
        suspects = set(outvoted)
        for owner, by_distance in enumerate(self._results):
            if 1 not in by_distance:
                continue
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

    def _take_repeats(self, by_auditor: list[Totals | None]) -> None:
        """There are none in a step without `replay`."""
        if repeats := [repeat for repeat in by_auditor if repeat is not None]:
            for owner, repeat in enumerate(self._replayer.by_owner(repeats, 1)):
                self._results[owner][1] = repeat


def _best_supported(
    results: list[tuple[int, Totals]], tolerance: float
) -> tuple[int, Totals] | None:
    def support(entry: tuple[int, Totals]) -> int:
        return sum(agree(entry[1], other, tolerance) for _, other in results)

    return max(results, key=support, default=None)
