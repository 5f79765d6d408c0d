"""Applies a C++ fault model to a tensor of any layout."""

from dataclasses import dataclass

import torch

from ringfault._native import InputError
from ringfault._native import faults as native
from ringfault.torch.kernels import borrow, local, on

_BITS_OF = {torch.float32: torch.int32, torch.bfloat16: torch.int16, torch.float16: torch.int16}
_BITWISE_KINDS = ("flip", "stuck", "random")


@dataclass(frozen=True)
class Hit:
    indices: range
    before: torch.Tensor
    after: torch.Tensor

    @property
    def changed(self) -> int:
        bits = _BITS_OF[self.before.dtype]
        return int((self.before.view(bits) != self.after.view(bits)).sum())


def bits_of(tensor: torch.Tensor) -> int | None:
    """The width of its elements, if a fault can strike it."""
    usable = tensor.dtype in _BITS_OF and tensor.layout == torch.strided and local(tensor).numel()
    return 8 * tensor.element_size() if usable else None


def strike(
    fault: native.Fault, tensor: torch.Tensor, span: tuple[int, int, int], occasion: int
) -> Hit:
    """In place, and unseen by autograd's count of writes, as a fault in the hardware is."""
    if bits_of(tensor) is None:
        raise InputError(
            f"{fault.where('tensor')}: {fault.tensor} is {tensor.dtype} and {tensor.layout} at "
            f"the site {fault.site}; the PyTorch injector strikes dense fp32, bf16 and fp16"
        )
    stored = local(tensor).data
    flat = stored.contiguous().view(-1)
    index, count, stride = span
    indices = range(index, index + count * stride, stride)
    elements = slice(indices.start, indices.stop, stride)
    before = flat[elements].clone()
    # The kernels have no fp16. Its bits lie as bf16's do, and its values fit in fp32.
    values = flat
    if flat.dtype == torch.float16:
        values = flat.view(torch.bfloat16) if fault.kind in _BITWISE_KINDS else flat.float()
    with on(flat.device):
        fault.apply(borrow(values), span, occasion)
    if values.element_size() > flat.element_size():
        flat[elements] = values[elements]
        if fault.kind == "set" and flat[index].isinf() and not values[index].isinf():
            raise InputError(f"{fault.where('value')}: is too large for fp16")
    if not stored.is_contiguous():
        stored.copy_(flat.view(stored.shape))
    return Hit(indices, before, flat[elements].clone())
