"""The hooks that follow a model's passes and its parameters' gradients."""

import contextlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import nn

from ringfault.torch import _compat, taps
from ringfault.torch.faults.module_hooks import Point, Remove, is_training, listen
from ringfault.torch.faults.places import Places, ddp_in
from ringfault.torch.taps import floats_in


def in_audit() -> bool:
    return taps.recomputed_rank() is not None


def in_backward() -> bool:
    return _compat.current_node() is not None


def forward_role() -> str:
    """Which of a module's two forward passes is running, as the key `during` names it."""
    return "recomputed" if in_backward() else "forward"


def together(removes: Iterable[Remove]) -> Remove:
    stack = contextlib.ExitStack()
    for remove in removes:
        stack.callback(remove)
    return stack.close


def before_own_pass(places: Places, action: Callable[[], None]) -> Remove:
    def enter(stage: nn.Module, *_: Any) -> None:
        if is_training(stage) and not in_audit():
            action()

    return together(listen(stage, Point.ENTRY, partial(enter, stage)) for stage in places.stages)


def before_backward(output: Any, action: Callable[[], None]) -> None:
    """Calls the action once, when a backward pass first reaches any of these tensors."""
    waiting = [action]

    def hook(_gradient: torch.Tensor) -> None:
        if waiting:
            waiting.pop()()

    for tensor in floats_in(output):
        if tensor.grad_fn is not None:
            tensor.register_hook(hook)  # type: ignore[no-untyped-call]


def after_reduction(places: Places, action: Callable[[], None]) -> Remove:
    """At the end of each backward pass, unless DDP has left out its all-reduce."""

    def queue() -> None:
        # DDP and FSDP finish in a callback of their own, and so before a nested one.
        _compat.queue_after_backward(lambda: _compat.queue_after_backward(action))

    def leave(ddp: Any, _args: Any, _kwargs: Any, output: Any) -> None:
        wrapper = ddp or _compat.active_ddp()
        if not in_audit() and (wrapper is None or wrapper.require_backward_grad_sync):
            before_backward(output, queue)

    return together(listen(s, Point.EXIT, partial(leave, ddp_in(s))) for s in places.stages)


def on_gradients(
    places: Places,
    names: Iterable[str],
    action: Callable[[str, torch.Tensor], None],
    order: taps.HookOrder = taps.HookOrder.SCRIPT,
) -> Remove:
    """Shows the action this rank's own gradient of each parameter, before any reduction."""
    stack, waiting = contextlib.ExitStack(), list(names)

    def hook(name: str, gradient: torch.Tensor | None) -> None:
        if gradient is not None:
            action(name, gradient)

    def attach(*_: Any) -> None:
        for name in list(waiting):
            if (parameter := places.in_pass(name)) is not None:
                stack.enter_context(taps.on_gradient(parameter, partial(hook, name), order))
                waiting.remove(name)

    attach()
    # FSDP2 makes the unsharded parameter in the first forward pass that uses it.
    for stage in places.stages if waiting else ():
        stack.callback(listen(stage, Point.EXIT, attach))
    return stack.close


def nodes_since(number: int, output: Any) -> list[Any]:
    """The nodes of autograd's graph that lead to the output, from `number` on, oldest first."""
    end = _compat.next_node_number()
    found: dict[Any, int] = {}
    waiting = [tensor.grad_fn for tensor in floats_in(output)]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in found and number <= _compat.number_of_node(node) < end:
            found[node] = _compat.number_of_node(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return sorted(found, key=found.__getitem__)
