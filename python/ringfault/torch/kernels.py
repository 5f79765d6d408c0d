"""Our C++ and CUDA kernels on PyTorch's tensors, through DLPack and in the current stream."""

import contextlib
import functools
import math
import os
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from ringfault._native import InputError
from ringfault._native import kernels as native

SUMMARY_WORDS = 5
_SUMMARY = struct.Struct("=dQqqd")


@dataclass(frozen=True)
class Summary:
    """What one pass over a tensor finds. `largest_magnitude` is of the finite elements."""

    sum_of_squares: float
    fingerprint: int
    nans: int
    infinities: int
    largest_magnitude: float

    @property
    def nonfinite(self) -> int:
        return self.nans + self.infinities

    @property
    def norm(self) -> float:
        return math.sqrt(self.sum_of_squares)


def fingerprint(tensor: torch.Tensor) -> int:
    """The 64-bit fingerprint of the tensor's bytes in row-major order. It waits for a GPU."""
    return int(queue_fingerprints([tensor]).item()) % 2**64


def summarize(tensor: torch.Tensor) -> Summary:
    """It waits for a GPU."""
    return read_summaries(queue_summaries([tensor]))[0]


def queue_fingerprints(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """An int64 for each tensor, on their device. It does not wait for a GPU."""
    return _queue(_fingerprint_into, tensors, 1).view(-1)


def queue_summaries(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """A row of int64 for each tensor, on their device, that holds the bytes of a C++ Summary.

    It does not wait for a GPU. A tensor of another type is summarized as its fp32 copy, in which
    an fp64 value past fp32's range is fp32's largest.
    """
    return _queue(_summarize_into, tensors, SUMMARY_WORDS)


def read_summaries(rows: torch.Tensor) -> list[Summary]:
    return summaries_in(rows.cpu().numpy().tobytes())


def summaries_in(data: bytes) -> list[Summary]:
    return [Summary(*row) for row in _SUMMARY.iter_unpack(data)]


def device_of(device: torch.device) -> native.Device:
    """Our device that works in the current stream of PyTorch's. One thread may use it at a time."""
    if device.type == "cuda":
        stream = torch.cuda.current_stream(device)
        return _open("cuda", stream.device_index, stream.cuda_stream)
    if device.type != "cpu":
        raise InputError(f"ringfault has kernels for cpu and cuda, and none for {device}")
    kind = os.environ.get("RINGFAULT_HOST_DEVICE") or "cpu"
    if kind not in ("cpu", "cuda-emulated"):
        raise InputError(f"RINGFAULT_HOST_DEVICE is '{kind}', and must be cpu or cuda-emulated")
    return _open(kind, 0, 0)


def borrow(tensor: torch.Tensor) -> native.Borrowed:
    """A contiguous tensor's own memory, for C++ to read or write."""
    return native.Borrowed(device_of(tensor.device), to_dlpack(tensor.detach()))


def scratch_for(tensor: torch.Tensor, ours: native.Device) -> native.Borrowed:
    """The memory that one summary of an fp32 tensor needs between its passes.

    It comes from PyTorch's allocator, which may hold all of the GPU's memory and which works during
    a graph capture. It may be dropped as soon as the summary is queued, because the allocator
    reuses it only for later work in the same stream.
    """
    memory = torch.empty(
        native.scratch_bytes(tensor.numel()), dtype=torch.uint8, device=tensor.device
    )
    return native.Borrowed(ours, to_dlpack(memory))


def on(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """For around calls into C++, which selects a tensor's GPU and does not go back."""
    return torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext()


def local(tensor: torch.Tensor) -> torch.Tensor:
    """This rank's shard of a DTensor, and any other tensor as it is; both outside autograd."""
    tensor = tensor.detach()
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor


@functools.cache
def _open(kind: str, ordinal: int, stream: int) -> native.Device:
    return native.Device(kind, ordinal, stream)


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    tensor = local(tensor)
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    return tensor.resolve_conj().resolve_neg().contiguous()


def _as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    tensor = _dense(tensor.int_repr() if tensor.is_quantized else tensor)
    if tensor.dtype == torch.float32:
        return tensor
    # DLPack lacks some types. A tensor of one element is contiguous with any stride.
    return tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8)


def as_floats(tensor: torch.Tensor) -> torch.Tensor:
    tensor = _dense(tensor)
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor)
    if tensor.dtype == torch.float64:
        largest = torch.finfo(torch.float32).max
        tensor = torch.where(tensor.isinf(), tensor, tensor.clamp(-largest, largest))
    return tensor.float()


def _fingerprint_into(row: native.Borrowed, tensor: torch.Tensor, ours: native.Device) -> None:
    native.fingerprint(native.Borrowed(ours, to_dlpack(_as_bytes(tensor))), row)


def _summarize_into(row: native.Borrowed, tensor: torch.Tensor, ours: native.Device) -> None:
    floats = as_floats(tensor)
    native.summarize(native.Borrowed(ours, to_dlpack(floats)), row, scratch_for(floats, ours))


def _queue(
    kernel: Callable[[native.Borrowed, torch.Tensor, native.Device], None],
    tensors: Sequence[torch.Tensor],
    words: int,
) -> torch.Tensor:
    device = tensors[0].device if tensors else torch.device("cpu")
    out = torch.empty(len(tensors), words, dtype=torch.int64, device=device)
    with on(device):
        ours = device_of(device)
        # One at a time, so that there is never more than one converted copy.
        for tensor, row in zip(tensors, out.unbind(), strict=True):
            if tensor.device != device:
                raise InputError(f"the tensors are on {device} and {tensor.device}, not on one")
            kernel(native.Borrowed(ours, to_dlpack(row)), tensor, ours)
    return out
