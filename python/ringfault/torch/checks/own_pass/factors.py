"""Cuts a call of one of PyTorch's products into plain products of two matrices."""

from collections.abc import Iterator
from typing import NamedTuple

import torch

from ringfault.torch.operators import Call


class Product(NamedTuple):
    """out = a b + addend. `used` is the share of it that is not padding, where there is any."""

    a: torch.Tensor
    b: torch.Tensor
    out: torch.Tensor
    addend: torch.Tensor | None = None
    used: torch.Tensor | None = None


class Factors:
    """Make it before the operator runs."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._has_addend = "add" in call.name
        self.a, self.b = call.args[self._has_addend : self._has_addend + 2]
        self._addend: torch.Tensor | None = None
        self._ends = call.by_name().get("offs") if call.name == "aten::_grouped_mm" else None
        # The number of plain products.
        self.count = self.a.shape[0] if self.a.dim() == 3 else 1
        if self._ends is not None:
            self.count = len(self._ends)

    def keep_addend(self) -> None:
        """Call it before the operator runs, which may write its result over the addend."""
        beta = self._call.kwargs.get("beta", 1)
        if not self._has_addend or beta == 0:
            return
        addend, out = self._call.args[0], self._call.kwargs.get("out")
        is_overwritten = self._call.name.endswith("_") or (
            out is not None and out.untyped_storage() is addend.untyped_storage()
        )
        self._addend = addend.float() * beta if beta != 1 or is_overwritten else addend

    def products(self, out: torch.Tensor, chosen: list[int]) -> Iterator[Product]:
        for index in chosen:
            product = self._part(out, index) if self._ends is None else self._group(out, index)
            if (alpha := self._call.kwargs.get("alpha", 1)) != 1:
                product = product._replace(a=product.a.float() * alpha)
            if product.a.numel() and product.b.numel():
                yield product

    def _part(self, out: torch.Tensor, index: int) -> Product:
        if out.dim() == 2:
            return Product(self.a, self.b, out, self._addend)
        addend = None if self._addend is None else self._addend.expand_as(out)[index]
        return Product(self.a[index], self.b[index], out[index], addend)

    def _group(self, out: torch.Tensor, index: int) -> Product:
        """The groups divide the rows, the columns or the depth among them."""
        a, b = self.a, self.b
        assert self._ends is not None
        length = a.shape[0] if b.dim() == 3 else b.shape[1] if a.dim() == 3 else a.shape[1]
        group = Group(self._ends, index, length, whole=out.dim() == 3)
        if b.dim() == 3:
            return Product(group.of(a, 0), b[index], group.of(out, 0), used=group.used)
        if a.dim() == 3:
            return Product(a[index], group.of(b, 1), group.of(out, 1), used=group.used)
        result = out[index] if group.used is None else torch.where(group.used > 0, out[index], 0)
        return Product(group.of(a, 1), group.of(b, 0), result, used=group.used)


def is_on_the_host(tensor: torch.Tensor) -> bool:
    return tensor.device.type == "cpu"


class Group:
    """One group's range of a dimension.

    Only a wait could tell the host where a GPU's group begins and ends. So there the group is
    copied into a window of twice the mean group's length, and padded with zeros. What does not fit
    is not checked. With `whole`, nothing of a group is checked unless all of it fits.
    """

    def __init__(self, ends: torch.Tensor, index: int, length: int, whole: bool) -> None:
        self.used: torch.Tensor | None = None
        begin, end = ends[index - 1] if index else ends.new_zeros(()), ends[index]
        if is_on_the_host(ends):
            self._range = int(begin.numpy()), int((end - begin).numpy())
            return
        window = min(length, -(-2 * length // len(ends)))
        places = begin + torch.arange(window, device=ends.device)
        self._inside = (places < end) & (end - begin <= window) if whole else places < end
        self._places, self.used = places.clamp(max=length - 1), self._inside.double().mean()

    def of(self, matrix: torch.Tensor, dimension: int) -> torch.Tensor:
        if self.used is None:
            return matrix.narrow(dimension, *self._range)
        inside = self._inside.unsqueeze(1 - dimension)
        return torch.where(inside, matrix.index_select(dimension, self._places), 0)
