"""Measures each backward pass's gradients as they appear, and the reduced ones.

It registers no communication hook, so DDP's arithmetic and the user's own hook stay as they are.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.hooks import RemovableHandle

from ringfault.torch import _compat, kernels, taps
from ringfault.torch.checks.gradient_seals import GradientSeals
from ringfault.torch.checks.gradient_sums import GradientSums
from ringfault.torch.checks.own_pass.budget import Budget
from ringfault.torch.checks.readout import Reading, Readout
from ringfault.torch.checks.tensor_stats import StatsTable, TensorStats
from ringfault.torch.checks.training import Training

# Runs one of the guard's actions, under its rule for errors.
Attempt = Callable[..., None]

# DDP and FSDP2 finish in a callback that the pass itself has queued, and so at depth 1.
_CALLBACK_DEPTH = 3
# Gradients wait until they fill a bucket, which is then measured at once. FSDP2 would have freed
# them sooner, so this is also the memory that waiting can cost.
_BUCKET_BYTES = 2**27


def after_backward(action: Callable[[], None], depth: int = _CALLBACK_DEPTH) -> None:
    queue = _compat.queue_after_backward
    queue(action if depth == 1 else lambda: after_backward(action, depth - 1))


class Gradients:
    def __init__(
        self, training: Training, readout: Readout, budget: Budget, attempt: Attempt
    ) -> None:
        self._training, self._attempt = training, attempt
        self._weights = list(training.trained.values())
        shapes = [training.pass_shape(weight) for weight in self._weights]
        self._sizes = [shape.numel() for shape in shapes]
        whole = (
            torch.empty(s, dtype=w.dtype, device="meta")
            for s, w in zip(shapes, self._weights, strict=True)
        )
        self.stats = TensorStats(whole, readout)
        self.reduced_stats = TensorStats(map(kernels.local, self._weights), readout)
        self._local_sizes = [kernels.local(weight).numel() for weight in self._weights]
        self._sums = GradientSums(readout, budget, attempt)
        self.seals = GradientSeals(list(training.trained), readout, budget, self.stats, self._sums)
        pairs = zip(self._sizes, self._weights, strict=True)
        budget.expect_gradients(sum(n * w.element_size() for n, w in pairs), readout.device.type)
        # By index: the tensor with its numbers of hooks, and the handles of ours among those.
        self._hooked: dict[int, tuple[tuple[int, int, int], list[RemovableHandle]]] = {}
        self._table: StatsTable | None = None
        self._bucket: dict[int, tuple[torch.Tensor, int]] = {}
        self._bucket_bytes = 0
        self._stream: torch.cuda.Stream | None = None
        self._graph_task: int | None = None
        # A reading for each backward pass of the step.
        self.own: list[Reading] = []
        self.reduced: Reading | None = None

    def detach(self) -> None:
        self._sums.forget()
        for _, handles in self._hooked.values():
            for handle in handles:
                handle.remove()
        self._hooked = {}

    def forget(self) -> None:
        self._table, self._bucket, self.own, self.reduced = None, {}, [], None
        self.seals.forget()
        self._sums.forget()

    def open_pass(self, sketched: bool, sealed: bool, reduces: bool) -> None:
        """Inside the backward pass, before any gradient."""
        self._sums.close_pass()
        weights = self._training.pass_weights()
        for index, weight in enumerate(weights):
            if weight is not None and weight.requires_grad:
                self._hook(index, weight)
        self._table, self._graph_task = StatsTable(self.stats, sketched), None
        self.seals.is_due = sealed
        if sealed:
            self._sums.open_pass(weights, reduces and self._training.ddp is not None)
        self._flush_before_the_reduction_ends()

    def close_pass(self) -> None:
        self._sums.close_pass()
        if self._table is not None:
            self._flush()
            self.own.append(self._table.finish())
            self.seals.close_pass(self.own[-1])
        self._table = None

    def current(self) -> list[torch.Tensor | None]:
        return [weight.grad for weight in self._weights]

    def measure_reduced(self, sketched: bool) -> None:
        pairs = zip(self.current(), self._local_sizes, strict=True)
        fitting = [
            g if g is not None and kernels.local(g).numel() == size else None for g, size in pairs
        ]
        self.reduced = self.reduced_stats.of(fitting, sketched)

    def _hook(self, index: int, weight: torch.Tensor) -> None:
        """Again whenever the script has added a hook, so that ours stay first and last."""
        state, handles = self._hooked.get(index, (None, []))
        if state == _hooks_of(weight):
            return
        for handle in handles:
            handle.remove()

        def hook(action: Callable[[int, Any], None]) -> Callable[[Any], None]:
            return functools.partial(self._in_own_pass, action, index)

        handles = [
            taps.on_gradient(weight, hook(self.seals.as_produced), taps.HookOrder.AS_PRODUCED),
            taps.on_gradient(weight, hook(self._add), taps.HookOrder.AS_ACCUMULATED),
        ]
        if _compat.accumulation_hooks(weight):
            first = weight.register_post_accumulate_grad_hook(hook(self._before_accumulation_hooks))  # type: ignore[no-untyped-call]
            hooks = _compat.accumulation_hooks(weight)
            for key in [key for key in hooks if key != first.id]:
                hooks[key] = hooks.pop(key)
            last = weight.register_post_accumulate_grad_hook(
                hook(self.seals.after_accumulation_hooks)
            )  # type: ignore[no-untyped-call]
            handles += [first, last]
        self._hooked[index] = _hooks_of(weight), handles

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _in_own_pass(self, action: Callable[[int, Any], None], index: int, tensor: Any) -> None:
        if self._table is not None and tensor is not None and taps.recomputed_rank() is None:
            self._attempt(action, index, tensor)

    def _add(self, index: int, gradient: torch.Tensor) -> None:
        # Autograd takes a gradient as the parameter's own only if nothing else refers to it, so
        # the bucket holds another tensor of the same memory.
        local = kernels.local(gradient)
        stream = torch.cuda.current_stream(local.device) if local.is_cuda else None
        if index in self._bucket or stream != self._stream:
            self._flush()
        self.seals.as_accumulated(index, gradient)
        self._sums.before_addition(index, gradient)
        # DTensor may hand on a gradient in another layout than its weight's.
        if local.numel() != self._sizes[index]:
            return self.seals.drop(index)
        self._bucket[index], self._stream = (local, _compat.version_of(local)), stream
        self._bucket_bytes += local.numel() * local.element_size()
        if self._bucket_bytes >= _BUCKET_BYTES:
            self._flush()
        self._flush_before_the_reduction_ends()

    def _before_accumulation_hooks(self, index: int, weight: torch.Tensor) -> None:
        """The script's hooks may change the gradient in place, or take it away."""
        self._flush()
        self.seals.before_accumulation_hooks(index, weight)

    def _flush_before_the_reduction_ends(self) -> None:
        """DDP writes the mean over the gradients in a callback, which it queues later than this."""
        if (task := _compat.current_graph_task()) != self._graph_task:
            self._graph_task = task
            _compat.queue_after_backward(functools.partial(self._attempt, self._flush))

    def _flush(self) -> None:
        bucket, self._bucket, self._bucket_bytes = self._bucket, {}, 0
        if not bucket or self._table is None:
            return
        for index, (gradient, version) in bucket.items():
            if _compat.version_of(gradient) != version:
                self.seals.note_write_by_script(index)
        with contextlib.nullcontext() if self._stream is None else torch.cuda.stream(self._stream):
            self._table.measure([(index, gradient) for index, (gradient, _) in bucket.items()])


def _hooks_of(weight: torch.Tensor) -> tuple[int, int, int]:
    return (
        id(weight),
        len(_compat.gradient_hooks(weight) or ()),
        len(_compat.accumulation_hooks(weight) or ()),
    )
