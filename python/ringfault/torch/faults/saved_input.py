"""Finds where a module's input waits in memory between the forward and the backward pass."""

import weakref
from collections.abc import Callable
from typing import Any

import torch

from ringfault.torch import _compat
from ringfault.torch.faults import hooks
from ringfault.torch.faults.module_hooks import Point, Remove, is_training, listen
from ringfault.torch.faults.places import Places
from ringfault.torch.faults.strike import memory_of
from ringfault.torch.taps import floats_in


def on_saved_input(
    places: Places, name: str, action: Callable[[torch.Tensor | None], object]
) -> Remove:
    """As each backward pass begins, shows the action what is stored of the module's input.

    That is the input itself, or the copy in another type that autograd keeps in its place. It is
    None if neither is stored, as inside a block that activation checkpointing computes again.
    """
    module = places.outermost[name]
    entries: list[tuple[int, list[_WeakTensor]]] = []
    of_this_pass: list[Callable[[], None]] = []

    def enter(args: Any, kwargs: Any) -> None:
        entries.append((_compat.next_node_number(), [*map(_WeakTensor, _first_of(args, kwargs))]))

    def leave(args: Any, kwargs: Any, output: Any) -> None:
        if not entries:
            return
        first_node, as_given = entries.pop()
        if output is None or hooks.in_backward() or not is_training(module):
            return
        # The hooks of FSDP2 and of tensor parallelism may have converted the input that was given.
        for as_used in _first_of(args, kwargs):
            stored = _saved_form(as_used, hooks.nodes_since(first_node, output))
            waiting = [[_WeakTensor(stored), *as_given]]
            of_this_pass.append(lambda waiting=waiting: show(waiting))  # type: ignore[misc]
            hooks.before_backward(output, of_this_pass[-1])

    def show(waiting: list[list[_WeakTensor]]) -> None:
        if waiting:
            alive = [tensor for weak in waiting.pop() if (tensor := weak.get()) is not None]
            action(alive[0] if alive else None)

    def leave_model(_args: Any, _kwargs: Any, output: Any) -> None:
        # A block is computed again before the backward pass reaches the modules inside it.
        while of_this_pass:
            hooks.before_backward(output, of_this_pass.pop(0))

    return hooks.together(
        [listen(module, Point.ENTRY, enter), listen(module, Point.EXIT, leave)]
        + [listen(stage, Point.EXIT, leave_model) for stage in places.stages]
    )


class _WeakTensor:
    """Refers to a tensor's memory without keeping it, and so tells whether anything else does."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._storage = weakref.ref(tensor.untyped_storage())
        self._dtype = tensor.dtype
        self._layout = tensor.storage_offset(), tensor.shape, tensor.stride()

    def get(self) -> torch.Tensor | None:
        if (storage := self._storage()) is None or storage.nbytes() == 0:
            return None
        return torch.empty(0, dtype=self._dtype, device=storage.device).set_(storage, *self._layout)


def _first_of(args: Any, kwargs: Any) -> list[torch.Tensor]:
    dense = (x for x in floats_in((args, kwargs)) if x.layout == torch.strided)
    return [] if (first := next(dense, None)) is None else [memory_of(first).detach()]


def _saved_form(tensor: torch.Tensor, nodes: list[Any]) -> torch.Tensor:
    """The first copy of the tensor that these nodes have saved, or else the tensor itself."""
    saved = [
        memory_of(each).detach()
        for each in floats_in([_compat.saved_by_node(node) for node in nodes])
        if each.layout == torch.strided
    ]
    if any(each.untyped_storage() is tensor.untyped_storage() for each in saved):
        return tensor
    for each in saved:
        # FSDP2 frees the memory of a saved weight.
        if each.numel() != tensor.numel() or each.untyped_storage().nbytes() == 0:
            continue
        if torch.allclose(each.flatten(), tensor.to(each).flatten(), 0, 0, equal_nan=True):
            return each
    return tensor
