"""Holds a step's matrix products to their checksums."""

from collections.abc import Callable
from typing import Any

import torch

from ringfault._native import guard as native
from ringfault.torch import kernels
from ringfault.torch.checks.own_pass import labels, precision
from ringfault.torch.checks.own_pass.arithmetic import Arithmetic
from ringfault.torch.checks.own_pass.budget import Budget
from ringfault.torch.checks.own_pass.factors import Factors, Product
from ringfault.torch.checks.own_pass.suspect_log import NO_MEMORY, SuspectLog, memory_of
from ringfault.torch.operators import Call


class Products:
    """`threshold` is None in a step that only counts their arithmetic."""

    def __init__(
        self, threshold: float | None, checks_forward: bool, budget: Budget, arithmetic: Arithmetic
    ) -> None:
        self._is_due, self._checks_forward = threshold is not None, checks_forward
        self._budget, self._arithmetic = budget, arithmetic
        self.log = SuspectLog(threshold or 0)

    def around(self, call: Call, run: Callable[[], Any], attempt: Callable[..., None]) -> Any:
        factors = Factors(call)
        chosen = self._choose(factors)
        if chosen:
            attempt(factors.keep_addend)
        out = run()
        self._arithmetic.add_product(factors.a, factors.b, out)
        if chosen:
            attempt(self._check, factors, out, chosen)
        return out

    def _choose(self, factors: Factors) -> list[int]:
        if not self._is_due or not (self._checks_forward or not labels.is_forward()):
            return []
        if obstacle := precision.why_not_checked(factors.a):
            self._arithmetic.uncovered.add(obstacle)
            return []
        return self._budget.products.take(factors.count)

    def _check(self, factors: Factors, out: torch.Tensor, chosen: list[int]) -> None:
        with kernels.on(out.device), self._budget.timed(out.device):
            sizes = (*factors.a.shape[-2:], factors.b.shape[-1])
            otherwise = "a product of {} x {} by {}".format(*sizes)
            label = labels.label_of_product(factors.a, factors.b, otherwise)
            rounding = precision.rounding_of(factors.a, out.dtype)
            for product in factors.products(out, chosen):
                self._score(product, label, rounding)

    def _score(self, product: Product, label: labels.Label, rounding: native.Rounding) -> None:
        a, b, out, addend, used = product
        (rows, depth), columns, device = a.shape, b.shape[1], out.device
        factors = (
            labels.Factor(tuple(x.shape), x.stride(0) < x.stride(1), x.dtype) for x in (a, b)
        )
        label = label._replace(factors=tuple(factors))
        if a.dtype is not b.dtype or a.dtype is torch.float16:
            a, b = a.float(), b.float()
        (a, a_transposed), (b, b_transposed), out = _as_stored(a), _as_stored(b), _in_rows(out)
        bias = matrix = None
        if addend is not None and addend.shape == (columns,):
            bias = addend.float().contiguous()
        elif addend is not None:
            matrix = _in_rows(addend.expand(rows, columns))
        checked = native.CheckedProduct(
            [NO_MEMORY if each is None else memory_of(each) for each in (a, b, bias, out, matrix)],
            (rows, columns, depth),
            (a_transposed, b_transposed),
            rounding,
        )
        scratch = torch.empty(checked.scratch_count, dtype=torch.float32, device=device)
        ours = kernels.device_of(device)
        room = self.log.add(checked, label, checked.operand_count(depth), device, ours)
        checked.score(ours, memory_of(scratch), room)
        if used is None:
            self._arithmetic.checked += 2 * rows * depth * columns
        else:
            self._arithmetic.checked_on_device.append(used * (2 * rows * depth * columns))


def _as_stored(matrix: torch.Tensor) -> tuple[torch.Tensor, bool]:
    """A matrix without gaps, and whether it lies column by column."""
    if matrix.stride() == (1, matrix.shape[0]):
        return matrix, True
    return matrix.contiguous(), False


def _in_rows(matrix: torch.Tensor) -> torch.Tensor:
    return (matrix.float() if matrix.dtype is torch.float16 else matrix).contiguous()
