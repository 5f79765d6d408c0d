"""The hooks that bring a site's tensor to a fault."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.hooks import RemovableHandle

from ringfault.torch import _compat, taps
from ringfault.torch.taps import floats_in

# Returns a corrupted copy, or None if the fault does not fire.
Strike = Callable[[torch.Tensor], torch.Tensor | None]


def in_audit() -> bool:
    return taps.recomputed_rank() is not None


def on_output(module: nn.Module, strike: Strike) -> RemovableHandle:
    """Of several outputs, the first that is floating-point."""

    def hook(_module: nn.Module, _inputs: Any, output: Any) -> Any:
        first = next(floats_in(output), None)
        if first is None or not _is_training(module) or (struck := strike(first)) is None:
            return None
        return _replaced(output, first, struck)

    return module.register_forward_hook(_eager(hook), prepend=True)


def on_input_gradient(module: nn.Module, strike: Strike) -> RemovableHandle:
    """Of the first input that has a gradient, and only this module's share of that."""

    def hook(_module: nn.Module, args: Any, kwargs: Any) -> Any:
        first = next((x for x in floats_in((args, kwargs)) if x.requires_grad), None)
        if first is None or not torch.is_grad_enabled():
            return None
        own = first.view_as(first)
        own.register_hook(lambda gradient: None if gradient is None else strike(gradient))  # type: ignore[no-untyped-call]
        return _replaced((args, kwargs), first, own)

    return module.register_forward_pre_hook(_eager(hook), with_kwargs=True)


def on_gradient(parameter: torch.Tensor, strike: Strike) -> RemovableHandle:
    """Ahead of the parameter's other hooks, since a check must see what the fault leaves."""
    handle: RemovableHandle = parameter.register_hook(  # type: ignore[no-untyped-call]
        lambda gradient: None if gradient is None else strike(gradient)
    )
    hooks = _compat.gradient_hooks(parameter)
    # Autograd goes by the order of insertion, and does not see move_to_end().
    for key in [key for key in hooks if key != handle.id]:
        hooks[key] = hooks.pop(key)
    return handle


def after_reduction(
    model: nn.Module, ddp: DistributedDataParallel | None, action: Callable[[], None]
) -> RemovableHandle:
    """At the end of each backward pass that has an all-reduce."""

    def hook(_module: nn.Module, _inputs: Any, output: Any) -> None:
        wrapper = ddp or _compat.active_ddp()
        if in_audit() or (wrapper is not None and not wrapper.require_backward_grad_sync):
            return
        waiting = [action]

        def in_backward(_gradient: torch.Tensor) -> None:
            if waiting:
                # DDP and FSDP finish in a callback of their own, and so before a nested one.
                nested = waiting.pop()
                _compat.queue_after_backward(lambda: _compat.queue_after_backward(nested))

        for tensor in floats_in(output):
            if tensor.requires_grad:
                tensor.register_hook(in_backward)  # type: ignore[no-untyped-call]

    return model.register_forward_hook(_eager(hook))


def before_own_pass(model: nn.Module, action: Callable[[], None]) -> RemovableHandle:
    def hook(_module: nn.Module, _inputs: Any) -> None:
        if _is_training(model) and not in_audit():
            action()

    return model.register_forward_pre_hook(_eager(hook), prepend=True)


def _is_training(module: nn.Module) -> bool:
    # Activation checkpointing runs a training pass without gradients.
    return module.training or torch.is_grad_enabled()


def _replaced(nest: Any, old: torch.Tensor, new: torch.Tensor) -> Any:
    return _compat.tree_map_only(
        torch.Tensor, lambda tensor: new if tensor is old else tensor, nest
    )


def _eager(hook: Callable[..., Any]) -> Any:
    return torch.compiler.disable(hook)  # type: ignore[no-untyped-call]
