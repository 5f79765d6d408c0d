"""Chooses which operations a step checks, so that checking them takes its share of the time."""

import collections
import math
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

from ringfault.torch.checks.own_pass.turns import Turns, evenly, nested, sample_with_one_of
from ringfault.torch.checks.stopwatch import Stopwatch

# The steps over which costs are averaged.
_WINDOW = 32
# What the sampled checks keep of the budget, however much the others take.
_LEAST_FOR_SAMPLES = 0.25
# On average, so many bytes of a pass's gradients are sealed under any sample. A GPU reads them in
# about 50 us, and a CPU in about 1 ms.
_LEAST_SEALED_ON_A_GPU, _LEAST_SEALED_ON_A_CPU = 2**27, 2**23


class _Cost(NamedTuple):
    """The seconds of a step and of its checks, and the share of its operations that they saw."""

    step: float
    sampled: float
    unsampled: float
    share: float


class Budget:
    """The first step checks everything, and so measures what that costs."""

    def __init__(self, share: float, given_sample: float | None, unsampled: Stopwatch) -> None:
        """`unsampled` times the measurements that are taken in any case."""
        self._share, self._given = share, given_sample
        self.adapts = given_sample is None and share < 1
        self.is_unlimited = share >= 1
        self._sampled, self._unsampled = Stopwatch(self.adapts), unsampled
        self.timed, unsampled.is_on = self._sampled.timed, self.adapts
        self._sample = 1.0
        self._steps: collections.deque[_Cost] = collections.deque(maxlen=_WINDOW)
        self._has_first_step = True
        # Of each step: its products, and its layers of attention.
        self._counts: collections.deque[tuple[int, int]] = collections.deque(maxlen=_WINDOW)
        self._attention_resumes = 0.0
        self.products = self.attention = self.gradients = Turns(evenly(1), 0)
        self._least_sealed = 1.0
        self._began = 0.0

    def expect_gradients(self, size: int, device_type: str) -> None:
        """`size` is the bytes of one backward pass's gradients."""
        least = _LEAST_SEALED_ON_A_CPU if device_type == "cpu" else _LEAST_SEALED_ON_A_GPU
        self._least_sealed = least / max(1, size)

    def begin(self, step: int) -> None:
        def at_least_one(kind: int) -> float:
            fewest = min((counts[kind] for counts in self._counts if counts[kind]), default=1)
            return max(self._sample, sample_with_one_of(step, fewest))

        sample = self._sample if self.adapts else self._given or 1.0
        products, attention = evenly(sample), evenly(1)
        if self.adapts:
            products, attention = nested(at_least_one(0)), nested(at_least_one(1))
        if time.monotonic() < self._attention_resumes:
            attention = evenly(0)
        sealed = nested(max(sample, self._least_sealed))
        self.products, self.attention, self.gradients = (
            Turns(choice, step) for choice in (products, attention, sealed)
        )
        self._sampled.take()

    def end(self) -> Callable[[], None]:
        """Returns what adapts the sampling, which is to be called once the device is done."""
        now, sampled, unsampled = time.monotonic(), self._sampled.take(), self._unsampled.take()
        step_seconds, self._began = now - self._began if self._began else math.nan, now
        if math.isnan(step_seconds):
            # The next step begins before this one's cost is known.
            self._sample = 0
        self._counts.append((self.products.seen, self.attention.seen))
        seen = self.products.seen + self.attention.seen
        share = (self.products.checked + self.attention.checked) / max(1, seen)

        def adapt() -> None:
            if self.adapts and share > 0:
                self._add(_Cost(step_seconds, sampled(), unsampled(), share))

        return adapt

    def charge_confirmation(self, seconds: float) -> None:
        """A suspicion in long sequences can take the CPU many seconds to clear."""
        if self.adapts and seconds > 0.1:
            self._attention_resumes = time.monotonic() + seconds / max(self._share, 1e-3)

    def _add(self, cost: _Cost) -> None:
        if self._has_first_step and len(self._steps) == 4:
            # That step has loaded the kernels and first touched their memory.
            self._steps.popleft()
            self._has_first_step = False
        self._steps.append(cost)
        times, costs, others, shares = zip(*self._steps, strict=True)
        known = [each for each in times if not math.isnan(each)]
        allowed = self._share * statistics.median_low(known) if known else 0
        allowed = max(_LEAST_FOR_SAMPLES * allowed, allowed - statistics.mean(others))
        self._sample = min(1, allowed * sum(shares) / max(sum(costs), 1e-9))
