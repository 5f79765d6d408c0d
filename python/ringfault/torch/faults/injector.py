"""A scenario's [[faults]], in any nn.Module."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from ringfault._native import InputError
from ringfault._native import faults as native
from ringfault.torch import taps
from ringfault.torch.faults import hooks, ranks
from ringfault.torch.faults.location import FaultLocation
from ringfault.torch.faults.places import Places
from ringfault.torch.faults.strike import strike
from ringfault.torch.kernels import local


@dataclass(frozen=True)
class Injection:
    """One element that was hit. `rank` is whose work it was, and `audit` tells a recomputation."""

    fault: int
    step: int
    rank: int
    site: str
    tensor: str
    index: int
    before: float
    after: float
    audit: bool


@dataclass
class Tally:
    """What one fault did in this process. `here` is whether it lives in this device or rank."""

    site: str
    tensor: str
    here: bool
    firings: int = 0
    elements: int = 0
    changed: int = 0


class Injector:
    """Makes the faults of a TOML file, or of `text`, strike a model. Every rank makes one.

    `step` is the number of steps already done. `state_dir` is a folder that all ranks share, which
    keeps each fault in its device across restarts. `changes` are as `--set` takes them.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer | None,
        settings: str | os.PathLike[str] | None = None,
        *,
        text: str | None = None,
        changes: Iterable[str] = (),
        step: int = 0,
        state_dir: str | os.PathLike[str] | None = None,
        device: str | None = None,
    ) -> None:
        self._places = Places(model, optimizer)
        path = None if settings is None else os.fspath(settings)
        source = native.Settings(path, text, list(changes))
        self._faults = native.Fault.read_all(source, self._places.by_site())
        self._rank, self._ranks = ranks.rank(), ranks.count()
        for fault in self._faults:
            self._refuse_unsupported(fault)
        self._locations = self._locate(state_dir, device or taps.device_name(self._places.device))
        self.injections: list[Injection] = []
        self.tallies = [
            Tally(fault.site, fault.tensor, location.here)
            for fault, location in zip(self._faults, self._locations, strict=True)
        ]
        self.step = step + 1
        self._is_told_the_step = False
        self._reached = self._stored_struck = 0
        self._handles = self._attach(model)
        if optimizer is not None:
            self._handles.append(optimizer.register_step_post_hook(self._count_step))
        taps.step_listeners.append(self.begin_step)

    def begin_step(self, step: int) -> None:
        """A guard calls this. Until something does, each optimizer.step() ends a step."""
        self.step, self._is_told_the_step = step, True

    def close(self) -> None:
        """Takes the faults out. What they have corrupted stays so."""
        while self._handles:
            self._handles.pop().remove()
        if self.begin_step in taps.step_listeners:
            taps.step_listeners.remove(self.begin_step)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def _refuse_unsupported(self, fault: native.Fault) -> None:
        if fault.site in ("activation", "backward"):
            if self._places.compiled:
                raise InputError(
                    f"{fault.where('site')}: torch.compile hides the site {fault.site}"
                )
        elif fault.site == "gradient" and hasattr(
            self._places.parameters[fault.tensor], "to_local"
        ):
            raise InputError(
                f"{fault.where('site')}: FSDP hides a rank's own gradient; use backward or reduced"
            )

    def _locate(self, folder: str | os.PathLike[str] | None, device: str) -> list[FaultLocation]:
        restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        if folder is None and self._faults and restarts != "0":
            raise InputError("the job has restarted, and without a state_dir its faults are lost")
        locations = [
            FaultLocation(
                fault,
                Path(folder, f"fault-{i}.json") if folder else None,
                device,
                self._rank,
                self._ranks,
            )
            for i, fault in enumerate(self._faults)
        ]
        if folder and self._ranks > 1:
            # No rank may read what another has written since the restart.
            ranks.barrier(self._places.device)
        for location in locations:
            location.save()
        return locations

    def _attach(self, model: nn.Module) -> list[RemovableHandle]:
        handles = [hooks.before_own_pass(model, self._begin_work)]
        for i, fault in enumerate(self._faults):
            if fault.scope == "hardware" and not self._locations[i].here:
                continue
            copy = partial(self._struck_copy, i)
            if fault.site == "activation":
                handles.append(hooks.on_output(self._places.modules[fault.tensor], copy))
            elif fault.site == "backward":
                handles.append(hooks.on_input_gradient(self._places.modules[fault.tensor], copy))
            elif fault.site == "gradient":
                handles.append(hooks.on_gradient(self._places.parameters[fault.tensor], copy))
            elif fault.site == "reduced":
                action = partial(self._strike_stored, i)
                handles.append(hooks.after_reduction(model, self._places.ddp, action))
        return handles

    def _count_step(self, *_arguments: object) -> None:
        if not self._is_told_the_step:
            self.step += 1

    def _reach(self) -> None:
        """Every process draws for every software fault, and so knows when an audit must have it."""
        if self._reached == self.step:
            return
        self._reached = self.step
        for fault, location in zip(self._faults, self._locations, strict=True):
            fault.begin_step(self.step, self._ranks)
            location.save()

    def _begin_work(self) -> None:
        self._reach()
        if self._stored_struck != self.step:
            self._stored_struck = self.step
            for i, fault in enumerate(self._faults):
                if fault.site in ("weight", "optimizer") and self._locations[i].here:
                    self._strike_stored(i)

    def _owner(self) -> int:
        """The rank whose work is being computed."""
        audited = taps.recomputed_rank()
        return self._rank if audited is None else audited

    def _occasion(self, i: int) -> int | None:
        """If the fault fires in this execution, returns the number that keys its random bits."""
        self._reach()
        location = self._locations[i]
        occasion = self._faults[i].fire(
            self.step, self._owner(), self._rank, hooks.in_audit(), location.here
        )
        if occasion is not None:
            location.save()
        return occasion

    def _struck_copy(self, i: int, tensor: torch.Tensor) -> torch.Tensor | None:
        if local(tensor).numel() == 0 or (occasion := self._occasion(i)) is None:
            return None
        copy = tensor.clone()
        self._fire(i, {"": copy}, occasion)
        return copy

    def _strike_stored(self, i: int) -> None:
        fault = self._faults[i]
        parameter = self._places.parameters[fault.tensor]
        tensors: dict[str, torch.Tensor] = {"": parameter}
        if fault.site == "optimizer":
            tensors = self._places.states_of(fault.tensor)
        elif fault.site == "reduced":
            tensors = {} if parameter.grad is None else {"": parameter.grad}
        if tensors and (occasion := self._occasion(i)) is not None:
            self._fire(i, tensors, occasion)

    def _fire(self, i: int, states: dict[str, torch.Tensor], occasion: int) -> None:
        fault, tally = self._faults[i], self.tallies[i]
        span, state = fault.aim(local(next(iter(states.values()))).numel(), list(states))
        hit = strike(fault, states[state], span, occasion)
        room = slice(max(0, fault.log_limit - tally.elements))
        rank, audit = self._owner(), hooks.in_audit()
        self.injections += [
            Injection(i, self.step, rank, fault.site, fault.tensor, *element, audit)
            for element in zip(
                hit.indices[room], hit.before[room].tolist(), hit.after[room].tolist(), strict=True
            )
        ]
        tally.firings += 1
        tally.elements += len(hit.indices)
        tally.changed += hit.changed
