"""What one rank measures in the course of a step. Nothing here waits for a GPU until it is read."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch

from ringfault._native import guard as native
from ringfault.torch.checks.after_update import Moments, Movement, StateReadings
from ringfault.torch.checks.cuda_graphs import GraphWatch
from ringfault.torch.checks.gradients import Attempt, Gradients, after_backward
from ringfault.torch.checks.micro_batch import MicroBatch, loss_in
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.readout import Reading, Readout, Totals
from ringfault.torch.checks.replay import Function, Replayer
from ringfault.torch.checks.reports import Report
from ringfault.torch.checks.rules import RECOMPUTED, REDUCED, SEALS
from ringfault.torch.checks.seals import Sealed, Seals
from ringfault.torch.checks.tensor_copy import copy_of
from ringfault.torch.checks.training import Training


class Measurer:
    def __init__(
        self,
        settings: native.Settings,
        training: Training,
        peers: Peers,
        scorer: native.Scorer,
        attempt: Attempt,
    ) -> None:
        self._training, self._attempt = training, attempt
        self._everyone = range(peers.size)
        self.readout = Readout(training.device)
        self.gradients = Gradients(training, self.readout, attempt)
        self.movement = Movement(training, self.readout)
        self.seals = Seals(self.readout)
        self.graphs = GraphWatch(training, attempt, self.has_gradients)
        self._moments = Moments(training, self.readout, settings.clip_norm)
        self.replayer: Replayer | None = None
        if training.why_no_replay() is None:
            self.replayer = Replayer(training, self.gradients.stats, peers, scorer)
        self._needs: frozenset[str] = frozenset()
        self._losses: list[Reading] = []
        self._scale: Reading | None = None
        self._kept: tuple[int, MicroBatch] | None = None
        self._passes = 0
        self._in_pass = self._keeps = self._watches = self._sketched = False

    def begin(
        self,
        needs: frozenset[str],
        scale: torch.Tensor | None,
        *,
        keeps: bool,
        watches: bool,
        sketched: bool,
    ) -> None:
        """`keeps` is for the micro-batches, and `watches` for each rank's own gradient."""
        self.forget()
        self._needs, self._sketched = needs, sketched
        self._scale = None if scale is None else self.readout.number(scale)
        self._keeps = self.replayer is not None and keeps
        self._watches = watches
        if self._watches:
            self.gradients.attach()
        if needs & SEALS and not (
            self.seals.has(Sealed.WEIGHTS) or self.seals.has(Sealed.OPTIMIZER)
        ):
            self.seal_state(needs)
        if "weight_movement" in needs:
            self.movement.begin()

    def forget(self) -> None:
        self._forget_measurements()
        if self.replayer is not None:
            self.replayer.forget()

    def detach(self) -> None:
        self.gradients.detach()
        self.graphs.detach()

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
        around.enter_context(self.graphs.in_loss())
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
        """Collective where all micro-batches are recomputed. It waits for the device, once."""
        for what in Sealed:
            self.seals.open(what)
        repeat = None
        if self._needs & RECOMPUTED and self.replayer is not None:
            repeat = self.replayer.start(1, self._everyone, sketched=True)
        self.readout.fetch()
        gradients, reduced = self.gradients, self.gradients.reduced
        losses = [loss.number() for loss in self._losses]
        finite = [loss for loss in losses if math.isfinite(loss)]
        return Report(
            loss=sum(losses) / len(losses),
            finite_loss=sum(finite) / max(1, len(finite)),
            loss_scale=self._scale.number() if self._scale else 1.0,
            passes=self._passes,
            own=gradients.stats.totals(gradients.own) if self._watches else None,
            reduced=gradients.reduced_stats.totals([reduced]) if reduced else None,
            repeat=None if repeat is None else gradients.stats.totals(repeat),
            broken_seals=self.seals.broken(),
        )

    def after_update(self, updated: bool) -> Callable[[], StateReadings]:
        readings = self.measure_state(self._needs if updated else self._needs - {"weight_movement"})
        self._forget_measurements()
        return readings

    def measure_state(self, needs: Collection[str]) -> Callable[[], StateReadings]:
        """Queues the measurements, which the result reads."""
        weights = moments = distances = None
        if "weights_fingerprint" in needs:
            weights = self.readout.fingerprints(list(self._training.weights.values()))
        if "moment_bounds" in needs:
            moments = self._moments.measure()
        if "weight_movement" in needs:
            distances = self.movement.measure()
        return lambda: StateReadings(
            native.join_fingerprints(weights.data()) if weights else None,
            moments() if moments else None,
            distances() if distances else None,
        )

    def weight_totals(self) -> Totals:
        return self._stats(list(self._training.trained.values()))

    def would_do_harm(self, updates: bool) -> bool:
        """Whether the weights, or the gradients that the optimizer is given, hold NaN or Inf."""
        # A GradScaler calls a fused optimizer in any case, and tells it whether to skip the update.
        skips = all(getattr(each, "found_inf", False) for each in self._training.optimizers)
        applied = updates and not skips and self._stats(self.gradients.current()).nonfinite
        return bool(applied or self.weight_totals().nonfinite)

    def open_seals(self) -> int:
        for what in Sealed:
            self.seals.open(what)
        return self.seals.broken()

    def seal_state(self, needs: Collection[str]) -> None:
        if "weights_seal" in needs:
            self.seals.set(Sealed.WEIGHTS, self._training.weights.values())
        if "optimizer_seal" in needs:
            self.seals.set(Sealed.OPTIMIZER, self._training.optimizer_state())

    def _forget_measurements(self) -> None:
        self._losses, self._passes, self._in_pass, self._kept = [], 0, False, None
        self.gradients.forget()

    def _stats(self, tensors: Sequence[torch.Tensor | None]) -> Totals:
        stats = self.gradients.reduced_stats
        return stats.totals([stats.of(tensors, sketched=False)])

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
                self.gradients.open_pass(self._sketched)
            after_backward(lambda: self._attempt(self._leave_pass, reduces))
        if kept is not None:
            place, batch = kept
            passes[-1].append((place, dataclasses.replace(batch, seed=copy_of(seed.detach()))))
            passes[-1].sort(key=lambda entry: entry[0])

    def _leave_pass(self, reduces: bool) -> None:
        self._in_pass = False
        self.gradients.close_pass()
        needs, scaled = self._needs, self._scale is not None
        if reduces and (scaled or needs & REDUCED):
            self.gradients.measure_reduced(sketched="reduced_sketch" in needs)
        # GradScaler's unscaling is a write that PyTorch does not always count.
        if "gradient_seal" in needs and not (reduces and scaled):
            what = Sealed.REDUCED_GRADIENT if reduces else Sealed.OWN_GRADIENT
            self.seals.set(what, self.gradients.current())
