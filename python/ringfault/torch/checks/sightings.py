"""Where nothing can be replayed, one alarm cannot tell a device from its data. Many alarms can."""

import collections
from collections.abc import Sequence

from ringfault._native import guard as native
from ringfault.torch.checks.digest import Digest
from ringfault.torch.checks.findings import Finding

_WINDOW = 100


def why_it_stands_out(here: object, sightings: Sequence[object], places: int) -> str | None:
    """`sightings` has the rank or device of each alarm, and `places` how many do the same work."""
    count = sightings.count(here)
    if not native.exceeds_its_share(count, len(sightings), places):
        return None
    return (
        f"{count} of the job's {len(sightings)} such alarms came from there, too many for its data"
    )


class Sightings:
    """The ranks on which the cleared alarms of this process first appeared."""

    def __init__(self, places: int) -> None:
        self._places = places
        # Steps and ranks. The alarms of one step count once.
        self.recent: collections.deque[tuple[int, int]] = collections.deque(maxlen=_WINDOW)

    def reviewed(self, step: int, finding: Finding) -> Finding:
        """With blame, if its rank alone keeps causing such alarms."""
        if finding.ranks or len(finding.seen_on) != 1:
            return finding
        (rank,) = finding.seen_on
        if (step, rank) not in self.recent:
            self.recent.append((step, rank))
        reason = why_it_stands_out(rank, [each for _, each in self.recent], self._places)
        return (
            finding._replace(ranks=[rank], reason=reason, cleared=False, seen_on=[])
            if reason
            else finding
        )


def with_origin(finding: Finding, digest: Digest) -> Finding:
    """Says on which rank a NaN or Inf first appeared, for a step that cannot be replayed."""
    notes = {rank: digest.notes[rank] for rank in digest.ranks_with_nonfinite()}
    firsts = {rank: note.in_pass.first_nonfinite for rank, note in notes.items()}
    makers = [rank for rank in notes if not firsts[rank].was_received]
    if not makers:
        return finding._replace(reason="it came with the model's inputs, which points to the data")
    earliest: dict[int, int] = {}
    for rank in makers:
        stage = notes[rank].stage
        earliest[stage] = min(firsts[rank].order, earliest.get(stage, firsts[rank].order))
    ranks = [rank for rank in makers if firsts[rank].order == earliest[notes[rank].stage]]
    if len(notes) == 1 and notes[ranks[0]].is_isolated:
        reason = "only single elements of one gradient have it, where a pass would fill whole rows"
        return finding._replace(ranks=ranks, reason=reason)
    if len(ranks) == 1:
        finding = finding._replace(
            evidence=f"{finding.evidence}; it first appeared on rank {ranks[0]}"
        )
    return finding._replace(seen_on=ranks)
