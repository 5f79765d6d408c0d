"""The checks, in a training loop that hands its micro-batches over for replays."""

import atexit
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import torch
from torch.optim import Optimizer

from ringfault._native import InputError
from ringfault.torch import process_guard, taps
from ringfault.torch.base_guard import BaseGuard, NodeActions
from ringfault.torch.checks.cuda_graphs import refuse_capture
from ringfault.torch.checks.micro_batch import overriding
from ringfault.torch.checks.training import Training
from ringfault.torch.devices import Source, read_settings
from ringfault.torch.records import StepRecord

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Guard(BaseGuard):
    """Every rank makes one, and sends each micro-batch through `loss`. See docs/pytorch-guard.md.

    A step ends with the optimizer's, or with the scaler's update(). An alarm raises Stopped there.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        optimizer: Optimizer | Sequence[Optimizer],
        settings: Source = None,
        *,
        scaler: torch.amp.GradScaler | None = None,
        step: int = 0,
        last_step: int | None = None,
        state_dir: Source = None,
        observe: bool = False,
        node_actions: NodeActions = "dry_run",
        on_record: Callable[[StepRecord], None] | None = None,
        text: str | None = None,
        changes: Sequence[str] = (),
    ) -> None:
        config = read_settings(settings, state_dir, text, changes)
        super().__init__(config, observe, node_actions, on_record, last_step)
        self._optimizers = [optimizer] if isinstance(optimizer, Optimizer) else list(optimizer)
        self._scaler = scaler if scaler is not None and scaler.is_enabled() else None
        self._stepped: set[int] = set()
        self.go_to(step)
        if not self._observes:
            # Before any collective, since with pipeline parallelism only some ranks make a guard.
            Training([model], self._optimizers).refuse_if_unsupported()
        process_guard.give_way()
        self._device = next(model.parameters(), torch.empty(0)).device
        self._connect(self._device)
        if self.failure is None:
            with self._setting_up():
                training = Training([model], self._optimizers)
                training.refuse_if_unsupported()
                # A CPU has no queue of work that a wait would empty.
                waits = self._device.type == "cpu" if config.waits is None else config.waits
                self._open_monitor(self._measure(training), waits, has_micro_batches=True)
        self._attach()

    def loss(
        self,
        function: Callable[Arguments, Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Returns function(*args, **kwargs), which another rank may be asked to compute again."""
        if not torch.is_grad_enabled() or taps.recomputed_rank() is not None:
            return function(*args, **kwargs)
        self._events.attempt(refuse_capture)
        monitor = self._events.monitor
        if self._events.in_step and monitor and monitor.measurer.was_abandoned():
            self.step()
        if not self._events.in_step:
            self._stepped.clear()
            self._events.attempt(self._start)
            self._events.begin_step(self._loss_scale)
        with self._events.forward(function, args, kwargs):
            result = function(*args, **kwargs)
        self._events.loss_ready(result)
        return result

    def step(self) -> None:
        """Ends a step in which the script skipped the update. After any other it does nothing."""
        if self._events.in_step:
            self._events.end_step(updated=bool(self._stepped))

    def memory(self) -> Any:
        """What the checks remember, after a flush, for `restore`."""
        return self._events.monitor and self._events.monitor.memory()

    def restore(self, memory: Any, step: int) -> None:
        if self._events.monitor is not None:
            self._events.monitor.restore(memory)
        self.go_to(step)

    def _attach(self) -> None:
        for optimizer in self._optimizers:
            self._hooks.enter_context(optimizer.register_step_pre_hook(self._before_update))
            self._hooks.enter_context(optimizer.register_step_post_hook(self._after_update))
        if self._scaler is not None:
            update = self._scaler.update

            def update_and_end_step(*args: Any, **kwargs: Any) -> None:
                update(*args, **kwargs)
                self.step()

            self._hooks.enter_context(overriding(self._scaler, "update", update_and_end_step))
        atexit.register(self._exit_unclosed)

    def _loss_scale(self) -> torch.Tensor | None:
        return self._scaler.scale(torch.ones((), device=self._device)) if self._scaler else None

    def _say_that_nothing_was_checked(self) -> None:
        self._note("warning: no step has gone through guard.loss, so nothing was checked")

    def _end_open_step(self) -> None:
        """A loss that had no backward pass was an evaluation, and is no step."""
        if self._events.monitor is not None and not self._events.has_gradients():
            self._events.in_step = False
        self.step()

    def _before_update(self, *_: object) -> None:
        self._events.attempt(refuse_capture)
        if not self._events.in_step:
            self._events.in_step = True
            self._stepped.clear()
            self._events.attempt(_refuse_unguarded_step)
        self._events.before_update()

    def _after_update(self, optimizer: Optimizer, *_: object) -> None:
        self._stepped.add(id(optimizer))
        if len(self._stepped) == len(self._optimizers):
            self.step()


def _refuse_unguarded_step() -> None:
    raise InputError("the optimizer steps, but no micro-batch has gone through guard.loss")
