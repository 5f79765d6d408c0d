"""Fingerprints tensors when they have been written, and again before they are used."""

from collections.abc import Callable, Iterable
from enum import IntEnum

import torch

from ringfault.torch import _compat, kernels
from ringfault.torch.checks.readout import Reading, Readout


class Sealed(IntEnum):
    """As in detect/catalog/measurements.hpp."""

    WEIGHTS = 0
    OPTIMIZER = 1
    OWN_GRADIENT = 2
    REDUCED_GRADIENT = 3


def _stamp(tensor: torch.Tensor) -> tuple[int, int]:
    address = 0 if tensor.is_sparse else kernels.local(tensor).data_ptr()
    return _compat.version_of(tensor), address


class Seals:
    """A tensor that the script has changed in place is skipped. PyTorch counts such writes."""

    def __init__(self, readout: Readout) -> None:
        self._readout = readout
        self._set: dict[Sealed, tuple[list[torch.Tensor], list[tuple[int, int]], Reading]] = {}
        self._opened: list[tuple[Sealed, list[int], Reading, Reading]] = []

    def has(self, what: Sealed) -> bool:
        return what in self._set

    def set(self, what: Sealed, tensors: Iterable[torch.Tensor | None]) -> None:
        kept = [tensor for tensor in tensors if tensor is not None]
        self._set[what] = kept, [_stamp(each) for each in kept], self._readout.fingerprints(kept)

    def open(self, what: Sealed) -> None:
        if what not in self._set:
            return
        tensors, stamps, before = self._set.pop(what)
        places = [place for place, each in enumerate(tensors) if _stamp(each) == stamps[place]]
        after = self._readout.fingerprints([tensors[place] for place in places])
        self._opened.append((what, places, before, after))

    def take(self) -> Callable[[], int]:
        """The result reads a bit for each broken seal, of those opened since the last call."""
        opened, self._opened = self._opened, []

        def broken() -> int:
            bits = 0
            for what, places, before, after in opened:
                words = before.words()
                if [words[place] for place in places] != after.words():
                    bits |= 1 << what
            return bits

        return broken

    def clear(self) -> None:
        self._set, self._opened = {}, []
