"""Measures the norms of a step's gradients, from which a campaign tells how loud a fault is."""

import math
from collections.abc import Sequence

import torch

from ringfault.torch import kernels
from ringfault.torch.faults import hooks
from ringfault.torch.faults.places import Places
from ringfault.torch.faults.strike import memory_of

# The norm of a rank's own gradient, and the norm of its copy or shard of the reduced gradient.
Norms = tuple[float, float]


class Meter:
    """Hooks that measure the norms. Attach them after the faults, so that they see the damage."""

    def __init__(self, places: Places) -> None:
        # A tied parameter has several names.
        names = {p: name for name, p in places.parameters.items() if p.requires_grad}
        self._trained = list(names)
        self._own: dict[str, torch.Tensor] = {}
        self._reduced = 0.0
        self.close = hooks.together(
            [
                hooks.on_gradients(places, names.values(), self._add),
                hooks.after_reduction(places, self._read_reduced),
            ]
        )

    def take(self) -> Norms:
        """Returns the norms of the step that has just ended."""
        own, self._own = list(self._own.values()), {}
        return _norm_of(own), self._reduced

    def _add(self, name: str, gradient: torch.Tensor) -> None:
        if not hooks.in_audit():
            own = memory_of(gradient).detach()
            self._own[name] = own + self._own[name] if name in self._own else own.clone()

    def _read_reduced(self) -> None:
        self._reduced = _norm_of([p.grad for p in self._trained if p.grad is not None])


def _norm_of(tensors: Sequence[torch.Tensor]) -> float:
    summaries = kernels.read_summaries(kernels.queue_summaries(tensors))
    squares = sum(summary.sum_of_squares for summary in summaries)
    return math.sqrt(squares) if math.isfinite(squares) else math.inf
