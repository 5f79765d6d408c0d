"""Applies a C++ fault model to a tensor of any layout."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ringfault._native import InputError
from ringfault._native import faults as native
from ringfault.torch.kernels import borrow, local, on, summarize

_BITS_OF = {torch.float32: torch.int32, torch.bfloat16: torch.int16, torch.float16: torch.int16}
_BITWISE_KINDS = ("flip", "stuck", "random")

# The first element, the count and the stride.
Span = tuple[int, int, int]


@dataclass(frozen=True)
class Hit:
    indices: Sequence[int]
    before: torch.Tensor
    after: torch.Tensor

    @property
    def changed(self) -> int:
        bits = _BITS_OF[self.before.dtype]
        return int((self.before.view(bits) != self.after.view(bits)).sum())

    def shift(self, usual_size: float) -> float:
        """The furthest that an element moved, over `usual_size`. It is infinite for a NaN."""
        moved = self.after != self.before
        distances = (self.after[moved].double() - self.before[moved].double()).abs() / usual_size
        return float(distances.nan_to_num(math.inf, math.inf).max()) if moved.any() else 0


def bits_of(tensor: torch.Tensor) -> int | None:
    """The width of its elements, if a fault can strike it."""
    usable = tensor.dtype in _BITS_OF and tensor.layout == torch.strided and local(tensor).numel()
    return 8 * tensor.element_size() if usable else None


def memory_of(tensor: Any) -> torch.Tensor:
    """The very tensor that holds this rank's elements, once any collective has delivered them."""
    with torch.no_grad():
        tensor = tensor.to_local() if hasattr(tensor, "to_local") else tensor
        return tensor.wait() if hasattr(tensor, "wait") else tensor  # type: ignore[no-any-return]


def root_mean_square(tensor: torch.Tensor) -> float:
    return summarize(tensor).norm / math.sqrt(tensor.numel())


def refuse_other_types(fault: native.Fault, tensor: torch.Tensor) -> None:
    if bits_of(tensor) is None:
        raise InputError(
            f"{fault.where('tensor')}: {fault.tensor} is {tensor.dtype} and {tensor.layout} at "
            f"the site {fault.site}; the PyTorch injector strikes dense fp32, bf16 and fp16"
        )


def runs_of_unit(fault: native.Fault, output: torch.Tensor, shape: tuple[int, int]) -> list[Span]:
    """The elements that the fault's unit gets wrong in a product's output."""
    assert fault.unit is not None
    values = output.float() if output.dtype == torch.float16 else output
    with on(output.device):
        return fault.unit.runs_in(borrow(values.contiguous()), shape)


def strike(fault: native.Fault, tensor: torch.Tensor, spans: Sequence[Span], occasion: int) -> Hit:
    """In place, and unseen by autograd's count of writes, as a fault in the hardware is.

    A tensor whose elements overlap, such as the gradient of a sum, first gets memory of its own.
    """
    if _overlaps(tensor):
        tensor.data = tensor.data.contiguous()
    stored = tensor.data
    flat = stored.contiguous().view(-1)
    ranges = [range(index, index + count * stride, stride) for index, count, stride in spans]
    indices: Sequence[int]
    elements: slice | torch.Tensor
    if len(ranges) == 1:
        indices, elements = ranges[0], slice(ranges[0].start, ranges[0].stop, ranges[0].step)
    else:
        indices = [index for each in ranges for index in each]
        elements = torch.tensor(indices, dtype=torch.int64, device=flat.device)
    before = flat[elements].clone()
    # The kernels have no fp16. Its bits lie as bf16's do, and its values fit in fp32.
    values = flat
    if flat.dtype == torch.float16:
        values = flat.view(torch.bfloat16) if fault.kind in _BITWISE_KINDS else flat.float()
    with on(flat.device):
        borrowed = borrow(values)
        for span in spans:
            fault.apply(borrowed, span, occasion)
    if values.element_size() > flat.element_size():
        flat[elements] = values[elements].to(flat.dtype)
        if fault.kind == "set" and (flat[elements].isinf() > values[elements].isinf()).any():
            raise InputError(f"{fault.where('value')}: is too large for fp16")
    if not stored.is_contiguous():
        stored.copy_(flat.view(stored.shape))
    return Hit(indices, before, flat[elements].clone())


def _overlaps(tensor: torch.Tensor) -> bool:
    reach = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += (size - 1) * stride
    return False
