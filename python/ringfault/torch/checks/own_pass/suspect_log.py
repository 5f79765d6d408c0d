"""The scores of one check's operations in one step, and the operands of the worst.

All stay on the device, so the pass never waits. The CPU confirms a suspicion when the step is read.
"""

from collections.abc import Callable, Mapping

import numpy as np
import torch

from ringfault._native import guard as native
from ringfault._native.kernels import Device
from ringfault.torch.checks.own_pass.labels import Label, Worst
from ringfault.torch.checks.readout import Reading, Readout

Checked = native.CheckedProduct | native.CheckedAttention
Memory = tuple[int, int, bool]
NO_MEMORY: Memory = 0, 0, False

# The device compares each score with the earlier ones of its window, whose first score is the worst
# of the window before.
_WINDOW = 256


def memory_of(tensor: torch.Tensor) -> Memory:
    """For an fp32 or bf16 tensor that is contiguous, or whose transpose is."""
    return tensor.data_ptr(), tensor.numel(), tensor.dtype is torch.bfloat16


class _Suspects:
    """Operations that keep the operands of only their worst."""

    def __init__(self, floats: int, device: torch.device) -> None:
        self.operands = torch.empty(floats, dtype=torch.float32, device=device)
        self.windows: list[torch.Tensor] = []
        self.entries: list[tuple[Checked, Label] | None] = []

    def add(self, checked: Checked, label: Label) -> tuple[int, int, Memory]:
        if len(self.entries) % _WINDOW == 0:
            window = self.operands.new_zeros(_WINDOW, dtype=torch.int64)
            if self.windows:
                window[0] = self.windows[-1].max()
                self.entries.append(None)
            self.windows.append(window)
        self.entries.append((checked, label))
        count = (len(self.entries) - 1) % _WINDOW + 1
        return self.windows[-1].data_ptr(), count, memory_of(self.operands)


class SuspectLog:
    """Each size of operands has a suspect of its own. So the long sums over a vocabulary, which
    rounding often makes suspect, hide no error in another product. Streams do not share one either.
    """

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._by_size: dict[tuple[Device, int], _Suspects] = {}

    def add(
        self, checked: Checked, label: Label, floats: int, device: torch.device, ours: Device
    ) -> tuple[int, int, Memory, float]:
        """Returns the room for the operation's score, and for that many floats of operands."""
        key = ours, floats.bit_length()
        if key not in self._by_size:
            self._by_size[key] = _Suspects(1 << floats.bit_length(), device)
        return *self._by_size[key].add(checked, label), self._threshold

    def finish(self, readout: Readout) -> Callable[[Mapping[int, str]], Worst | None]:
        """Returns what reads the log, given the names of the modules and parameters."""
        kept = [(each, [readout.add(w) for w in each.windows]) for each in self._by_size.values()]

        def read(names: Mapping[int, str]) -> Worst | None:
            return max((self._worst(*each, names) for each in kept), default=None)

        return read

    def _worst(
        self, suspects: _Suspects, windows: list[Reading], names: Mapping[int, str]
    ) -> Worst:
        words = np.frombuffer(b"".join(window.data() for window in windows), np.uint64)
        # The first of equal scores is the one whose operands were kept.
        index = int(np.argmax(words >> np.uint64(32)))
        score, place = native.score_and_place(int(words[index]))
        entry = suspects.entries[index]
        assert entry is not None
        checked, label = entry
        limit = native.suspicion_from(self._threshold)
        if score > limit and not checked.has_erred_at(place, suspects.operands.cpu().numpy()):
            score = limit
        return Worst(score, label.name(names), label.role)
