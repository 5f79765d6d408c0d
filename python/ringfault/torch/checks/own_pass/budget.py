"""Chooses which operations a step checks, so that checking them takes its share of the time."""

import collections
import contextlib
import math
import statistics
import time
from collections.abc import Callable, Iterator

import torch

# The steps over which costs are averaged.
_WINDOW = 32


class Turns:
    """Operations take turns, so that each is checked once in every 1 / `sample` steps."""

    def __init__(self, sample: float, step: int) -> None:
        self._sample, self._first = sample, step
        self.seen = self.checked = 0

    def take(self, count: int) -> list[int]:
        """Those of the next `count` operations that are checked."""
        start, sample = self._first + self.seen, self._sample
        self.seen += count
        if math.floor((start + count) * sample) == math.floor(start * sample):
            return []
        chosen = [
            i
            for i in range(count)
            if math.floor((start + i + 1) * sample) > math.floor((start + i) * sample)
        ]
        self.checked += len(chosen)
        return chosen


class Budget:
    """The first step checks everything, and so measures what that costs."""

    def __init__(self, share: float, given_sample: float | None) -> None:
        self._share, self._given = share, given_sample
        self.adapts = given_sample is None and share < 1
        self._sample = 1.0
        # Of each step: its time, the checks' time, and the share of its operations that they saw.
        self._steps: collections.deque[tuple[float, float, float]] = collections.deque(
            maxlen=_WINDOW
        )
        self._has_first_step = True
        # Of each step: its products, and its layers of attention.
        self._counts: collections.deque[tuple[int, int]] = collections.deque(maxlen=_WINDOW)
        self._attention_resumes = 0.0
        self.products = self.attention = Turns(1, 0)
        self._began = self._seconds = 0.0
        self._events: list[tuple[torch.cuda.Event, torch.cuda.Event]] = []

    def begin(self, step: int) -> None:
        def at_least_one(kind: int) -> float:
            fewest = min((counts[kind] for counts in self._counts if counts[kind]), default=1)
            return min(1, max(self._sample, 1.001 / fewest))

        products, attention = self._given or 1.0, 1.0
        if self.adapts:
            products, attention = at_least_one(0), at_least_one(1)
        is_paused = time.monotonic() < self._attention_resumes
        self.products, self.attention = (
            Turns(products, step),
            Turns(0 if is_paused else attention, step),
        )
        self._seconds, self._events = 0.0, []

    @contextlib.contextmanager
    def timed(self, device: torch.device) -> Iterator[None]:
        """On a GPU this is the time by which the stream is held up, whether by kernels or the host."""
        if not self.adapts:
            yield
        elif device.type == "cuda":
            stream = torch.cuda.current_stream(device)
            start = stream.record_event(torch.cuda.Event(enable_timing=True))  # type: ignore[no-untyped-call]
            yield
            self._events.append((start, stream.record_event(torch.cuda.Event(enable_timing=True))))  # type: ignore[no-untyped-call]
        else:
            began = time.perf_counter()
            yield
            self._seconds += time.perf_counter() - began

    def end(self) -> Callable[[], None]:
        """Returns what adapts the sampling, which is to be called once the device is done."""
        now, seconds, events = time.monotonic(), self._seconds, self._events
        step_seconds, self._began = now - self._began if self._began else math.nan, now
        if math.isnan(step_seconds):
            # The next step begins before this one's cost is known.
            self._sample = 0
        self._counts.append((self.products.seen, self.attention.seen))
        seen = self.products.seen + self.attention.seen
        share = (self.products.checked + self.attention.checked) / max(1, seen)

        def adapt() -> None:
            for _, last in events:
                last.synchronize()
            on_the_gpu = sum(first.elapsed_time(last) for first, last in events) / 1000
            if self.adapts and share > 0:
                self._add(step_seconds, seconds + on_the_gpu, share)

        return adapt

    def charge_confirmation(self, seconds: float) -> None:
        """A suspicion in long sequences can take the CPU many seconds to clear."""
        if self.adapts and seconds > 0.1:
            self._attention_resumes = time.monotonic() + seconds / max(self._share, 1e-3)

    def _add(self, step_seconds: float, check_seconds: float, share: float) -> None:
        if self._has_first_step and len(self._steps) == 4:
            # That step has loaded the kernels and first touched their memory.
            self._steps.popleft()
            self._has_first_step = False
        self._steps.append((step_seconds, check_seconds, share))
        times, costs, shares = zip(*self._steps, strict=True)
        known = [each for each in times if not math.isnan(each)]
        allowed = self._share * statistics.median_low(known) if known else 0
        self._sample = min(1, allowed * sum(shares) / max(sum(costs), 1e-9))
