"""What the GPU benchmarks share."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Place:
    """Where a benchmark runs. A rehearsal takes the CPU and the emulator, at tiny sizes."""

    rehearsal: bool

    @property
    def device(self) -> str:
        """As PyTorch names it."""
        return "cpu" if self.rehearsal else "cuda"

    @property
    def backend(self) -> str:
        """As ringfault's `cluster.device` names it."""
        return "cuda-emulated" if self.rehearsal else "cuda"

    def median_seconds(self, work: Callable[[], object], repeats: int, rounds: int = 5) -> float:
        """Of one call. A round queues `repeats` calls and then waits; the first round warms up."""
        seconds = []
        for _ in range(1 + rounds):
            began = time.perf_counter()
            for _ in range(repeats):
                work()
            torch.get_device_module(self.device).synchronize()
            seconds.append((time.perf_counter() - began) / repeats)
        return statistics.median(seconds[1:])


@dataclass(frozen=True)
class Figure:
    """`words` is for people, and `values` for programs. `met` is None if nothing is judged."""

    name: str
    words: str
    values: dict[str, float]
    target: str
    met: bool | None
