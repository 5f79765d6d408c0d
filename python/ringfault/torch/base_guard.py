"""What every guard does, however it learns of a job's steps: connect, respond, and end."""

import atexit
import collections
import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import torch

from ringfault._native import InputError
from ringfault._native import guard as native
from ringfault.torch import taps, teardown
from ringfault.torch.checkpoint_registry import CheckpointRegistry, announce_safe_checkpoint
from ringfault.torch.checks.measurer import Measurer
from ringfault.torch.checks.monitor import Monitor
from ringfault.torch.checks.own_pass.own_pass import OwnPass
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.policy import Policy
from ringfault.torch.checks.readout import Readout
from ringfault.torch.checks.rules import needs_of
from ringfault.torch.checks.schedule import Schedule
from ringfault.torch.checks.training import Training
from ringfault.torch.devices import Place, ranks_per_node
from ringfault.torch.records import Alarm, CheckInfo, Checkpoint, StepRecord, Stopped, say
from ringfault.torch.response import Response, checks_toml
from ringfault.torch.step_events import StepEvents
from ringfault.torch.step_time_log import record_step_times

NodeActions = Literal["dry_run", "execute", "drill"]
Value = TypeVar("Value")


class BaseGuard:
    def __init__(
        self,
        settings: native.Settings,
        observe: bool,
        node_actions: NodeActions,
        on_record: Callable[[StepRecord], None] | None,
        last_step: int | None,
    ) -> None:
        if last_step is not None and last_step < 1:
            raise InputError(f"last_step is {last_step}, and steps count from 1")
        if node_actions not in ("dry_run", "execute", "drill"):
            raise InputError(
                f"node_actions is {node_actions!r}, and must be dry_run, execute or drill"
            )
        self._settings, self._node_actions, self._on_record = settings, node_actions, on_record
        self._observes = observe or settings.observe
        # A script that takes the records itself, and trains on, has no use for files or messages.
        self._silent = on_record is not None and not settings.recovers and not self._observes
        self.alarms: collections.deque[Alarm] = collections.deque(maxlen=1000)
        # The error that has ended the checks. Only an observer trains on after it.
        self.failure: Exception | None = None
        self.nodes = self.gpus_per_node = 1
        self._events = StepEvents(last_step, self._fail)
        self._schedule, self._readout = Schedule(settings), Readout(torch.device("cpu"))
        self._own_pass: OwnPass | None = None
        self._measurer: Measurer | None = None
        self._monitor: Monitor | None = None
        self._peers = Peers()
        self._response: Response | None = None
        self._started = self._stopped = False
        self._checkpoints = CheckpointRegistry(self._awaits_judgement, self._observes)
        self._hooks, self._timing = contextlib.ExitStack(), contextlib.ExitStack()

    @property
    def steps_done(self) -> int:
        return self._events.steps_done

    @property
    def state_dir(self) -> Path:
        return self._settings.state_dir

    @property
    def stops(self) -> bool:
        """Whether an alarm ends the job."""
        return self._settings.recovers and not self._observes

    @property
    def has_stopped(self) -> bool:
        return self._stopped

    @property
    def checks(self) -> list[CheckInfo]:
        return list(self._schedule.checks.values())

    @property
    def checks_toml(self) -> str:
        """The [checks] table that is in use, with a tolerance that the self-test has measured."""
        return checks_toml(self._schedule.checks)

    @property
    def checked_share(self) -> float:
        """Of the arithmetic of all ranks' products and attention, in the steps judged so far."""
        coverage = self._monitor and self._monitor.coverage
        return coverage.checked_share if coverage else 0.0

    def checkpoint(
        self, path: str | os.PathLike[str], step: int | None = None, *, after: Any = None
    ) -> None:
        """Registers a file or folder that holds the state after `step`. Only rank 0's call counts.

        By default that is the number of steps done so far. Any thread may call this. `after` is
        what torch.distributed.checkpoint.async_save has returned, or any future: the checkpoint is
        registered once that has succeeded.
        """
        if step is not None and not 0 <= step <= self.steps_done:
            raise InputError(f"guard.checkpoint: step is {step}, and {self.steps_done} are done")
        saved = Checkpoint(Path(path).absolute(), self.steps_done if step is None else step)
        is_suspect = self._stopped and step is None
        if after is None:
            self._checkpoints.add(saved, is_suspect)
        else:
            self._checkpoints.add_once_saved(saved, is_suspect, after)

    def forget_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Takes back what was registered under this name, before its files are overwritten."""
        self._checkpoints.add(Checkpoint(Path(path).absolute(), self.steps_done), is_suspect=True)

    def from_first_rank(self, work: Callable[[], Value]) -> Value:
        """Rank 0 does the work once all ranks have called this. All get its result or its error."""
        peers = self._peers if self._response is not None else Peers.of_job(self._settings.timeout)
        peers.barrier()
        outcome = peers.from_first(_outcome(work) if peers.rank == 0 else None)
        if isinstance(outcome, Exception):
            raise outcome
        return cast(Value, outcome)

    def resume(self) -> Checkpoint | None:
        """The newest registered checkpoint that no alarm has cast doubt on. All ranks call it."""
        found = self.from_first_rank(lambda: announce_safe_checkpoint(self.state_dir))
        if found is not None:
            self.go_to(found.step)
        return found

    def go_to(self, step: int) -> None:
        """Says how many steps are done, for a job that resumes by other means than `resume`."""
        if step < 0:
            raise InputError(f"step is {step}, and must be the number of steps that are done")
        self._events.go_to(step)

    def flush(self) -> None:
        """Judges the last step now, and not during the next. All ranks call it."""
        self._end_open_step()
        self._events.check(Monitor.flush)

    def check_last_step(self) -> None:
        """As `flush`, and the last step gets the checks that were not due in it."""
        self._end_open_step()
        taps.begin_step(self.steps_done)
        try:
            self._events.check(Monitor.finish_job)
        finally:
            taps.begin_step(self.steps_done + 1)

    def close(self) -> None:
        """Runs every check on the last step, and takes the hooks off. All ranks call it.

        destroy_process_group calls it too, and so does the exit of the process.
        """
        try:
            self._end_open_step()
            if self._events.is_on and not self._started:
                self._say_that_nothing_was_checked()
            self.check_last_step()
            # A rank that has failed in those checks tells the others in this collective.
            self._events.check(lambda _: self._peers.barrier())
            self._say_what_was_checked()
        finally:
            self._detach()

    def _end_open_step(self) -> None:
        raise NotImplementedError

    def _say_that_nothing_was_checked(self) -> None:
        raise NotImplementedError

    def _say_what_was_checked(self) -> None:
        if self._events.monitor is not None and self._events.monitor.coverage is not None:
            self._note(self._events.monitor.coverage.progress())

    def _watch_operators(self) -> OwnPass:
        if self._own_pass is None:
            needs = needs_of(self._schedule.rules)
            self._own_pass = OwnPass(
                self._settings, needs, self._readout, self._events.attempt, not self._silent
            )
        return self._own_pass

    def _measure(self, training: Training) -> Measurer:
        self._measurer = Measurer(
            self._settings, training, self._readout, self._watch_operators(), self._events.attempt
        )
        return self._measurer

    def _connect(self, device: torch.device) -> None:
        """Collective. Refuses a job that must not run."""
        # RINGFAULT_FAULTS arms the NCCL network plug-in.
        injectors = self._settings.has_faults, taps.step_listeners, os.getenv("RINGFAULT_FAULTS")
        answers = [(Place.of(device), any(injectors))]
        with self._setting_up(tells_others=False):
            peers = Peers.of_job(self._settings.timeout)
            self._peers, answers = peers, peers.gather(answers[0])
            self.gpus_per_node = ranks_per_node(
                [place for place, _ in answers], self._settings.gpus_per_node
            )
        places, injected = [place for place, _ in answers], any(injects for _, injects in answers)
        if self._node_actions == "execute" and injected:
            raise InputError(
                "the job injects faults; to take real nodes out for them, pass 'drill'"
            )
        self.nodes = len(places) // self.gpus_per_node
        self._response = Response(self._settings, self._peers, places, self._observes)
        self._checkpoints.response = self._response
        if not self._silent:
            self._response.open(self._node_actions != "dry_run" and not self._observes, injected)
        if self._peers.group is not None:
            timeout = 0 if self._observes else self._settings.teardown_timeout
            teardown.watch_teardown(self._settings.teardown_warning, timeout)
            teardown.shutdown_hooks[self._close_at_the_end] = self._peers.group

    def _open_monitor(self, measurer: Measurer, waits: bool, has_micro_batches: bool) -> Monitor:
        assert self._response is not None
        response, lenient = self._response, self._observes or not has_micro_batches
        response.adapt_to(measurer.training.sharded_state, measurer.training.data_parallel)
        if not self._schedule.is_chosen and "recompute" in response.checks_of_a_race:
            self._schedule.leave_out(
                "recompute", "a forward pass that has failed to repeat on several devices"
            )
        policy = Policy(response.stops, lenient, waits, has_micro_batches, self._note, self._record)
        shape = self.nodes, self.gpus_per_node
        self._monitor = Monitor(
            self._settings, self._schedule, measurer, self._peers, shape, policy
        )
        self._events.monitor = self._monitor
        if self._settings.step_times:
            self._timing.close()
            self._events.timer = record_step_times(
                measurer.training, self._peers, self.state_dir, self._events.attempt, self._timing
            )
        return self._monitor

    def _note(self, text: str) -> None:
        if not self._silent and self._peers.rank == 0:
            say(text)

    @contextlib.contextmanager
    def _setting_up(self, tells_others: bool = True) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._end_checks()
            if not self._observes:
                raise
            self.failure = error
            self._schedule.restore({})
            if self._peers.rank == 0:
                say(f"warning: nothing is checked: {error}")
            if tells_others:
                self._peers.leave(error)

    def _start(self) -> None:
        """Collective, in the first step."""
        was_started, self._started = self._started, True
        if not was_started and not self._silent and self._response is not None:
            self._response.start(self.steps_done)
            self._checkpoints.add_waiting()

    def _awaits_judgement(self, step: int) -> bool:
        monitor = self._events.monitor
        if monitor is None or self._peers.rank != 0 or step != self.steps_done:
            return False
        return monitor.suspects_the_last_step()

    def _close_at_the_end(self) -> None:
        try:
            self.close()
        except Exception as error:
            # Rank 0 may be evaluating for an hour, and torchrun would kill it if this rank failed.
            say(f"warning: rank {self._peers.rank} has not judged the last update: {error}")

    def _finish_unclosed(self) -> None:
        """Checks the last step of a script that has ended without `close`."""
        if not self._events.is_on or self.failure is not None:
            return
        is_mid_step = self._events.in_step and self._events.has_gradients()
        if not self._started or (not is_mid_step and self._peers.all_exit_after(self.steps_done)):
            return self._close_at_the_end()
        try:
            self._events.check(Monitor.flush)
        except Exception as error:
            say(f"warning: rank {self._peers.rank} has not judged the last step: {error}")
        self._note(
            "warning: the ranks do not all exit after the same step, so the last steps "
            "have not been through every check"
        )
        self._say_what_was_checked()
        self._detach()

    def _exit_unclosed(self) -> None:
        try:
            if not hasattr(sys, "last_value"):
                self._finish_unclosed()
        except Stopped:
            # Python ignores SystemExit at this point, and would exit with status 0.
            sys.stdout.flush()
            os._exit(3)
        self._end_checks()

    def _detach(self) -> None:
        self._hooks.close()
        teardown.shutdown_hooks.pop(self._close_at_the_end, None)
        atexit.unregister(self._exit_unclosed)
        self._end_checks()

    def _end_checks(self) -> None:
        self._events.monitor, self._events.is_on = None, False
        self._timing.close()
        for part in (self._measurer, self._own_pass):
            if part is not None:
                part.detach()
        if self._response is not None:
            self._response.close()

    def _record(self, record: StepRecord, own: list[int]) -> None:
        assert self._response is not None
        record.alarms = self._response.reconsidered(record.alarms)
        self.alarms.extend(record.alarms)
        if self._on_record is not None:
            self._on_record(record)
        if self._silent:
            return
        # Before the self-test, the limits that the file records are not known.
        if self._events.monitor is not None and not self._events.monitor.needs_self_test():
            self._response.log_scores(record, self._schedule.checks)
        coverage = self._monitor and self._monitor.coverage
        self._response.record(
            record, own, self._schedule.checks, coverage.usual_share if coverage else 0
        )
        self._checkpoints.add_waiting()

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
        self._end_checks()
        self._peers.leave(error)


def _outcome(work: Callable[[], Value]) -> Value | Exception:
    try:
        return work()
    except (ValueError, RuntimeError, OSError) as error:
        return error
