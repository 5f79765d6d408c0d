"""All that a micro-batch's gradient depends on besides the weights, in a form that can be sent."""

import array
import contextlib
import pickle
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import torch

from ringfault._native import InputError
from ringfault.torch.checks.module_state import State
from ringfault.torch.checks.tensor_copy import copy_of
from ringfault.torch.checks.transfer import dump, is_plain_tensor, load


def loss_in(result: Any) -> torch.Tensor:
    """The result itself, its `loss`, or its first item."""
    loss = getattr(result, "loss", result)
    if isinstance(loss, Mapping):
        loss = loss.get("loss")
    elif isinstance(loss, tuple | list) and loss:
        loss = loss[0]
    if not isinstance(loss, torch.Tensor):
        raise InputError(
            f"guard.loss: the function returned a {type(result).__name__}, and must return the "
            "loss, a tuple that starts with it, or something with a field `loss`"
        )
    return loss


class RandomState:
    """Of PyTorch's default generators, Python's and NumPy's. All of it lies on the host."""

    def __init__(self, device: torch.device) -> None:
        version, words, gauss = random.getstate()
        # As an array, its 625 words are pickled in one piece.
        self._python = version, array.array("I", words), gauss
        self._numpy = np.random.get_state(legacy=False)
        self._host = torch.get_rng_state()
        self._gpu = torch.cuda.get_rng_state(device) if device.type == "cuda" else None

    def apply(self, device: torch.device) -> None:
        version, words, gauss = self._python
        random.setstate((version, tuple(words), gauss))
        np.random.set_state(self._numpy)
        torch.set_rng_state(self._host)
        if self._gpu is not None:
            torch.cuda.set_rng_state(self._gpu, device)


class _TensorList(IntEnum):
    LOCAL = 0
    TENSORS = 1
    DEVICE = 2


class Frozen:
    """A copy of any nest of objects. Those in `local`, which every rank has, go by position.

    The owner's `device`, or a name like "cuda:1" for it, becomes the auditor's.
    """

    def __init__(self, value: object, local: Mapping[int, int], device: torch.device) -> None:
        self._tensors: list[torch.Tensor] = []
        places: dict[int, tuple[int, object]] = {}
        name = None if device.index is None else str(device)

        def set_aside(thing: object) -> tuple[_TensorList, int] | None:
            if id(thing) in local:
                return _TensorList.LOCAL, local[id(thing)]
            if isinstance(thing, torch.device | str) and str(thing) == name:
                return _TensorList.DEVICE, isinstance(thing, str)
            if not is_plain_tensor(thing):
                return None
            assert isinstance(thing, torch.Tensor)
            if id(thing) not in places:
                places[id(thing)] = len(self._tensors), thing
                self._tensors.append(copy_of(thing))
            return _TensorList.TENSORS, places[id(thing)][0]

        try:
            self._shell = dump(value, set_aside)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise InputError(f"guard.loss: the arguments cannot be sent: {error}") from error

    def thaw(self, local: list[object], device: torch.device) -> Any:
        sources: list[Sequence[object]] = [local, self._tensors, (device, str(device))]
        return load(self._shell, lambda place: sources[place[0]][place[1]])


@dataclass
class MicroBatch:
    arguments: Frozen
    random_state: RandomState
    # Enabled, its type, and whether casts are cached.
    autocast: tuple[bool, torch.dtype, bool]
    # The index of the owner's GPU.
    gpu: int | None
    attributes: State
    # None until DDP has broadcast them.
    buffers: State | None
    # The gradient that arrived at the loss, which holds the loss scale and any division.
    seed: torch.Tensor | None = None


def autocast_state(device: torch.device) -> tuple[bool, torch.dtype, bool]:
    return (
        torch.is_autocast_enabled(device.type),
        torch.get_autocast_dtype(device.type),
        torch.is_autocast_cache_enabled(),
    )


@contextlib.contextmanager
def overriding(thing: object, name: str, value: object) -> Iterator[None]:
    """Puts an attribute in front of the class's, for a while."""
    before = {name: vars(thing)[name]} if name in vars(thing) else {}
    vars(thing)[name] = value
    try:
        yield
    finally:
        del vars(thing)[name]
        vars(thing).update(before)
