"""What a check can ask of the ranks once it suspects something. Every method is collective."""

import torch

from ringfault._native import guard as native
from ringfault.torch.checks.digest import Digest
from ringfault.torch.checks.measurer import Measurer
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.recomputer import Recomputer


class Queries:
    """It serves one digest."""

    def __init__(self, measurer: Measurer, peers: Peers, digest: Digest) -> None:
        self._training, self._readout, self._peers = measurer.training, measurer.readout, peers
        self.digest = digest
        # None where the step cannot be replayed.
        self.recomputer: Recomputer | None = None
        # The tensors whose copies have been found to differ.
        self.differing: list[str] = []

    def nonfinite_tensors(self, reduced: bool) -> list[str]:
        return self.digest.nonfinite_tensors(reduced)

    def weights(self) -> list[int]:
        return self._gather(list(self._training.weights.values()))

    def differing_weights(self) -> list[str]:
        return self.differing

    def state_fingerprints(self) -> list[int]:
        """Of all that the ranks should have alike."""
        state = [] if self._training.sharded_state else self._training.optimizer_state()
        return self._gather([*self._training.weights.values(), *state])

    def _gather(self, tensors: list[torch.Tensor]) -> list[int]:
        return self._peers.gather(
            native.join_fingerprints(self._readout.fingerprints(tensors).data())
        )
