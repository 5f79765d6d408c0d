"""Measurements stay on the device until one is needed, and then all come over in one transfer."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from ringfault._native import guard as native
from ringfault._native.kernels import Borrowed
from ringfault.torch import kernels


class Totals(NamedTuple):
    """Of a list of tensors. `nonfinite` has the positions of those with NaN or Inf."""

    fingerprint: int
    norm: float
    largest: float
    nans: int
    infinities: int
    sketch: bytes
    nonfinite: list[int]


class Reading:
    def __init__(self, readout: "Readout") -> None:
        self._readout = readout
        self.arrived: bytes | None = None

    def data(self) -> bytes:
        if self.arrived is None:
            self._readout.fetch()
        assert self.arrived is not None
        return self.arrived

    def number(self) -> float:
        return float(np.frombuffer(self.data(), np.float64)[0])

    def words(self) -> list[int]:
        return list(np.frombuffer(self.data(), np.uint64).tolist())

    def summaries(self) -> list[kernels.Summary]:
        return kernels.summaries_in(self.data())


class Readout:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._waiting: list[tuple[Reading, torch.Tensor]] = []

    def add(self, tensor: torch.Tensor) -> Reading:
        """The tensor is read as it is at the next fetch."""
        reading = Reading(self)
        flat = tensor.reshape(-1)
        if flat.numel() == 0:
            reading.arrived = b""
        elif flat.device == self.device:
            self._waiting.append((reading, flat.view(torch.uint8)))
        else:
            reading.arrived = flat.numpy(force=True).tobytes()
        return reading

    def number(self, value: torch.Tensor | float) -> Reading:
        """The mean of a tensor's elements, as they are now."""
        if isinstance(value, torch.Tensor):
            return self.add(kernels.local(value).double().mean())
        reading = Reading(self)
        reading.arrived = np.float64(value).tobytes()
        return reading

    def fingerprints(self, tensors: Sequence[torch.Tensor]) -> Reading:
        return self.add(kernels.queue_fingerprints(tensors))

    def summaries(self, tensors: Sequence[torch.Tensor]) -> Reading:
        return self.add(kernels.queue_summaries(tensors))

    def fetch(self) -> None:
        """The only place where the guard waits for a GPU."""
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return
        data = torch.cat([tensor for _, tensor in waiting]).cpu().numpy().tobytes()
        start = 0
        for reading, tensor in waiting:
            reading.arrived = data[start : start + tensor.numel()]
            start += tensor.numel()


class TensorStats:
    """Measures lists of tensors that are shaped like `pattern`.

    Without `random_signs`, a sketch has plain sums and sums of magnitudes.
    """

    def __init__(
        self, pattern: Iterable[torch.Tensor], readout: Readout, random_signs: bool = True
    ) -> None:
        self.readout = readout
        self.native = native.TensorStats(
            [t.numel() * (2 if t.is_complex() else 1) for t in pattern], random_signs
        )

    def of(self, tensors: Iterable[torch.Tensor | None], sketched: bool) -> Reading:
        table = StatsTable(self, sketched)
        for index, tensor in enumerate(tensors):
            if tensor is not None:
                table.measure(index, tensor)
        return table.finish()

    def totals(self, readings: Iterable[Reading]) -> Totals:
        return Totals(*self.native.add_up([reading.data() for reading in readings]))


class StatsTable:
    """One list's measurements, which may be taken in any order, thread and stream."""

    def __init__(self, stats: TensorStats, sketched: bool) -> None:
        self._stats = stats
        self._device = stats.readout.device
        size = stats.native.table_bytes(sketched)
        self._table = torch.zeros(size, dtype=torch.uint8, device=self._device)

    def measure(self, index: int, tensor: torch.Tensor) -> None:
        # This runs for every tensor in every step, so the usual kind is spared the conversions.
        plain = type(tensor) is torch.Tensor and tensor.dtype is torch.float32
        if not (plain and tensor.layout is torch.strided and tensor.is_contiguous()):
            tensor = kernels.as_floats(tensor)
        with kernels.on(self._device):
            ours = kernels.device_of(self._device)
            values, table = to_dlpack(tensor.detach()), to_dlpack(self._table)
            scratch = kernels.scratch_for(tensor, ours)
            self._stats.native.measure(
                index, Borrowed(ours, values), Borrowed(ours, table), scratch
            )

    def finish(self) -> Reading:
        return self._stats.readout.add(self._table)
