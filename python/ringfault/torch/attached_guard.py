"""The guard of a script that is not edited for it. It finds the models and the steps by itself."""

import atexit
import contextlib
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch.optim import Optimizer

from ringfault._native import InputError, RunError
from ringfault._native import guard as native
from ringfault.torch import discovery, event_log
from ringfault.torch.base_guard import BaseGuard, NodeActions
from ringfault.torch.checks.cuda_graphs import refuse_capture
from ringfault.torch.checks.model_boundaries import watch_boundaries
from ringfault.torch.checks.rules import RECOMPUTED, Rule, needs_of
from ringfault.torch.checks.training import Training
from ringfault.torch.records import StepRecord, say
from ringfault.torch.step_finder import StepFinder

# A job with more backward passes than this between two updates has no optimizer that is known.
_MOST_PASSES = 10_000


def refuse_unsafe_start(alarm: event_log.Entry | None, step: int) -> None:
    if alarm is not None and step > alarm["safe_through"]:
        raise RunError(
            f"the job goes on after step {step}, but since the alarm in step {alarm['step']} "
            f"nothing after step {alarm['safe_through']} is safe. Load a checkpoint that is no "
            "newer, as rf.safe_checkpoint() gives"
        )


class AttachedGuard(BaseGuard):
    """What `attach` returns. See docs/pytorch.md.

    Products are checked from the start. The models are looked for at the first backward pass. The
    ranks connect at the first update, since a pipeline's stages reach that point together.
    """

    def __init__(
        self,
        settings: native.Settings,
        observe: bool,
        node_actions: NodeActions,
        on_record: Callable[[StepRecord], None] | None,
        last_step: int | None,
    ) -> None:
        super().__init__(settings, observe, node_actions, on_record, last_step)
        if not self._schedule.checks:
            raise InputError("the settings' [checks] is empty, so nothing would be checked")
        # The steps that are done, for a job that has resumed with an optimizer that has no count.
        self.step_if_uncounted: int | None = None
        self._knows_step = self._has_warned = self._has_no_count = False
        self._found: discovery.Found | None = None
        # Whether each optimizer that has been seen is the job's, and those that once were.
        self._is_ours: weakref.WeakKeyDictionary[Optimizer, bool] = weakref.WeakKeyDictionary()
        self._former: weakref.WeakSet[Optimizer] = weakref.WeakSet()
        self._passes, self._looked_at = 0, -1
        self._model_hooks = self._hooks.enter_context(contextlib.ExitStack())
        self._finder = StepFinder(self)
        self._hooks.callback(self._finder.close)
        self._watch_operators().begin(1, self._schedule.limits(self._schedule.rules))
        atexit.register(self._exit_unclosed)

    @property
    def has_faults(self) -> bool:
        return self._settings.has_faults

    def optimizers_made(self) -> int:
        return self._finder.optimizers_made

    def listen(self, on_record: Callable[[StepRecord], None] | None, last_step: int | None) -> None:
        self._on_record = on_record or self._on_record
        self._events.last_step = last_step or self._events.last_step

    def go_to(self, step: int) -> None:
        super().go_to(step)
        self._knows_step = True

    def begin_training(self, step: int) -> None:
        """Collective, between two steps. A library is about to train on after `step`.

        It refuses a state that an alarm has cast doubt on now, since there may be no step left.
        """
        if self._stopped:
            raise RunError("an alarm has stopped this job, so it must be started again to train")
        self.flush()
        if self.stops and not self._started:
            refuse_unsafe_start(self.from_first_rank(self._open_alarm), step)
        elif self._events.is_on and self._started and step != self.steps_done:
            self._started = False
            self.go_to(step)
            self._events.attempt(self._start)
        self.go_to(step)

    def note(self, text: str) -> None:
        """Once for the job, also before the ranks are connected."""
        if (dist.get_rank() if dist.is_initialized() else int(os.environ.get("RANK", 0))) == 0:
            say(text)

    def on_detach(self, action: Callable[[], None]) -> None:
        self._hooks.callback(action)

    def detach(self) -> None:
        """Takes the hooks off, without judging what remains."""
        self._detach()

    def finish(self) -> None:
        """As `close`, but it does not wait for ranks that are still at work."""
        self._finder.end_open_step()
        has_trained = self._started or not self._events.is_on
        self._finish_unclosed()
        if not has_trained and self.optimizers_made():
            self._refuse_to_end_after_an_alarm()

    def finish_early(self) -> None:
        """For a script that exits with a status, as it may after it has saved a checkpoint."""
        if self._started:
            self._finder.end_open_step()
            self._finish_unclosed()
        self._detach()

    def before_backward(self, roots: Sequence[Any], seeds: Any) -> None:
        self._events.attempt(self._before_backward, roots, seeds)

    def is_of_the_job(self, optimizer: Optimizer) -> bool:
        if optimizer not in self._is_ours:
            self._is_ours[optimizer] = True
            self._events.attempt(self._consider, optimizer)
        return self._is_ours.get(optimizer, True)

    def before_update(self, optimizer: Optimizer | None) -> None:
        self._events.attempt(refuse_capture)
        if not self._events.in_step:
            self._events.attempt(self._begin_step)
        if self._events.monitor is None and (self._events.is_on or self._response is None):
            self._join_the_others()
        self._events.before_update(updates=optimizer is not None)

    def end_step(self, updated: bool) -> None:
        self._passes = 0
        self._events.end_step(updated)
        self._events.check(
            lambda monitor: monitor.begin_passes(self.steps_done + 1, self._events.last_step)
        )

    def _before_backward(self, roots: Sequence[Any], seeds: Any) -> None:
        self._passes += 1
        if self._passes == _MOST_PASSES:
            raise InputError(
                f"{_MOST_PASSES:,} backward passes have had no step of a torch.optim.Optimizer, "
                "so nothing is judged"
            )
        if self._found is None and self._looked_at != self.optimizers_made():
            self._looked_at = self.optimizers_made()
            self._adopt(discovery.find(discovery.parameters_behind(roots)))
        if self._measurer is None:
            if not self._has_warned:
                self._has_warned = True
                self.note(
                    "warning: a backward pass has run for no torch.optim.Optimizer. Nothing is "
                    "judged until one steps"
                )
            return
        if not self._events.in_step:
            self._begin_step()
        ddp, scale = self._measurer.training.ddp, self._loss_scale()
        self._measurer.own_pass.note_boundary(seeds, received=True)
        reduces = ddp is None or ddp.require_forward_param_sync
        for root in roots:
            loss = root.detach() if torch.is_tensor(root) and root.numel() == 1 else None
            self._measurer.watch_backward(
                root, loss if loss is None or scale is None else loss / scale, reduces
            )

    def _consider(self, stranger: Optimizer) -> None:
        """A script may train one model after another, or give its model a new optimizer.

        The ranks must all turn to the new training at once. So where a rank can have begun it
        alone, the guard stays with the old.
        """
        found = discovery.find(discovery.parameters_of([stranger]), [stranger])
        assert found is not None
        if self._found is not None and self._measurer is not None:
            training = self._measurer.training
            is_inner = any(vars(each).get("optim") is stranger for each in self._found.optimizers)
            is_shared = not set(map(id, training.weights.values())).isdisjoint(
                map(id, discovery.parameters_of([stranger]))
            )
            if is_inner or not (training.ranks == 1 or is_shared or found.is_distributed()):
                self._is_ours[stranger] = False
                if not is_inner and not self._has_warned:
                    self._has_warned = True
                    say(
                        f"warning: rank {self._peers.rank} also trains a model of its own, of "
                        "which only the products are checked"
                    )
                return
            if stranger in self._former:
                # The two trainings take turns.
                optimizers = [*self._found.optimizers, *found.optimizers]
                found = discovery.find(discovery.parameters_of(optimizers), optimizers)
        self._adopt(found)

    def _begin_step(self) -> None:
        if self._measurer is None:
            return
        if self._events.monitor is not None:
            return self._events.begin_step(self._loss_scale)
        self._events.in_step = True
        self._measurer.begin(
            needs_of(self._first_rules()), self._loss_scale(), keeps=False, self_test=False
        )

    def _first_rules(self) -> list[Rule]:
        """The ranks have not yet agreed on the step's number, so every check is due."""
        assert self._measurer is not None
        why_not = self._measurer.training.why_not
        return [
            rule
            for rule in self._schedule.rules
            if not rule.needs & RECOMPUTED and why_not(rule) is None
        ]

    def _adopt(self, found: discovery.Found | None) -> None:
        if found is None:
            return
        self._forget_models()
        self._found = found
        self._is_ours.update(dict.fromkeys(found.optimizers, True))
        training = Training(found.models, found.optimizers)
        own_pass = self._measure(training).own_pass
        self._finder.expected = {id(each) for each in found.optimizers}
        watch_boundaries(training, own_pass, self._events.attempt, self._model_hooks)
        if not self._knows_step:
            count = discovery.updates_done(found.optimizers)
            if count == 1 and all(map(self._finder.has_only_made_its_state, found.optimizers)):
                count = 0
            self._events.go_to(count or self.step_if_uncounted or 0)
            self._has_no_count = count is None and self.step_if_uncounted is None

    def _forget_models(self) -> None:
        if self._events.monitor is not None:
            self._events.monitor.flush()
        if self._measurer is not None:
            self._measurer.detach()
        self._model_hooks.close()
        for optimizer in self._found.optimizers if self._found else ():
            self._is_ours.pop(optimizer, None)
            self._former.add(optimizer)
        self._events.in_step = False
        self._found = self._measurer = self._monitor = self._events.monitor = None

    def _join_the_others(self) -> None:
        """Collective. A rank whose checks have failed still comes, to tell the others."""
        measurer, failure = self._measurer, self.failure
        if measurer is None and failure is None:
            return
        if self._response is None:
            try:
                self._connect(measurer.training.device if measurer else torch.device("cpu"))
            except Exception:
                self._detach()
                raise
        if self.failure is not None or measurer is None:
            return self._peers.leave(failure) if failure else None
        with self._setting_up():
            self._agree_on_the_step()
            rules = self._first_rules()
            monitor = self._open_monitor(
                measurer, bool(self._settings.waits), has_micro_batches=False
            )
            monitor.adopt(
                self.steps_done + 1,
                rules,
                self._found is not None and self._found.scaler is not None,
            )
        self._events.attempt(self._start)

    def _agree_on_the_step(self) -> None:
        assert self._response is not None
        assert self._found is not None
        step = self._peers.all_reduce(self.steps_done, max)
        if not self._peers.any(self._knows_step):
            step = self._response.step_after_updates(step, self._peers.any(self._has_no_count))
        self._events.renumber(step)
        self._knows_step, optimizers = True, self._found.optimizers
        self._response.count_skipped = lambda: self._skipped_updates(optimizers)

    def _skipped_updates(self, optimizers: Sequence[Optimizer]) -> int | None:
        """It is -1 if the optimizers have also counted the step that only made their state."""
        updates = discovery.updates_done(optimizers)
        return None if updates is None else self.steps_done - updates

    def _loss_scale(self) -> torch.Tensor | None:
        scaler = self._found.scaler if self._found else None
        return scaler.scale(torch.ones((), device=self._readout.device)) if scaler else None

    def _say_that_nothing_was_checked(self) -> None:
        self.note(
            "warning: no optimizer has stepped in this process, so NOTHING WAS CHECKED. If the "
            "script starts its own processes, call ringfault.torch.attach() in each"
        )

    def _open_alarm(self) -> event_log.Entry | None:
        ledger = event_log.EventLog(self.state_dir, writes=False)
        ledger.load()
        return ledger.open_alarm

    def _refuse_to_end_after_an_alarm(self) -> None:
        """A script that resumes from its final checkpoint takes no step that could be refused."""
        if self.stops and (alarm := self._open_alarm()) is not None:
            raise RunError(
                f"the job has ended without taking a step, but since the alarm in step "
                f"{alarm['step']} nothing after step {alarm['safe_through']} is safe. Train on "
                "from a checkpoint that is no newer, as rf.safe_checkpoint() gives"
            )

    def _end_open_step(self) -> None:
        self._finder.end_open_step()
