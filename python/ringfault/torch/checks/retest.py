"""Before a job stops for a blamed rank, finds how often its device errs, and whether others do."""

from ringfault.torch.checks.findings import Finding
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.recomputer import Dispute
from ringfault.torch.checks.replay import Replayer
from ringfault.torch.checks.rounding import Rounding, agree, distance
from ringfault.torch.checks.tensor_stats import Totals


class Retest:
    """Every rank computes a micro-batch in each round, which takes no longer than one rank does."""

    def __init__(
        self, replayer: Replayer, peers: Peers, rounds: int, tolerance: float, rounding: Rounding
    ) -> None:
        self._replayer, self._peers, self._rounds = replayer, peers, rounds
        self._tolerance, self._rounding = tolerance, rounding

    def run(self, finding: Finding, disputes: list[Dispute]) -> Finding:
        """Collective. The ranks that have erred besides the blamed ones go into `shown_on`."""
        owners = {dispute.suspect: dispute.owner for dispute in disputes}
        # The smallest of the errors is the one that the checks have most likely missed before.
        dispute = disputes[-1]
        rounds = [self._repeat(dispute.owner, dispute.suspect)]
        wrong = sum(not agree(result, dispute.expected, self._tolerance) for result in rounds[0][1])
        failed = self._peers.all_reduce(wrong if self._peers.rank == dispute.suspect else 0, max)
        others: dict[int, int] = {}
        # Where bits do not repeat, some healthy rank of a large job always has an outlier.
        if failed < self._rounds and self._tolerance == 0:
            rounds.append(self._repeat(dispute.owner, dispute.reference))
            erred = [owner for owner, repeats in rounds if self._errs_alike(repeats, dispute)]
            is_another = erred and self._peers.rank not in finding.ranks
            others = self._peers.gather_some(erred[-1] if is_another else None)
        return finding._replace(
            reproducible=finding.reproducible and failed == self._rounds,
            shown_on=list(others),
            work_of=[*(owners.get(rank, rank) for rank in finding.ranks), *others.values()],
            retests=self._rounds,
            failed_retests=failed,
        )

    def _repeat(self, owner: int, auditor: int) -> tuple[int, list[Totals]]:
        """This rank's owner and results, when each rank is as far from its owner as these two."""
        way = self._replayer.ring_of(owner).index(auditor)
        results = [self._replayer.compute(way) for _ in range(self._rounds)]
        return self._replayer.auditor(self._peers.rank, -way), results

    def _errs_alike(self, repeats: list[Totals], dispute: Dispute) -> bool:
        """A kernel that rounds differently now and then must not excuse a far larger error."""
        rounding = self._rounding.tolerance_for(0)
        differing = [each for each in repeats if not agree(each, repeats[0], 0)]
        if dispute.distance <= rounding:
            return bool(differing)
        return any(not distance(each, repeats[0]) <= rounding for each in differing)
