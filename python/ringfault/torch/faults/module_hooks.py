"""Hooks on modules that several listeners share, in eager and in compiled code.

torch.compile builds a module's hooks into its graph. A hook therefore stays as long as it has any
listener, and listeners come and go without a new compilation. A hook can change how a pass rounds,
so a rank that has no fault `hold`s the same hooks as the rank that has the fault.
"""

import enum
import functools
import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from ringfault.torch import _compat
from ringfault.torch.taps import floats_in

Remove = Callable[[], None]


class Point(enum.Enum):
    """Where a hook is.

    At OUTPUT a listener gets the module's first floating-point output. At INPUT_GRADIENT it gets
    the module's share of the gradient of its first input that has one. It may return a tensor to
    take that one's place. In a compiled graph these two hooks become an operator.

    At ENTRY a listener gets `(args, kwargs)`. At EXIT it also gets the output, which is None after
    an exception. These two hooks break a compiled graph.
    """

    OUTPUT = enum.auto()
    INPUT_GRADIENT = enum.auto()
    ENTRY = enum.auto()
    EXIT = enum.auto()


@dataclass
class _Hook:
    handle: RemovableHandle
    listeners: list[Callable[..., Any]] = field(default_factory=list)


_numbers: dict[tuple[nn.Module, Point], int] = {}
_hooks: dict[int, _Hook] = {}
_new_numbers = itertools.count()
# The compiler's setting from before the first hook.
_ignored_new_hooks: list[bool] = []


def listen(module: nn.Module, point: Point, listener: Callable[..., Any]) -> Remove:
    if (module, point) not in _numbers:
        if not _hooks:
            _ignored_new_hooks.append(_compat.compiler_ignores_new_hooks(False))
        # The hooks of torch.compile's own wrapper run outside the graph.
        if _compat.without_compile(module) is module:
            _compat.forget_compiled_code()
        number = _numbers[module, point] = next(_new_numbers)
        _hooks[number] = _Hook(_register(module, point, number))
    hook = _hooks[_numbers[module, point]]
    hook.listeners.append(listener)

    def remove() -> None:
        hook.listeners.remove(listener)
        if not hook.listeners:
            _hooks.pop(_numbers.pop((module, point))).handle.remove()
        if not _hooks:
            _compat.compiler_ignores_new_hooks(_ignored_new_hooks.pop())

    return remove


def hold(module: nn.Module, point: Point) -> Remove:
    return listen(module, point, lambda *_: None)


def is_training(module: nn.Module) -> bool:
    # Activation checkpointing runs a training pass without gradients.
    return module.training or torch.is_grad_enabled()


def _register(module: nn.Module, point: Point, number: int) -> RemovableHandle:
    # As a tensor the number is an input of the graph, so equal layers still share one graph.
    as_input = torch.tensor(number, device="cpu")
    if "torch.distributed.tensor" in sys.modules:
        _pass_shards_through()
    if point is Point.OUTPUT:
        handle = module.register_forward_hook(partial(_on_output, as_input), prepend=True)
        _compat.reinsert_forward_hooks(module)
        return handle
    if point is Point.INPUT_GRADIENT:
        return module.register_forward_pre_hook(partial(_on_input, as_input), with_kwargs=True)

    def tell(_module: nn.Module, *arguments: Any) -> None:
        # After an exception PyTorch passes no kwargs.
        if point is Point.EXIT and len(arguments) == 2:
            arguments = (arguments[0], {}, None)
        for listener in _listeners_of(number):
            listener(*arguments)

    reason = (
        f"ringfault's faults need a break in the graph at {type(module).__name__}; compile that "
        "module by itself, or do without fullgraph=True"
    )
    eager = torch.compiler.disable(tell, reason=reason)  # type: ignore[no-untyped-call]
    if point is Point.ENTRY:
        return module.register_forward_pre_hook(eager, prepend=True, with_kwargs=True)
    return module.register_forward_hook(eager, with_kwargs=True, always_call=True)


def _listeners_of(number: int) -> list[Callable[..., Any]]:
    # A copy of a model, or a pass that is under way, can outlive the hook.
    return list(_hooks[number].listeners) if number in _hooks else []


def _show(number: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    for listener in _listeners_of(int(number)):
        if (replacement := listener(tensor)) is not None:
            tensor = replacement
    return tensor


def _on_output(number: torch.Tensor, module: nn.Module, _inputs: Any, output: Any) -> Any:
    floats = list(floats_in(output))
    if not floats or not is_training(module):
        return None
    show = _show_operator if torch.compiler.is_compiling() else _show
    shown = show(number, floats[0])
    return None if shown is floats[0] else _replaced(output, floats[0], shown)


def _on_input(number: torch.Tensor, _module: nn.Module, args: Any, kwargs: Any) -> Any:
    floats = [x for x in floats_in((args, kwargs)) if x.requires_grad]
    if not floats or not torch.is_grad_enabled():
        return None
    if torch.compiler.is_compiling():
        own = _ShowGradient.apply(number, floats[0])
    else:
        own = floats[0].view_as(floats[0])
        own.register_hook(lambda gradient: None if gradient is None else _show(number, gradient))  # type: ignore[no-untyped-call]
    return _replaced((args, kwargs), floats[0], own)


def _replaced(nest: Any, old: torch.Tensor, new: torch.Tensor) -> Any:
    return _compat.tree_map_only(torch.Tensor, lambda each: new if each is old else each, nest)


@torch.library.custom_op("ringfault::show", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
def _show_operator(number: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    shown = _show(number, tensor)
    return tensor.clone() if shown is tensor else shown


_show_operator.register_fake(lambda _number, tensor: torch.empty_like(tensor))
_show_operator.register_autograd(lambda _context, gradient: (None, gradient))


@functools.cache
def _pass_shards_through() -> None:
    """Lets the operator work on a DTensor's local tensor, whatever its placements."""
    from torch.distributed.tensor import DTensor

    def rule(_class: Any, _operator: Any, _types: Any, args: Any, _kwargs: Any) -> torch.Tensor:
        number, tensor = args
        return _compat.with_local(tensor, partial(_show_operator, number))

    _show_operator.register_torch_dispatch(DTensor, rule)


class _ShowGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, number: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(number)
        return tensor.clone()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, _show_operator(context.saved_tensors[0], gradient)
