"""Splits each step of a rank into computing, waiting for the other ranks, and the rest.

Loading data, the update, logging and checkpoints are the rest. On a GPU the times are those of CUDA
events, which are read once the device has passed them.
"""

import collections
import contextlib
import enum
import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ringfault.torch.checks.gradients import Attempt


class StepTime(NamedTuple):
    """The last two are None if no backward pass has started from the model's output."""

    step: int
    # Since 1970, on the host.
    end_time: float
    seconds: float
    compute_seconds: float | None
    wait_seconds: float | None


class Phase(enum.Enum):
    COMPUTE = enum.auto()
    WAIT = enum.auto()
    REST = enum.auto()


class _Step(NamedTuple):
    number: int
    end_time: float
    # Each phase with its start, which is a CUDA event or the host's time. The last ends the step.
    marks: list[tuple[Phase, Any]]
    has_backward: bool


class StepTimer:
    """It hands on each step from the second on, on a GPU usually at the end of the next step."""

    def __init__(
        self, device: torch.device, attempt: Attempt, on_step: Callable[[StepTime], None]
    ) -> None:
        self._device, self._attempt, self._on_step = device, attempt, on_step
        self._marks: list[tuple[Phase, Any]] = []
        self._ended: collections.deque[_Step] = collections.deque()
        self._stream: torch.cuda.Stream | None = None
        self.has_backward = False

    @property
    def phase(self) -> Phase:
        return self._marks[-1][0] if self._marks else Phase.REST

    def begin(self, phase: Phase) -> None:
        if self._marks and self.phase is not phase:
            self._attempt(self._mark, phase)

    def during(self, phase: Phase, call: Callable[[], Any], then: Phase) -> Any:
        self.begin(phase)
        result = call()
        self.begin(then)
        return result

    def end_step(self, number: int) -> None:
        if self._device.type == "cuda":
            self._stream = torch.cuda.current_stream(self._device)
        end = Phase.REST, self._now()
        if self._marks:
            self._ended.append(_Step(number, time.time(), [*self._marks, end], self.has_backward))
        self._marks, self.has_backward = [end], False
        self._hand_on()

    def close(self) -> None:
        self._marks = []
        # The device may be what has ended the job.
        with contextlib.suppress(RuntimeError):
            self._hand_on()

    def _mark(self, phase: Phase) -> None:
        # A stream that only communicates says nothing of the stream that computes.
        if self._stream is None or (
            torch.cuda.current_stream(self._device) == self._stream
            and not torch.cuda.is_current_stream_capturing()
        ):
            self._marks.append((phase, self._now()))

    def _now(self) -> Any:
        if self._device.type != "cuda":
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
        return torch.cuda.current_stream(self._device).record_event(event)

    def _hand_on(self) -> None:
        on_gpu = self._device.type == "cuda"
        while self._ended:
            if on_gpu and not all(event.query() for _, event in reversed(self._ended[0].marks)):
                return
            step, seconds = self._ended.popleft(), dict.fromkeys(Phase, 0.0)
            for (phase, start), (_, end) in itertools.pairwise(step.marks):
                seconds[phase] += start.elapsed_time(end) / 1000 if on_gpu else end - start
            compute, wait = seconds[Phase.COMPUTE], seconds[Phase.WAIT]
            parts = (compute, wait) if step.has_backward else (None, None)
            self._on_step(StepTime(step.number, step.end_time, sum(seconds.values()), *parts))
