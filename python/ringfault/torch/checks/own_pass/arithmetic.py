"""Counts the arithmetic of a step's products and attention, and how much of it was checked."""

import collections
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch

from ringfault.torch.checks.readout import Readout
from ringfault.torch.operators import Call

_FP8 = ("_scaled_mm", "_scaled_mm_v2", "_scaled_grouped_mm", "_scaled_grouped_mm_v2")
# Operators that no check covers, by what the report calls them.
UNCOVERED = {
    **{f"aten::{name}": "fp8 and fp4 products" for name in _FP8},
    "aten::_int_mm": "int8 products",
    "aten::_addmm_activation": "products with a fused activation function",
    "aten::convolution": "convolutions",
    "aten::convolution_backward": "convolutions",
}


class Arithmetic:
    """In floating-point operations, of one step."""

    def __init__(self) -> None:
        self.total = self.checked = 0.0
        # Amounts of checked arithmetic that only the device knows.
        self.checked_on_device: list[torch.Tensor] = []
        self.uncovered: set[str] = set()
        # How often a matrix of each shape was a factor.
        self.factors: collections.Counter[tuple[int, ...]] = collections.Counter()

    def add_product(self, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        rows, depth = a.shape[-2:]
        # Groups that divide a dimension among them add up to one product of the whole size.
        batch = out.shape[0] if a.dim() == b.dim() == 3 else 1
        self.total += 2 * batch * rows * depth * b.shape[-1]
        self.factors[_shape(a)] += 1
        self.factors[_shape(b)] += 1

    def add_uncovered(self, call: Call, result: Any) -> None:
        self.uncovered.add(UNCOVERED[call.name])
        if call.name == "aten::convolution":
            self.total += 2 * result.numel() * math.prod(call.args[1].shape[1:])
        elif call.name == "aten::convolution_backward":
            gradients = sum(each is not None for each in result[:2])
            self.total += 2 * gradients * call.args[0].numel() * math.prod(call.args[2].shape[1:])
        else:
            first = int(call.name == "aten::_addmm_activation")
            self.add_product(call.args[first], call.args[first + 1], result)

    def unseen(self, weights: Mapping[str, torch.Size]) -> list[str]:
        """The weight matrices that have not all been factors, as with kernels in Triton."""
        shapes = {name: tuple(sorted(shape[-2:])) for name, shape in weights.items()}
        left = self.factors.copy()
        unseen = []
        for name, shape in shapes.items():
            left[shape] -= 1
            unseen += [name] if left[shape] < 0 else []
        return unseen

    def finish(self, readout: Readout) -> Callable[[], float]:
        """Returns what reads the amount that was checked."""
        if not self.checked_on_device:
            return lambda: self.checked
        amount = readout.number(torch.stack(self.checked_on_device).sum())
        return lambda: self.checked + amount.number()


def _shape(matrices: torch.Tensor) -> tuple[int, ...]:
    rows, columns = matrices.shape[-2:]
    return (rows, columns) if rows <= columns else (columns, rows)
