"""How far a fault makes a gradient's norm stand out, which tells the quiet faults."""

import math
import statistics
from collections.abc import Sequence
from functools import partial

import torch

from ringfault.torch import kernels
from ringfault.torch.faults import hooks
from ringfault.torch.faults.job import Job
from ringfault.torch.faults.places import Places

# Of a rank's own gradient, and of its copy of the reduced one.
Norms = tuple[float, float]


class Meter:
    """It must attach after the faults, to see what they leave."""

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
        """Of the step that has just ended."""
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


def loudness(
    steps: Sequence[Sequence[Norms]], healthy: Sequence[Sequence[Norms]], rank: int
) -> float:
    """Both are by step and then by rank. One rank alone is held against the fault-free run."""
    loudest = 0.0
    for ranks, usual_ranks in zip(steps, healthy, strict=True):
        # GradScaler's own overflows.
        if not math.isfinite(sum(map(sum, usual_ranks))):
            continue
        peers = [own for other, (own, _) in enumerate(ranks) if other != rank]
        usual = statistics.median_low(peers or [usual_ranks[0][0]])
        for norm in (ranks[rank][0], *(reduced for _, reduced in ranks)):
            if norm == math.inf or (norm > 0 and usual == 0):
                return math.inf
            loudest = max(loudest, norm and norm / usual)
    return loudest


def _norm_of(tensors: Sequence[torch.Tensor]) -> float:
    summaries = kernels.read_summaries(kernels.queue_summaries(tensors))
    squares = sum(summary.sum_of_squares for summary in summaries)
    return math.sqrt(squares) if math.isfinite(squares) else math.inf
