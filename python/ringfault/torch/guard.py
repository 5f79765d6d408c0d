"""The checks, in a user's own training loop."""

import atexit
import collections
import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

import torch
from torch.optim import Optimizer

from ringfault._native import InputError
from ringfault._native import guard as native
from ringfault.torch import taps, teardown
from ringfault.torch.checks.cuda_graphs import refuse_capture
from ringfault.torch.checks.micro_batch import overriding
from ringfault.torch.checks.monitor import Monitor, Policy
from ringfault.torch.checks.peers import PeerError, Peers
from ringfault.torch.checks.training import Training
from ringfault.torch.devices import Place, Source, ranks_per_node, read_settings
from ringfault.torch.records import Alarm, CheckInfo, Checkpoint, StepRecord, Stopped, say
from ringfault.torch.response import Response, checks_toml
from ringfault.torch.step_events import StepEvents

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Guard:
    """Every rank makes one, and sends each micro-batch through `loss`. See docs/pytorch.md.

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
        node_actions: Literal["dry_run", "execute", "drill"] = "dry_run",
        on_record: Callable[[StepRecord], None] | None = None,
        text: str | None = None,
        changes: Sequence[str] = (),
    ) -> None:
        self._settings = config = read_settings(settings, state_dir, text, changes)
        self._observes = observe or config.observe
        self._optimizers = [optimizer] if isinstance(optimizer, Optimizer) else list(optimizer)
        self._scaler = scaler if scaler is not None and scaler.is_enabled() else None
        self._on_record = on_record
        self.alarms: collections.deque[Alarm] = collections.deque(maxlen=1000)
        # The error that has ended the checks. Only an observer trains on after it.
        self.failure: Exception | None = None
        self._events = StepEvents(last_step, self._fail)
        self._checks: dict[str, CheckInfo] = {}
        self._started = self._stopped = False
        self._stepped: set[int] = set()
        self._hooks = contextlib.ExitStack()
        _check_arguments(step, last_step, node_actions)
        if not self._observes:
            # Before any collective, since with pipeline parallelism only some ranks make a guard.
            Training(model, self._optimizers).refuse_if_unsupported()

        self._device = next(model.parameters(), torch.empty(0)).device
        places, injected = self._connect()
        if node_actions == "execute" and injected:
            raise InputError(
                "the job injects faults; to take real nodes out for them, pass 'drill'"
            )
        self.nodes = len(places) // self.gpus_per_node
        self._response = Response(config, self._peers, places, self._observes)
        # A script that takes the records itself, and trains on, has no use for files or messages.
        self._silent = on_record is not None and not config.recovers and not self._observes
        if not self._silent:
            self._response.open(node_actions != "dry_run" and not self._observes, injected)
        if self.failure is None:
            self._open_monitor(model)
        self._attach()
        self._events.go_to(step)

    @property
    def steps_done(self) -> int:
        return self._events.steps_done

    @property
    def checks(self) -> list[CheckInfo]:
        return list(self._checks.values())

    @property
    def checks_toml(self) -> str:
        """The [checks] table that is in use, with a tolerance that the self-test has measured."""
        return checks_toml(self._checks)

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

    def checkpoint(self, path: str | os.PathLike[str], step: int | None = None) -> None:
        """Registers a file or folder that holds the state after `step`. Only rank 0's call counts.

        By default that is the number of steps done so far. Any thread may call this.
        """
        if step is not None and not 0 <= step <= self.steps_done:
            raise InputError(f"guard.checkpoint: step is {step}, and {self.steps_done} are done")
        saved = Checkpoint(Path(path).absolute(), self.steps_done if step is None else step)
        with self._response.warning_of_errors() if self._observes else contextlib.nullcontext():
            self._response.add_checkpoint(saved, self._stopped and step is None)

    def resume(self) -> Checkpoint | None:
        """The newest registered checkpoint that no alarm has cast doubt on. All ranks call it."""
        found = self._response.resume()
        if found is not None:
            self._events.go_to(found.step)
        return found

    def flush(self) -> None:
        """Judges the last step's update now, and not during the next. All ranks call it."""
        self._end_open_step()
        self._events.check(Monitor.flush)

    def close(self) -> None:
        """Runs every check on the last step, and takes the hooks off. All ranks call it.

        destroy_process_group calls it too, and so does the exit of the process.
        """
        try:
            self._end_open_step()
            if self._events.monitor is not None and not self._started:
                self._note("warning: no step has gone through guard.loss, so nothing was checked")
            taps.begin_step(self.steps_done)
            self._events.check(Monitor.finish_job)
            # A rank that has failed in those checks tells the others in this collective.
            self._events.check(lambda _: self._peers.barrier())
        finally:
            taps.begin_step(self.steps_done + 1)
            self._detach()

    def memory(self) -> Any:
        """What the checks remember, after a flush, for `restore`."""
        return self._events.monitor and self._events.monitor.memory()

    def restore(self, memory: Any, step: int) -> None:
        if self._events.monitor is not None:
            self._events.monitor.restore(memory)
            self._checks = self._events.monitor.checks
        self._events.go_to(step)

    def _connect(self) -> tuple[list[Place], bool]:
        """Returns where the ranks are, and whether any of them injects faults."""
        # RINGFAULT_FAULTS arms the NCCL network plug-in.
        injectors = self._settings.has_faults, taps.step_listeners, os.getenv("RINGFAULT_FAULTS")
        answers = [(Place.of(self._device), any(injectors))]
        self._peers, self.gpus_per_node = Peers(), 1
        with self._setting_up():
            peers = Peers.of_job(self._settings.timeout, self._device)
            self._peers, answers = peers, peers.gather(answers[0])
            places = [place for place, _ in answers]
            self.gpus_per_node = ranks_per_node(places, self._settings.gpus_per_node)
        return [place for place, _ in answers], any(injects for _, injects in answers)

    def _note(self, text: str) -> None:
        if not self._silent:
            self._response.note(text)

    @contextlib.contextmanager
    def _setting_up(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._observes:
                raise
            self.failure = error
            if self._peers.rank == 0:
                say(f"warning: nothing is checked: {error}")

    def _open_monitor(self, model: torch.nn.Module) -> None:
        stops = self._response.stops
        policy = Policy(stops, self._observes, self._events.attempt, self._note, self._record)
        with self._setting_up():
            training = Training(model, self._optimizers)
            training.refuse_if_unsupported()
            self._response.rollback.sharded_state = training.sharded_state
            shards = self._peers.size if training.sharded else 1
            scorer = native.Scorer(self._settings, self.nodes, self.gpus_per_node, shards)
            self._events.monitor = Monitor(self._settings, training, self._peers, scorer, policy)
            self._checks = self._events.monitor.checks
        if not self._observes:
            return
        # Without this, the other ranks would wait in the first step for a rank that checks nothing.
        answers = self._peers.gather(self.failure and str(self.failure))
        failures = [answer for answer in answers if answer is not None]
        if failures and self.failure is None:
            with self._setting_up():
                self._events.monitor, self._checks = None, {}
                raise PeerError(failures[0])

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
        if self._peers.group is not None:
            timeout = 0 if self._observes else self._settings.teardown_timeout
            teardown.watch_teardown(self._settings.teardown_warning, timeout)
            teardown.shutdown_hooks[self._close_at_the_end] = self._peers.group

    def _close_at_the_end(self) -> None:
        try:
            self.close()
        except Exception as error:
            # Rank 0 may be evaluating for an hour, and torchrun would kill it if this rank failed.
            say(f"warning: rank {self._peers.rank} has not judged the last update: {error}")

    def _exit_unclosed(self) -> None:
        """Checks the last step of a script that has ended without `close`."""
        has_crashed = hasattr(sys, "last_value")
        if self._events.monitor is not None and self.failure is None and not has_crashed:
            is_mid_step = self._events.in_step and self._events.has_gradients()
            if is_mid_step or not self._peers.all_exit_after(self.steps_done):
                self._note(
                    "warning: the ranks do not all exit after the same step, so the last steps "
                    "have not been through every check"
                )
            else:
                try:
                    self._close_at_the_end()
                except Stopped:
                    # Python ignores SystemExit at this point, and would exit with status 0.
                    sys.stdout.flush()
                    os._exit(3)
        self._response.close()

    def _detach(self) -> None:
        self._hooks.close()
        teardown.shutdown_hooks.pop(self._close_at_the_end, None)
        atexit.unregister(self._exit_unclosed)
        self._drop_monitor()

    def _drop_monitor(self) -> None:
        monitor, self._events.monitor = self._events.monitor, None
        if monitor is not None:
            monitor.measurer.detach()
        self._response.close()

    def _start(self) -> None:
        if not self._started and not self._silent:
            self._response.start(self.steps_done)
        self._started = True

    def _loss_scale(self) -> torch.Tensor | None:
        return self._scaler.scale(torch.ones((), device=self._device)) if self._scaler else None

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

    def _record(self, record: StepRecord, own: list[int]) -> None:
        record.alarms = self._response.reconsidered(record.alarms)
        self.alarms.extend(record.alarms)
        if self._on_record is not None:
            self._on_record(record)
        if self._silent:
            return
        # Before the self-test, the limits that the file records are not known.
        if self._events.monitor is not None and not self._events.monitor.needs_self_test():
            self._response.log_scores(record, self._checks)
        self._response.record(record, own, self._checks)

    def _fail(self, error: Exception | Stopped) -> None:
        """An observer's first error ends its checks on all ranks, and training goes on."""
        if isinstance(error, Stopped):
            self._stopped = True
            self._detach()
            raise error
        self.failure = error
        if not self._observes:
            teardown.shutdown_hooks.pop(self._close_at_the_end, None)
            raise error
        say(f"warning: rank {self._peers.rank} checks nothing from here on: {error}")
        self._drop_monitor()
        with contextlib.suppress(Exception):
            self._peers.leave(error)


def _refuse_unguarded_step() -> None:
    raise InputError("the optimizer steps, but no micro-batch has gone through guard.loss")


def _check_arguments(step: int, last_step: int | None, node_actions: str) -> None:
    if step < 0:
        raise InputError(f"step is {step}, and must be the number of steps that are done")
    if last_step is not None and last_step < 1:
        raise InputError(f"last_step is {last_step}, and steps count from 1")
    if node_actions not in ("dry_run", "execute", "drill"):
        raise InputError(f"node_actions is {node_actions!r}, and must be dry_run, execute or drill")
