"""Says which of a step's operations a sample takes.

Ranks wait for each other in every collective. If they checked different operations, each would
also wait for all the others' checks. So the choice follows from the step and the sample alone, and
a rank with a smaller sample checks a part of what a rank with a larger sample checks.
"""

import math
from collections.abc import Callable

# Whether the operation with this number is checked.
Choice = Callable[[int], bool]


def evenly(sample: float) -> Choice:
    """For a sample that all ranks share and that never changes: one number in every 1 / sample."""
    return lambda number: math.floor((number + 1) * sample) > math.floor(number * sample)


def nested(sample: float) -> Choice:
    """For a sample that is measured. It takes at least one number in every 2 / sample."""
    return lambda number: _reversed(number) < sample


def sample_with_one_of(first: int, count: int) -> float:
    """The least sample for which `nested` takes one of `count` numbers from `first` on."""
    last = first + count - 1
    zeros = (last ^ (first - 1)).bit_length() - 1 if first else last.bit_length()
    return math.nextafter(_reversed(last >> zeros << zeros), 1)


def _reversed(number: int) -> float:
    """Its binary digits mirrored at the point, which is van der Corput's sequence."""
    return int(f"{number:b}"[::-1], 2) / (1 << number.bit_length())


class Turns:
    """The operations of a step are numbered from the step's number on, so they take turns."""

    def __init__(self, choice: Choice, step: int) -> None:
        self._choice, self._first = choice, step
        self.seen = self.checked = 0

    def take(self, count: int) -> list[int]:
        """Those of the next `count` operations that are checked."""
        start = self._first + self.seen
        chosen = [i for i in range(count) if self._choice(start + i)]
        self.seen += count
        self.checked += len(chosen)
        return chosen
