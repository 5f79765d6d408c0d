"""What a check can ask of the ranks once it suspects something. Every method is collective."""

from collections.abc import Sequence

from ringfault._native import guard as native
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.readout import Readout, Totals
from ringfault.torch.checks.recomputer import Recomputer
from ringfault.torch.checks.training import Training


class Queries:
    """It serves one all-gather, which has brought these totals of the ranks' gradients."""

    def __init__(
        self,
        training: Training,
        peers: Peers,
        readout: Readout,
        own: Sequence[Totals] = (),
        reduced: Sequence[Totals] = (),
    ) -> None:
        self._training, self._peers, self._readout = training, peers, readout
        self.own, self.reduced = list(own), list(reduced)
        # None where the job cannot replay.
        self.recomputer: Recomputer | None = None

    def nonfinite_tensors(self, reduced: bool) -> list[str]:
        names, by_rank = list(self._training.trained), self.reduced if reduced else self.own
        return [names[place] for place in sorted({p for each in by_rank for p in each.nonfinite})]

    def weights(self) -> list[int]:
        mine = self._readout.fingerprints(list(self._training.weights.values()))
        return self._peers.gather(native.join_fingerprints(mine.data()))

    def differing_weights(self) -> list[str]:
        weights = self._training.weights
        by_rank = self._peers.gather(self._readout.fingerprints(list(weights.values())).words())
        copies = zip(weights, zip(*by_rank, strict=True), strict=True)
        return [name for name, fingerprints in copies if len(set(fingerprints)) > 1]

    def state_fingerprints(self) -> list[int]:
        """Of all that the ranks should have alike."""
        tensors = [*self._training.weights.values()]
        state = [] if self._training.sharded_state else self._training.optimizer_state()
        mine = self._readout.fingerprints([*tensors, *state])
        return self._peers.gather(native.join_fingerprints(mine.data()))
