"""Before a job stops for a blamed rank, finds how often its device errs, and whether others do."""

from ringfault.torch.checks.findings import Finding
from ringfault.torch.checks.readout import Totals
from ringfault.torch.checks.recomputer import Dispute
from ringfault.torch.checks.replay import Replayer
from ringfault.torch.checks.rounding import Rounding, agree, distance


class Retest:
    """Every rank computes a micro-batch in each round, which takes no longer than one rank does."""

    def __init__(
        self, replayer: Replayer, ranks: int, rounds: int, tolerance: float, rounding: Rounding
    ) -> None:
        self._replayer, self._everyone, self._rounds = replayer, range(ranks), rounds
        self._tolerance, self._rounding = tolerance, rounding

    def run(self, finding: Finding, disputes: list[Dispute]) -> Finding:
        """Collective. The ranks that have erred besides the blamed ones go into `shown_on`."""
        owners = {dispute.suspect: dispute.owner for dispute in disputes}
        # The smallest of the errors is the one that the checks have most likely missed before.
        dispute = disputes[-1]
        rounds = self._repeat(dispute.owner, dispute.suspect)
        results = rounds.get((dispute.suspect, dispute.owner), [])
        failed = sum(not agree(result, dispute.expected, self._tolerance) for result in results)
        others: dict[int, int] = {}
        # Where bits do not repeat, some healthy rank of a large job always has an outlier.
        if failed < self._rounds and self._tolerance == 0:
            rounds |= self._repeat(dispute.owner, dispute.reference)
            others = {
                rank: owner
                for (rank, owner), repeats in rounds.items()
                if rank not in finding.ranks and self._errs_alike(repeats, dispute)
            }
        return finding._replace(
            reproducible=finding.reproducible and failed == self._rounds,
            shown_on=list(others),
            work_of=[*(owners.get(rank, rank) for rank in finding.ranks), *others.values()],
            retests=self._rounds,
            failed_retests=failed,
        )

    def _repeat(self, owner: int, auditor: int) -> dict[tuple[int, int], list[Totals]]:
        """By who computed and whose work it was. Each rank is as far from its owner as these."""
        way = self._replayer.ring_of(owner).index(auditor)
        ask = self._replayer.ask
        rounds = [ask(way, self._everyone, sketched=True) for _ in range(self._rounds)]
        return {
            (self._replayer.auditor(rank, way), rank): [results[rank] for results in rounds]
            for rank in self._everyone
        }

    def _errs_alike(self, repeats: list[Totals], dispute: Dispute) -> bool:
        """A kernel that rounds differently now and then must not excuse a far larger error."""
        rounding = self._rounding.tolerance_for(0)
        differing = [each for each in repeats if not agree(each, repeats[0], 0)]
        if dispute.distance <= rounding:
            return bool(differing)
        return any(not distance(each, repeats[0]) <= rounding for each in differing)
