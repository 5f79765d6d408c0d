"""What a job tells about its work, to whoever listens. Checks call it, and faults attach to it."""

import contextlib
import dataclasses
import enum
import os
import socket
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.utils.hooks import RemovableHandle

from ringfault.torch import _compat

# Which of a machine's CPU devices a process stands for, if not that of its LOCAL_RANK.
SLOT = "RINGFAULT_DEVICE_SLOT"

step_listeners: list[Callable[[int], None]] = []
# Not by thread: autograd runs a GPU's backward pass on a thread of its own.
_recomputed: list[int] = []


def begin_step(step: int) -> None:
    """Steps count from 1, and on across restarts."""
    for listener in step_listeners:
        listener(step)


@contextlib.contextmanager
def recomputing(rank: int) -> Iterator[None]:
    """Around the passes that repeat a rank's work of this step, which may be this rank's own."""
    _recomputed.append(rank)
    try:
        yield
    finally:
        _recomputed.pop()


def recomputed_rank() -> int | None:
    return _recomputed[-1] if _recomputed else None


class HookOrder(enum.IntEnum):
    """Where one of ringfault's hooks stands among a parameter's gradient hooks."""

    AS_PRODUCED = 0
    FAULT = 1
    SCRIPT = 2
    AS_ACCUMULATED = 3


def on_gradient(
    parameter: torch.Tensor, hook: Callable[[Any], Any], order: HookOrder
) -> RemovableHandle:
    """Registers a gradient hook in its place among those that the parameter has so far."""

    def ordered(gradient: Any) -> Any:
        return hook(gradient)

    vars(ordered)["ringfault_order"] = order
    handle: RemovableHandle = parameter.register_hook(ordered)  # type: ignore[no-untyped-call]
    hooks = _compat.gradient_hooks(parameter)
    # Autograd goes by the order of insertion, and does not see move_to_end().
    for key in sorted(hooks, key=lambda k: getattr(hooks[k], "ringfault_order", HookOrder.SCRIPT)):
        hooks[key] = hooks.pop(key)
    return handle


def floats_in(nest: Any) -> Iterator[torch.Tensor]:
    """The floating-point tensors in nested tuples, lists, mappings and dataclasses."""
    if torch.is_tensor(nest):
        if nest.is_floating_point():
            yield nest
    elif isinstance(nest, Mapping | tuple | list):
        for item in nest.values() if isinstance(nest, Mapping) else nest:
            yield from floats_in(item)
    elif dataclasses.is_dataclass(nest):
        yield from floats_in([getattr(nest, field.name) for field in dataclasses.fields(nest)])


def device_name(device: torch.device) -> str:
    """A name that stays with the hardware when ranks move: $RINGFAULT_DEVICE, or a GPU's UUID."""
    if chosen := os.environ.get("RINGFAULT_DEVICE"):
        return chosen
    if device.type == "cuda":
        return f"GPU-{torch.cuda.get_device_properties(device).uuid}"
    slot = os.environ.get(SLOT) or os.environ.get("LOCAL_RANK", "0")
    return f"{socket.gethostname()}/{device.type}{slot if device.index is None else device.index}"
