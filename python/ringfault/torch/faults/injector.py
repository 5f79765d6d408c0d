"""A scenario's [[faults]], in any nn.Module."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from torch import nn

from ringfault._native import InputError
from ringfault._native import faults as native
from ringfault.torch import taps
from ringfault.torch.faults import hooks, ranks
from ringfault.torch.faults.location import FaultLocation
from ringfault.torch.faults.module_hooks import Point, Remove, hold, listen
from ringfault.torch.faults.places import Optimizers, Places, for_native
from ringfault.torch.faults.products import Product, followed_modules, on_products
from ringfault.torch.faults.saved_input import on_saved_input
from ringfault.torch.faults.strike import (
    Span,
    memory_of,
    refuse_other_types,
    root_mean_square,
    runs_of_unit,
    strike,
)
from ringfault.torch.faults.unit import BadUnit
from ringfault.torch.kernels import local
from ringfault.torch.records import say

_HOOK_POINTS = {
    "activation": Point.OUTPUT,
    "nonlinear": Point.OUTPUT,
    "backward": Point.INPUT_GRADIENT,
}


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
    """What one fault did in this process. `here` is whether it lives in this device or rank.

    `first_shift` is the furthest that its first firing moved an element, over the root mean square
    of that tensor.
    """

    site: str
    tensor: str
    here: bool
    firings: int = 0
    elements: int = 0
    changed: int = 0
    first_shift: float = 0


class Injector:
    """Makes the faults of a TOML file, or of `text`, strike a model. Every rank makes one.

    `model` may be a ModuleList of a rank's pipeline stages. Making an injector is no collective.
    `step` is the number of steps already done. `state_dir` is a folder that all ranks share, which
    keeps each fault in its device across restarts. `changes` are as `--set` takes them.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: Optimizers,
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
        self._faults = native.Fault.read_all(source, for_native(self._places.by_site()))
        self._rank, self._ranks = ranks.rank(), ranks.count()
        self._units = {
            i: BadUnit(fault, self._places)
            for i, fault in enumerate(self._faults)
            if fault.site == "unit" and fault.misfit is None
        }
        self._locations = self._locate(state_dir, device or taps.device_name(self._places.device))
        self.injections: list[Injection] = []
        self.tallies = [
            Tally(fault.site, fault.tensor, location.here)
            for fault, location in zip(self._faults, self._locations, strict=True)
        ]
        self.step = step + 1
        self._is_told_the_step = False
        self._reached = self._stored_struck = 0
        # By fault at the site `reduced`: the latest step in which it had a gradient to strike.
        self._reduced_in: dict[int, int] = {}
        self._stepped: set[int] = set()
        self._hooks = contextlib.ExitStack()
        for remove in self._attach() if self._faults else ():
            self._hooks.callback(remove)
        for each in self._places.optimizers:
            self._hooks.enter_context(each.register_step_pre_hook(self._before_update))
            self._hooks.enter_context(each.register_step_post_hook(self._count_step))
        taps.step_listeners.append(self.begin_step)

    def begin_step(self, step: int) -> None:
        """A guard calls this. Until something does, a step ends when all optimizers step."""
        self.step, self._is_told_the_step = step, True

    def close(self) -> None:
        """Takes the faults out. What they have corrupted stays so."""
        self._hooks.close()
        if self.begin_step in taps.step_listeners:
            taps.step_listeners.remove(self.begin_step)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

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
        for fault, location in zip(self._faults, locations, strict=True):
            if fault.misfit is None or not location.here:
                continue
            if fault.rank == self._rank and (self._ranks == 1 or not fault.in_every_rank):
                raise InputError(fault.misfit)
            # A race is in all stages of a pipeline, and a restart can move a device to another.
            say(f"warning: a fault cannot strike on rank {self._rank}: {fault.misfit}")
        for location in locations:
            location.save()
        return locations

    def _can_fire_here(self, i: int) -> bool:
        return self._faults[i].scope != "hardware" or self._locations[i].here

    def _attach(self) -> Iterator[Remove]:
        """Every rank gets the same hooks on its modules, so that all round and compile alike."""
        places = self._places
        yield hooks.before_own_pass(places, self._begin_work)
        whole = list(places.stages)
        for i, fault in enumerate(self._faults):
            if fault.misfit is not None:
                continue
            if point := _HOOK_POINTS.get(fault.site):
                yield listen(places.modules[fault.tensor], point, partial(self._struck_copy, i))
            elif fault.site == "saved":
                whole.append(places.outermost[fault.tensor])
            if not self._can_fire_here(i):
                continue
            if fault.site == "saved":
                yield on_saved_input(places, fault.tensor, partial(self._strike_saved, i))
            elif fault.site == "gradient":
                action = partial(self._strike_gradient, i)
                yield hooks.on_gradients(places, [fault.tensor], action, taps.HookOrder.FAULT)
            elif fault.site == "reduced":
                self._reduced_in[i] = 0
                yield hooks.after_reduction(places, partial(self._strike_stored, i))
        if by_module := any(unit.needs_modules for unit in self._units.values()):
            whole += followed_modules(places).values()
        self._units = {i: unit for i, unit in self._units.items() if self._can_fire_here(i)}
        if self._units:
            yield on_products(places, self._strike_product, by_module)
        yield from (hold(module, each) for module in whole for each in (Point.ENTRY, Point.EXIT))

    def _before_update(self, _optimizer: object, args: Any, kwargs: Any) -> None:
        """A pipeline's schedule reduces the gradients after its last backward pass has returned."""
        # Lightning's last backward pass is still to come, in the closure.
        if callable(kwargs.get("closure", args[1] if len(args) > 1 else None)):
            return
        for i, step in self._reduced_in.items():
            if step != self.step:
                self._strike_stored(i)

    def _count_step(self, optimizer: object, *_arguments: object) -> None:
        self._stepped.add(id(optimizer))
        if len(self._stepped) == len(self._places.optimizers):
            self._stepped.clear()
            self.step += 0 if self._is_told_the_step else 1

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
            for unit in self._units.values():
                unit.refuse_cuda_graphs()
            for i, fault in enumerate(self._faults):
                is_stored = fault.site in ("weight", "optimizer") and fault.misfit is None
                if is_stored and self._locations[i].here:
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
        roles = self._faults[i].during
        if not self._can_fire_here(i) or (roles and hooks.forward_role() not in roles):
            return None
        if local(tensor).numel() == 0 or (occasion := self._occasion(i)) is None:
            return None
        copy = tensor.clone()
        self._aim_and_fire(i, {"": copy}, occasion)
        return copy

    def _strike_gradient(self, i: int, _name: str, gradient: torch.Tensor) -> None:
        if local(gradient).numel() and (occasion := self._occasion(i)) is not None:
            self._aim_and_fire(i, {"": gradient}, occasion)

    def _strike_saved(self, i: int, tensor: torch.Tensor | None) -> None:
        if (tensor is not None and tensor.numel() == 0) or (occasion := self._occasion(i)) is None:
            return
        if tensor is None:
            fault = self._faults[i]
            raise InputError(
                f"{fault.where('tensor')}: the input of {fault.tensor} is not stored for the "
                "backward pass; with activation checkpointing a block saves only its own input"
            )
        self._aim_and_fire(i, {"": tensor}, occasion)

    def _strike_product(self, product: Product) -> None:
        for i, unit in self._units.items():
            if unit.works_on(product) and (occasion := self._occasion(i)) is not None:
                with product.as_matrix() as output:
                    refuse_other_types(self._faults[i], output)
                    runs = runs_of_unit(self._faults[i], output, product.shape)
                    self._fire(i, product.name, output, runs, occasion)

    def _strike_stored(self, i: int) -> None:
        fault = self._faults[i]
        parameter = self._places.parameters[fault.tensor]
        tensors: dict[str, torch.Tensor] = {"": parameter}
        if fault.site == "optimizer":
            tensors = self._places.states_of(fault.tensor)
        elif fault.site == "reduced":
            if parameter.grad is None:
                return
            tensors, self._reduced_in[i] = {"": parameter.grad}, self.step
        if tensors and (occasion := self._occasion(i)) is not None:
            self._aim_and_fire(i, tensors, occasion)

    def _aim_and_fire(self, i: int, states: dict[str, torch.Tensor], occasion: int) -> None:
        fault = self._faults[i]
        span, state = fault.aim(local(next(iter(states.values()))).numel(), list(states))
        refuse_other_types(fault, states[state])
        self._fire(i, fault.tensor, memory_of(states[state]), [span], occasion)

    def _fire(
        self, i: int, name: str, tensor: torch.Tensor, spans: Sequence[Span], occasion: int
    ) -> None:
        fault, tally = self._faults[i], self.tallies[i]
        usual_size = root_mean_square(tensor) if tally.firings == 0 else None
        hit = strike(fault, tensor, spans, occasion)
        room = slice(max(0, fault.log_limit - tally.elements))
        rank, audit = self._owner(), hooks.in_audit()
        self.injections += [
            Injection(i, self.step, rank, fault.site, name, *element, audit)
            for element in zip(
                hit.indices[room], hit.before[room].tolist(), hit.after[room].tolist(), strict=True
            )
        ]
        if usual_size is not None:
            tally.first_shift = hit.shift(usual_size)
        tally.firings += 1
        tally.elements += len(hit.indices)
        tally.changed += hit.changed
