"""Measures each backward pass's gradients as they appear, and the reduced ones at its end.

It registers no communication hook, so DDP's arithmetic and the user's own hook stay as they are.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from ringfault.torch import _compat, kernels, taps
from ringfault.torch.checks.readout import Reading, Readout, StatsTable, TensorStats
from ringfault.torch.checks.training import Training

# Runs one of the guard's actions, under its rule for errors.
Attempt = Callable[..., None]

# DDP and FSDP2 finish in a callback that the pass itself has queued, and so at depth 1.
_CALLBACK_DEPTH = 3


def after_backward(action: Callable[[], None], depth: int = _CALLBACK_DEPTH) -> None:
    queue = _compat.queue_after_backward
    queue(action if depth == 1 else lambda: after_backward(action, depth - 1))


class Gradients:
    def __init__(self, training: Training, readout: Readout, attempt: Attempt) -> None:
        self._training, self._attempt = training, attempt
        self._weights = list(training.trained.values())
        self.stats = TensorStats(self._weights, readout)
        self.reduced_stats = TensorStats(map(kernels.local, self._weights), readout)
        self._handles: list[RemovableHandle] = []
        self._hooked: dict[int, torch.Tensor] = {}
        self._table: StatsTable | None = None
        # A reading for each backward pass of the step.
        self.own: list[Reading] = []
        self.reduced: Reading | None = None

    def attach(self) -> None:
        """As late as can be, so that the measurement comes after the user's own hooks."""
        if self._handles:
            return
        if not self._training.sharded:
            for index, weight in enumerate(self._weights):
                self._hook(index, weight)
            return
        places = {id(weight): index for index, weight in enumerate(self._weights)}
        for part in self._training.module.modules():
            held = {
                n: places[id(w)] for n, w in _compat.own_parameters(part).items() if id(w) in places
            }
            if held:
                hook = functools.partial(self._attempt, self._hook_unsharded, held)
                self._handles.append(part.register_forward_hook(hook))

    def detach(self) -> None:
        for handle in self._handles:
            handle.remove()
        self._handles, self._hooked = [], {}

    def forget(self) -> None:
        self._table, self.own, self.reduced = None, [], None

    def open_pass(self, sketched: bool) -> None:
        self._table = StatsTable(self.stats, sketched)

    def close_pass(self) -> None:
        if self._table is not None:
            self.own.append(self._table.finish())
        self._table = None

    def current(self) -> list[torch.Tensor | None]:
        return [weight.grad for weight in self._weights]

    def measure_reduced(self, sketched: bool) -> None:
        self.reduced = self.reduced_stats.of(self.current(), sketched)

    def _hook(self, index: int, weight: torch.Tensor) -> None:
        hook = functools.partial(self._attempt, self._measure, index)
        self._handles.append(weight.register_hook(hook))  # type: ignore[no-untyped-call]
        self._hooked[index] = weight

    def _hook_unsharded(self, held: dict[str, int], part: nn.Module, *_: Any) -> None:
        """FSDP2 lends a module its whole parameters for the pass, and their gradients are ours."""
        for name, index in held.items():
            whole = _compat.own_parameters(part)[name]
            lent = whole is not None and whole is not self._weights[index]
            if lent and whole is not None and self._hooked.get(index) is not whole:
                self._hook(index, whole)

    def _measure(self, index: int, gradient: torch.Tensor | None) -> None:
        if self._table is not None and gradient is not None and taps.recomputed_rank() is None:
            self._table.measure(index, gradient)
