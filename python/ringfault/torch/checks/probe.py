"""What one rank measures in the course of a step. Nothing here waits for a GPU until it is read."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection
from typing import Any

import torch

from ringfault._native import InputError
from ringfault._native import guard as native
from ringfault.torch.checks.after_update import Aftermath, Moments, Movement
from ringfault.torch.checks.gradients import Attempt, Gradients, after_backward
from ringfault.torch.checks.micro_batch import MicroBatch, loss_in
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.readout import Reading, Readout
from ringfault.torch.checks.replay import Function, Replayer
from ringfault.torch.checks.seals import Sealed, Seals
from ringfault.torch.checks.training import Training
from ringfault.torch.checks.verdicts import Report


class Probe:
    def __init__(
        self,
        settings: native.Settings,
        training: Training,
        peers: Peers,
        judge: native.Judge,
        attempt: Attempt,
    ) -> None:
        self._settings, self._training, self._attempt = settings, training, attempt
        self._everyone = range(peers.size)
        self.readout = Readout(training.device)
        self.gradients = Gradients(training, self.readout, attempt)
        self.movement = Movement(training, self.readout)
        self.seals = Seals(self.readout)
        self._moments = Moments(training, self.readout, settings.clip_norm)
        self.replayer: Replayer | None = None
        if training.why_no_replay() is None:
            self.replayer = Replayer(training, self.gradients.survey, peers, judge)
        self._due: Collection[str] = ()
        self._losses: list[Reading] = []
        self._scale: Reading | None = None
        self._kept: tuple[int, MicroBatch] | None = None
        self._passes = 0
        self._in_pass = self._keeps = self._watches = self.sketched = False

    def begin(
        self, due: Collection[str], scale: torch.Tensor | None, replays: bool, sketched: bool
    ) -> None:
        """`replays` is whether a check may ask for this step's micro-batches again."""
        self.forget()
        self._due, self.sketched = due, sketched
        self._scale = None if scale is None else self.readout.number(scale)
        self._keeps = self.replayer is not None and replays
        self._watches = "reduce" in due or replays
        if self._watches:
            self.gradients.attach()
        if "seal" in due and not (
            self.seals.has(Sealed.WEIGHTS) or self.seals.has(Sealed.OPTIMIZER)
        ):
            self.seal_state()
        if "update" in due:
            self.movement.begin()

    def forget(self) -> None:
        self._losses, self._passes, self._in_pass, self._kept = [], 0, False, None
        self.gradients.forget()
        if self.replayer is not None:
            self.replayer.forget()

    def has_gradients(self) -> bool:
        return self._passes > 0

    def was_abandoned(self) -> bool:
        """The script has dropped the step's gradients without an update."""
        whole = self.has_gradients() and not self._training.sharded
        return whole and all(w.grad is None for w in self._training.trained.values())

    def before_loss(
        self, function: Function, args: Any, kwargs: Any, around: contextlib.ExitStack
    ) -> None:
        self._kept = None
        if self._keeps and self.replayer is not None:
            self._kept = self.replayer.keep(function, args, kwargs)
            around.enter_context(self.replayer.noting_buffers(self._kept[1]))

    def after_loss(self, result: object) -> None:
        loss, kept, ddp = loss_in(result), self._kept, self._training.ddp
        reduces = ddp is None or ddp.require_backward_grad_sync
        if loss.requires_grad:
            value = self.readout.number(loss)
            loss.register_hook(  # type: ignore[no-untyped-call]
                lambda seed: self._attempt(self._enter_pass, seed, value, kept, reduces)
            )

    def report(self) -> Report:
        """Collective where `replay` is due. It waits for the device, once."""
        if not self.has_gradients():
            raise InputError("the step has no backward pass from a loss that guard.loss returned")
        for what in Sealed:
            self.seals.open(what)
        repeat = None
        if "replay" in self._due and self.replayer is not None:
            repeat = self.replayer.start(1, self._everyone, self.sketched)
        self.readout.fetch()
        gradients, reduced = self.gradients, self.gradients.reduced
        return Report(
            loss=sum(map(Reading.number, self._losses)) / len(self._losses),
            loss_scale=self._scale.number() if self._scale else 1.0,
            passes=self._passes,
            own=gradients.survey.totals(gradients.own) if self._watches else None,
            reduced=gradients.reduced_survey.totals([reduced]) if reduced else None,
            repeat=None if repeat is None else gradients.survey.totals(repeat),
            broken_seals=self.seals.broken(),
        )

    def after_update(self, updated: bool) -> Callable[[], Aftermath]:
        """Queues the measurements, which the result reads."""
        weights = moments = distances = None
        if "fingerprint" in self._due:
            weights = self.readout.fingerprints(list(self._training.weights.values()))
        if "moments" in self._due:
            moments = self._moments.measure()
        if "update" in self._due and updated:
            distances = self.movement.measure()
        self.forget()
        return lambda: Aftermath(
            native.join_fingerprints(weights.data()) if weights else None,
            moments() if moments else None,
            distances() if distances else None,
        )

    def seal_state(self) -> None:
        weights, optimizer, _ = self._settings.sealed
        if weights:
            self.seals.set(Sealed.WEIGHTS, self._training.weights.values())
        if optimizer:
            self.seals.set(Sealed.OPTIMIZER, self._training.optimizer_state())

    def _enter_pass(
        self, seed: torch.Tensor, loss: Reading, kept: tuple[int, MicroBatch] | None, reduces: bool
    ) -> None:
        """The losses of several micro-batches may share one backward pass."""
        self._losses.append(loss)
        passes = self.replayer.passes if self.replayer is not None else []
        if not self._in_pass:
            self._in_pass = True
            self._passes += 1
            self.seals.open(Sealed.OWN_GRADIENT)
            self.seals.open(Sealed.REDUCED_GRADIENT)
            passes.append([])
            if self._watches:
                self.gradients.open_pass(self.sketched)
            after_backward(lambda: self._attempt(self._leave_pass, reduces))
        if kept is not None:
            place, batch = kept
            passes[-1].append((place, dataclasses.replace(batch, seed=seed.detach().clone())))
            passes[-1].sort(key=lambda entry: entry[0])

    def _leave_pass(self, reduces: bool) -> None:
        self._in_pass = False
        self.gradients.close_pass()
        due, scaled = self._due, self._scale is not None
        watched = "nonfinite" in due or "reduce" in due or scaled
        if reduces and (watched or ("norm" in due and self._settings.reduced_norm)):
            self.gradients.measure_reduced(sketched="reduce" in due)
        # GradScaler's unscaling is a write that PyTorch does not always count.
        if "seal" in due and self._settings.sealed[2] and not (reduces and scaled):
            what = Sealed.REDUCED_GRADIENT if reduces else Sealed.OWN_GRADIENT
            self.seals.set(what, self.gradients.current())
