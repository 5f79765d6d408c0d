"""Sends any nest of objects to another rank. A device's tensors stay on the device."""

import io
import pickle
from collections.abc import Callable
from typing import Any

import torch

from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.tensor_copy import MemoryLayout, bytes_of, from_bytes


def exchange(
    peers: Peers, value: object, target: int, source: int | None, device: torch.device
) -> Any:
    """Collective. Sends `value` to `target`, and returns what `source` has sent. Both may be None.

    A rank that no other names as its source gives -1 as its target.
    """
    sent = received = None if value is None else pack(value, device)
    if peers.size > 1:
        sizes = peers.swap(sent and [part.numel() for part in sent], target, source)
        if source != peers.rank:
            received = None
            if sizes is not None:
                header = torch.empty(sizes[0], dtype=torch.uint8, device="cpu")
                received = header, torch.empty(sizes[1], dtype=torch.uint8, device=device)
        # A rank that had no room says so here, before another waits for it.
        peers.barrier()
        for part in (0, 1) if source != peers.rank else ():
            peers.pass_on(sent and sent[part], target, received and received[part], source or 0)
    return None if received is None else unpack(*received)


def pack(value: object, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Bytes for the host, and the bytes of the device's tensors."""
    parts = [torch.empty(0, dtype=torch.uint8, device=device)]
    size = 0

    def set_aside(thing: Any) -> tuple[Any, ...] | None:
        nonlocal size
        if not is_plain_tensor(thing) or thing.device != device:
            return None
        parts.append(bytes_of(thing))
        start, size = size, size + parts[-1].numel()
        return start, size, thing.dtype, MemoryLayout.of(thing), thing.requires_grad

    header = bytearray(dump(value, set_aside))
    return torch.frombuffer(header, dtype=torch.uint8), torch.cat(parts)


def unpack(header: torch.Tensor, payload: torch.Tensor) -> Any:
    def find(place: tuple[Any, ...]) -> torch.Tensor:
        start, end, dtype, layout, requires_grad = place
        return from_bytes(payload[start:end], dtype, layout).requires_grad_(requires_grad)

    return load(header.numpy().tobytes(), find)


def is_plain_tensor(thing: Any) -> bool:
    if type(thing) not in (torch.Tensor, torch.nn.Parameter):
        return False
    return thing.layout == torch.strided and not (thing.is_nested or thing.is_quantized)


def dump(value: object, set_aside: Callable[[Any], object]) -> bytes:
    """Pickles it. Where `set_aside` gives a key for an object, the key is stored in its place."""

    class Pickler(pickle.Pickler):
        persistent_id = staticmethod(set_aside)

    stream = io.BytesIO()
    Pickler(stream).dump(value)
    return stream.getvalue()


def load(data: bytes, find: Callable[[Any], object]) -> Any:
    class Unpickler(pickle.Unpickler):
        persistent_load = staticmethod(find)

    return Unpickler(io.BytesIO(data)).load()
