"""Measures the norms of a step's gradients, from which a campaign tells how loud a fault is."""

import math
from collections.abc import Sequence
from functools import partial

import torch

from ringfault.torch import kernels
from ringfault.torch.faults import hooks
from ringfault.torch.faults.job import Job
from ringfault.torch.faults.places import Places

# The norm of a rank's own gradient, and the norm of its copy of the reduced gradient.
Norms = tuple[float, float]


class Meter:
    """Hooks that measure the norms. Attach them after the faults, so that they see the damage."""

    def __init__(self, job: Job, places: Places) -> None:
        self._trained = [p for p in job.model.parameters() if p.requires_grad]
        self._own: dict[int, torch.Tensor] = {}
        self._reduced = 0.0
        self._handles = [
            p.register_hook(partial(self._add, i))  # type: ignore[no-untyped-call]
            for i, p in enumerate(self._trained)
        ]
        self._handles.append(hooks.after_reduction(job.model, places.ddp, self._read_reduced))

    def take(self) -> Norms:
        """Returns the norms of the step that has just ended."""
        own, self._own = list(self._own.values()), {}
        return _norm_of(own), self._reduced

    def close(self) -> None:
        for handle in self._handles:
            handle.remove()

    def _add(self, index: int, gradient: torch.Tensor | None) -> None:
        if gradient is not None and not hooks.in_audit():
            self._own[index] = (
                gradient + self._own[index] if index in self._own else gradient.clone()
            )

    def _read_reduced(self) -> None:
        self._reduced = _norm_of([p.grad for p in self._trained if p.grad is not None])


def _norm_of(tensors: Sequence[torch.Tensor]) -> float:
    summaries = kernels.read_summaries(kernels.queue_summaries(tensors))
    squares = sum(summary.sum_of_squares for summary in summaries)
    return math.sqrt(squares) if math.isfinite(squares) else math.inf
