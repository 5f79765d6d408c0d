"""Shows the output of each matrix product and each attention of a training pass, as it is made."""

import itertools
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from ringfault.torch import _compat, operators
from ringfault.torch.faults import hooks
from ringfault.torch.faults.module_hooks import Point, Remove, is_training, listen
from ringfault.torch.faults.places import Places, matrices_of
from ringfault.torch.faults.strike import memory_of
from ringfault.torch.taps import floats_in

_ATTENTION = tuple(name.removesuffix("_backward") for name in operators.ATTENTION_BACKWARD)
# The key in the metadata of an autograd node that holds the module which made the node.
_MODULE = "ringfault_module"


@dataclass(frozen=True)
class Product:
    """`number` counts from 0 at the start of the model's latest forward pass.

    `module` is the innermost module that computes it, and `role` is as the key `during` has it.
    Both are empty where they are not followed. The output is a matrix of `shape`, whose columns
    are those of the `parts`, side by side. `tokens` is the rows of the pass's first product.
    """

    number: int
    module: str
    role: str
    parts: list[torch.Tensor]
    shape: tuple[int, int]
    tokens: int

    @property
    def name(self) -> str:
        return self.module or f"product.{self.number}"

    @contextmanager
    def as_matrix(self) -> Iterator[torch.Tensor]:
        """What is written into the matrix reaches the output."""
        if len(self.parts) == 1:
            yield self.parts[0]
            return
        pieces = [part.reshape(self.shape[0], -1) for part in self.parts]
        matrix = torch.cat(pieces, dim=1)
        yield matrix
        widths = [piece.shape[1] for piece in pieces]
        for part, piece in zip(self.parts, matrix.split(widths, dim=1), strict=True):  # type: ignore[no-untyped-call]
            part.data.copy_(piece.reshape(part.shape))


def on_products(places: Places, action: Callable[[Product], None], by_module: bool) -> Remove:
    """With `by_module`, the products have their module and role, which compiled code hides."""
    follower = _Follower(places, action, by_module)
    names = (*operators.PRODUCTS, *_ATTENTION, *operators.ATTENTION_BACKWARD)
    removes = [operators.Wrapping(names, follower.wrap, beneath=True).remove]
    for stage in places.stages:
        removes.append(listen(stage, Point.ENTRY, partial(follower.enter_pass, stage)))
        removes.append(listen(stage, Point.EXIT, follower.leave_pass))
    for name, module in followed_modules(places).items() if by_module else ():
        removes.append(listen(module, Point.ENTRY, partial(follower.enter_module, name)))
        removes.append(listen(module, Point.EXIT, follower.leave_module))
    return hooks.together(removes)


def followed_modules(places: Places) -> dict[str, nn.Module]:
    return {name: m for name, m in places.modules.items() if not isinstance(m, nn.ModuleList)}


class _Follower:
    def __init__(self, places: Places, action: Callable[[Product], None], by_module: bool) -> None:
        self._places, self._action, self._by_module = places, action, by_module
        # The thread that is in a training pass of the model, if any is.
        self._thread: int | None = None
        # The modules whose forward pass is running, each with the number of its first node.
        self._running: list[tuple[str, int]] = []
        self._count = self._tokens = 0

    def enter_pass(self, stage: nn.Module, *_: Any) -> None:
        if is_training(stage) and not hooks.in_backward():
            self._thread, self._count = threading.get_ident(), 0

    def leave_pass(self, *_: Any) -> None:
        self._thread = None

    def enter_module(self, name: str, *_: Any) -> None:
        self._running.append((name, _compat.next_node_number()))

    def leave_module(self, _args: Any, _kwargs: Any, output: Any) -> None:
        if self._running:
            name, first_node = self._running.pop()
            for node in hooks.nodes_since(first_node, output):
                node.metadata.setdefault(_MODULE, name)

    def wrap(self, call: operators.Call, run: Callable[[], Any]) -> Any:
        result = run()
        if not self._is_training(call) or _compat.is_inside_compiler():
            return result
        for parts, shape in _matrices_in(call, result):
            if self._count == 0:
                self._tokens = shape[0]
            module, role = self._origin(call, parts[0]) if self._by_module else ("", "")
            self._count += 1
            self._action(Product(self._count - 1, module, role, parts, shape, self._tokens))
        return result

    def _is_training(self, call: operators.Call) -> bool:
        """The arithmetic of the optimizer, the checks and the data loader is left alone."""
        if self._thread == threading.get_ident() or hooks.in_backward():
            return True
        # A loss may have products of its own, outside the model.
        return torch.is_grad_enabled() and any(x.requires_grad for x in floats_in(call.args))

    def _origin(self, call: operators.Call, output: torch.Tensor) -> tuple[str, str]:
        if self._running or not hooks.in_backward():
            return self._running[-1][0] if self._running else "", hooks.forward_role()
        name = _compat.current_node().metadata.get(_MODULE, "")
        # Only activation checkpointing turns gradients on in a backward pass.
        if torch.is_grad_enabled():
            return "", "recomputed"
        weights = matrices_of(self._places.modules[name]) if name in self._places.modules else []
        is_of_weight = call.name in operators.PRODUCTS and any(
            _is_gradient_of(memory_of(weight), output, call) for weight in weights
        )
        return name, "weight_gradient" if is_of_weight else "backward"


def _matrices_in(
    call: operators.Call, result: Any
) -> Iterator[tuple[list[torch.Tensor], tuple[int, int]]]:
    """A batch of matrices counts as one, with their rows one below the other."""
    if call.name in operators.PRODUCTS:
        if result.is_floating_point() and result.numel():
            yield [result], (result.numel() // result.shape[-1], result.shape[-1])
        return
    # As in the built-in trainer, attention has a row for each token, which holds all heads. The
    # gradients of the queries, keys and values lie side by side if they have the same tokens.
    outputs = result[: 1 if call.name in _ATTENTION else 3]
    by_token = [each.transpose(-3, -2) for each in outputs if each is not None and each.numel()]
    for rows, group in itertools.groupby(by_token, lambda each: math.prod(each.shape[:-2])):
        parts = list(group)
        yield parts, (rows, sum(part.numel() for part in parts) // rows)


def _is_gradient_of(weight: torch.Tensor, output: torch.Tensor, call: operators.Call) -> bool:
    """A weight's gradient has the weight's shape, and the weight is not one of its factors.

    The values decide, since autocast gives the product a copy of the weight.
    """

    def aligned(tensor: torch.Tensor) -> list[torch.Tensor]:
        turns = [tensor, tensor.mT] if tensor.dim() > 1 else []
        return [each for each in turns if each.shape in (weight.shape, weight.shape[-2:])]

    return bool(aligned(output)) and not any(
        torch.isclose(factor, weight.detach().to(factor), 0, 0, True).flatten(-2).all(-1).any()
        for argument in floats_in(call.args)
        for factor in aligned(argument)
    )
