"""Notes whether what a rank receives and sends in a step is finite.

Within a pass, tensor and pipeline parallelism hand a NaN on to other ranks. The rank that made it
is the one that sends it, or has it in its gradient, without having received it.
"""

from typing import NamedTuple

from ringfault.torch.checks.readout import Reading


class FirstNonfinite(NamedTuple):
    """`order` counts the tensors that came before it. The rank's own gradient comes after all."""

    order: int
    was_received: bool


class Boundaries:
    def __init__(self) -> None:
        self._summaries: list[tuple[Reading, bool]] = []
        self._in_passes = 0

    def add(self, summaries: Reading, *, received: bool) -> None:
        self._summaries.append((summaries, received))

    def end_backward(self) -> None:
        """What is sent after the last backward pass, such as a clipping norm, does not count."""
        self._in_passes = len(self._summaries)

    def first_nonfinite(self) -> FirstNonfinite:
        for order, (reading, received) in enumerate(self._summaries[: self._in_passes]):
            if any(summary.nonfinite for summary in reading.summaries()):
                return FirstNonfinite(order, received)
        return FirstNonfinite(self._in_passes, False)
