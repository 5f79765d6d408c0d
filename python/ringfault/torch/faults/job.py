"""A user's training, as a campaign steps it, copies it and sets it back."""

import copy
import hashlib
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from ringfault.torch import kernels
from ringfault.torch.faults.places import Places


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any], /) -> Any: ...


@dataclass
class Job:
    """One rank's part of a training.

    `step(number, guard)` runs step `number`, from 1, with `guard.loss(fn, *batch)` in place of
    `fn(*batch)`. Its batch must depend only on that number, the rank and the job's seed.
    `held_out_loss()` is of data that is the same on every rank. `state` is all else that steps
    change, such as a learning-rate scheduler.
    """

    model: nn.Module
    optimizer: Optimizer | Sequence[Optimizer]
    step: Callable[[int, Any], object]
    held_out_loss: Callable[[], float | torch.Tensor]
    scaler: torch.amp.GradScaler | None = None
    state: Sequence[Stateful] = ()


class Snapshot:
    """It restores in place and unseen by autograd, so hooks and seals stay valid."""

    def __init__(self, job: Job, places: Places) -> None:
        self._job, self._places = job, places
        self._tensors = {name: _copy_of(tensor) for name, tensor in self._named_tensors()}
        self._gradients = {name: _copy_of(p.grad) for name, p in places.parameters.items()}
        self._states = [
            {p: _copy_of(state) for p, state in optimizer.state.items()}
            for optimizer in places.inner_optimizers
        ]
        self._groups = [
            _copy_of({key: value for key, value in group.items() if key != "params"})
            for group in self._param_groups()
        ]
        self._parts = [*job.state, *([job.scaler] if job.scaler else [])]
        self._others = [copy.deepcopy(part.state_dict()) for part in self._parts]

    def restore(self) -> None:
        for name, tensor in self._named_tensors():
            _overwrite(tensor, self._tensors[name])
        for name, parameter in self._places.parameters.items():
            parameter.grad = _copy_of(self._gradients[name])
        for optimizer, states in zip(self._places.inner_optimizers, self._states, strict=True):
            for key in [key for key in optimizer.state if key not in states]:
                del optimizer.state[key]
            for key, state in states.items():
                _restore_into(optimizer.state[key], state)
        for group, settings in zip(self._param_groups(), self._groups, strict=True):
            _restore_into(group, settings)
        for part, state in zip(self._parts, self._others, strict=True):
            part.load_state_dict(copy.deepcopy(state))

    def _named_tensors(self) -> list[tuple[str, torch.Tensor]]:
        reshard(self._job.model)
        return [*self._job.model.named_parameters(), *self._job.model.named_buffers()]

    def _param_groups(self) -> list[dict[str, Any]]:
        optimizers = [*self._places.optimizers, *self._places.inner_optimizers]
        return [group for optimizer in optimizers for group in optimizer.param_groups]


def _copy_of(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy_of(each) for key, each in value.items()}
    return value.detach().clone() if torch.is_tensor(value) else copy.deepcopy(value)


def _overwrite(live: torch.Tensor, saved: torch.Tensor) -> None:
    kernels.local(live).data.copy_(kernels.local(saved))


def _restore_into(live: dict[str, Any], saved: dict[str, Any]) -> None:
    for key, value in saved.items():
        if torch.is_tensor(value) and torch.is_tensor(live.get(key)):
            _overwrite(live[key], value)
        else:
            live[key] = _copy_of(value)


def reshard(model: nn.Module) -> None:
    """FSDP2 can keep unsharded parameters after a pass, and would use them in the next."""
    for module in model.modules():
        if callable(free := getattr(module, "reshard", None)):
            free()


def seed_everything(*keys: int) -> None:
    seed = int.from_bytes(hashlib.blake2b(repr(keys).encode(), digest_size=7).digest())
    # torch.manual_seed() records a stack trace for each kind of device that is not in use.
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_available():
        torch.cuda.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)


def weights_of(job: Job) -> tuple[int, bool]:
    """Their fingerprint, and whether they are finite."""
    reshard(job.model)
    weights = list(job.model.parameters())
    summaries = kernels.read_summaries(kernels.queue_summaries(weights))
    finite = not any(summary.nonfinite for summary in summaries)
    return kernels.fingerprint(kernels.queue_fingerprints(weights)), finite


def evaluate(job: Job, places: Places) -> float:
    """The held-out loss, which leaves the next step as it would have been."""
    modes = [(module, module.training) for module in job.model.modules()]
    syncs_buffers = places.ddp is not None and places.ddp.require_forward_param_sync
    job.model.eval()
    with torch.no_grad():
        loss = float(job.held_out_loss())
    reshard(job.model)
    for module, mode in modes:
        module.training = mode
    if places.ddp is not None:
        places.ddp.require_forward_param_sync = syncs_buffers
    return loss
