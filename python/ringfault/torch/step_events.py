"""The events of a training step, as the checks need them. Each kind of guard finds them."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ringfault.torch import taps
from ringfault.torch.checks.monitor import Monitor
from ringfault.torch.checks.replay import Function
from ringfault.torch.records import Stopped
from ringfault.torch.step_times import StepTimer


class StepEvents:
    """A step is `begin_step`, then `forward` and `loss_ready` for each micro-batch, then
    `before_update` and `end_step`. Every rank sends the same events.

    Without a monitor it only counts the steps. `on_error` gets each error and alarm of the checks,
    and raises it if the job is to end.
    """

    def __init__(
        self, last_step: int | None, on_error: Callable[[Exception | Stopped], None]
    ) -> None:
        self.last_step, self._on_error = last_step, on_error
        # False once the checks have ended.
        self.is_on = True
        self.monitor: Monitor | None = None
        self.timer: StepTimer | None = None
        self.steps_done = 0
        self.in_step = self._judged = False

    def go_to(self, step: int) -> None:
        """Between two steps: this many are done."""
        self.steps_done = step
        self.in_step = self._judged = False
        taps.begin_step(step + 1)

    def renumber(self, steps_done: int) -> None:
        """Within a step."""
        self.steps_done = steps_done
        taps.begin_step(steps_done + 1)

    def has_gradients(self) -> bool:
        """Whether the open step has had a backward pass."""
        return self.monitor is not None and self.monitor.measurer.has_gradients()

    def begin_step(self, loss_scale: Callable[[], torch.Tensor | None]) -> None:
        self.in_step, step = True, self.steps_done + 1
        taps.begin_step(step)
        self.check(lambda monitor: monitor.begin(step, loss_scale(), self.last_step))

    @contextlib.contextmanager
    def forward(self, function: Function, args: Any, kwargs: Any) -> Iterator[None]:
        """Encloses function(*args, **kwargs), which another rank may be asked to compute again."""
        with contextlib.ExitStack() as around:
            self.check(lambda monitor: monitor.measurer.before_loss(function, args, kwargs, around))
            yield

    def loss_ready(self, result: object) -> None:
        self.check(lambda monitor: monitor.measurer.after_loss(result))

    def before_update(self, updates: bool = True) -> None:
        """Judges the gradients, once in a step. `updates` is whether an optimizer will use them."""
        if not self._judged:
            self._judged = True
            self.check(lambda monitor: monitor.before_update(updates))

    def end_step(self, updated: bool) -> None:
        # A script may also skip the backward pass of a bad batch, which leaves nothing to judge.
        if self._judged or self.has_gradients():
            self.before_update(updates=False)
            self.check(lambda monitor: monitor.end(updated))
        elif self.monitor is not None:
            self.monitor.measurer.own_pass.forget()
        if self.timer is not None:
            self.attempt(self.timer.end_step, self.steps_done + 1)
        self.go_to(self.steps_done + 1)

    def check(self, action: Callable[[Monitor], None]) -> None:
        if self.monitor is not None:
            self.attempt(action, self.monitor)

    def attempt(self, action: Callable[..., None], *args: object) -> None:
        if not self.is_on:
            return
        try:
            action(*args)
        except (Exception, Stopped) as error:
            self._on_error(error)
