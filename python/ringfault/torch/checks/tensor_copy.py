"""Copies a tensor with its strides and alignment, since a GPU chooses its kernels by those."""

from typing import NamedTuple

import torch

# What PyTorch's allocators guarantee, in bytes. No kernel can ask for more.
_HOST_ALIGNMENT, _GPU_ALIGNMENT = 64, 512
# A view that skips more memory than this, such as a column of a whole data set, is packed closer.
_MOST_SKIPPED_BYTES = 2**24


class MemoryLayout(NamedTuple):
    """`offset` is the number of elements between an aligned address and the first element."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @staticmethod
    def of(tensor: torch.Tensor) -> "MemoryLayout":
        offset = tensor.data_ptr() % _alignment(tensor) // tensor.element_size()
        return MemoryLayout(tuple(tensor.shape), tensor.stride(), offset)

    @property
    def span(self) -> int:
        """The number of elements from the first to the last, with the gaps between them."""
        steps = zip(self.shape, self.strides, strict=True)
        return 0 if 0 in self.shape else 1 + sum((size - 1) * stride for size, stride in steps)


def copy_of(tensor: torch.Tensor) -> torch.Tensor:
    source, layout = tensor.detach(), MemoryLayout.of(tensor)
    if (layout.span - source.numel()) * source.element_size() > _MOST_SKIPPED_BYTES:
        layout = _packed_closer(layout, _alignment(source) // source.element_size())
    copy = source.new_zeros(layout.offset + layout.span).as_strided(*layout)
    # copy_ refuses to write a broadcast dimension more than once.
    once = tuple(slice(1 if stride == 0 else None) for stride in layout.strides)
    copy[once].copy_(source[once])
    return copy.detach().requires_grad_(tensor.requires_grad)


def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    """The memory that the tensor spans."""
    return tensor.detach().as_strided((MemoryLayout.of(tensor).span,), (1,)).view(torch.uint8)


def from_bytes(data: torch.Tensor, dtype: torch.dtype, layout: MemoryLayout) -> torch.Tensor:
    memory = torch.empty(layout.offset + layout.span, dtype=dtype, device=data.device)
    memory[layout.offset :].view(torch.uint8).copy_(data)
    return memory.as_strided(*layout).detach()


def _alignment(tensor: torch.Tensor) -> int:
    return _HOST_ALIGNMENT if tensor.device.type == "cpu" else _GPU_ALIGNMENT


def _packed_closer(layout: MemoryLayout, aligned: int) -> MemoryLayout:
    """Takes multiples of `aligned` elements out of each gap, so every element keeps its alignment.

    A gap stays a gap, so a view that was not contiguous does not become so.
    """
    strides, extent = list(layout.strides), 1
    for dimension in sorted(range(len(strides)), key=strides.__getitem__):
        if strides[dimension] > extent:
            strides[dimension] = extent + 1 + (strides[dimension] - extent - 1) % aligned
        extent += (layout.shape[dimension] - 1) * strides[dimension]
    return layout._replace(strides=tuple(strides))
