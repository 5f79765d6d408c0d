"""A model's buffers and plain attributes, which a pass may read and change besides the weights.

Dynamic RoPE is an example: it remembers the longest sequence that its rank has seen. An auditor
takes on the owner's state for a replay, and then puts its own back.
"""

import collections
import contextlib
import enum
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from ringfault.torch import _compat
from ringfault.torch.checks.tensor_copy import copy_of
from ringfault.torch.checks.transfer import is_plain_tensor

# For each dictionary that holds state, by its path in the model: its entries.
State = dict[str, dict[str, Any]]

_BOOKKEEPING = frozenset(vars(nn.Module())) - {"training"}
_SCALARS = frozenset((type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.Size))
# A longer container is usually a log, and copying it would slow every step down.
_MOST_ITEMS = 4096
_DEEPEST = 4


class _Mark(enum.Enum):
    # A value that cannot be sent. The auditor keeps its own.
    NOT_SENT = 0


class _NotPlainError(Exception):
    pass


class ModuleState:
    def __init__(self, model: nn.Module, device: torch.device) -> None:
        self._parts, self._device = dict(model.named_modules()), device
        self._at_start = {path: dict(vars(part)) for path, part in self._parts.items()}

    def attributes(self) -> State:
        """A copy of the modules' attributes, and of those of the simple objects that they hold."""
        copies = ((path, self._copy_of(path, holder)) for path, holder in self._holders().items())
        return {path: copy for path, copy in copies if copy is not None}

    def buffers(self) -> State:
        return {
            path: {name: _copy_or_clone(buffer) for name, buffer in holder.items()}
            for path, holder in self._buffer_holders().items()
            if holder
        }

    def take_on(self, attributes: State, buffers: State, owners_gpu: int | None) -> None:
        """Only inside `preserved`."""
        for path, holder in self._holders().items():
            theirs, ours = attributes.get(path), self._copy_of(path, holder)
            if theirs is None or ours is None:
                continue
            # A cache that the owner had not filled yet.
            for name in ours.keys() - theirs.keys():
                if ours[name] is not _Mark.NOT_SENT:
                    del holder[name]
            for name, value in theirs.items():
                is_gpu = self._names_gpu(ours.get(name), value, owners_gpu)
                if value is not _Mark.NOT_SENT and not is_gpu:
                    holder[name] = value
        for path, holder in self._buffer_holders().items():
            holder.clear()
            holder.update(buffers.get(path, {}))

    @contextlib.contextmanager
    def preserved(self) -> Iterator[None]:
        holders = [*self._holders().values(), *self._buffer_holders().values()]
        saved = [dict(holder) for holder in holders]
        try:
            yield
        finally:
            for holder, entries in zip(holders, saved, strict=True):
                holder.update(entries)
                for name in holder.keys() - entries.keys():
                    del holder[name]

    def _copy_of(self, path: str, holder: dict[str, Any]) -> dict[str, Any] | None:
        """None if a pass has stored an object that cannot be sent, such as a mask for one length.

        The other attributes may describe that object, and would be wrong for the auditor's own.
        """
        copy, at_start = {}, self._at_start.get(path, {})
        for name in holder.keys() - _BOOKKEEPING:
            value = holder[name]
            copy[name] = _copy_or_mark(value)
            is_new = copy[name] is _Mark.NOT_SENT and at_start.get(name) is not value
            if is_new and not isinstance(value, torch.Tensor):
                return None
        return copy

    def _names_gpu(self, ours: object, theirs: object, owners_gpu: int | None) -> bool:
        """Whether an attribute holds each rank's own GPU, as `self.gpu = 1` or "cuda:1" does."""
        if owners_gpu is None or type(ours) is not type(theirs) or type(ours) not in (int, str):
            return False
        gpus = self._device.index, owners_gpu
        return (ours, theirs) in (gpus, tuple(f"cuda:{gpu}" for gpu in gpus))

    def _buffer_holders(self) -> dict[str, dict[str, Any]]:
        return {path: _compat.own_buffers(part) for path, part in self._parts.items()}

    def _holders(self) -> dict[str, dict[str, Any]]:
        """The dictionaries of attributes."""
        holders = {path: vars(part) for path, part in self._parts.items()}
        seen: set[int] = set()
        for path, part in self._parts.items():
            for name in sorted(vars(part).keys() - _BOOKKEEPING):
                value = vars(part)[name]
                if type(value) not in _SCALARS and id(value) not in seen:
                    seen.add(id(value))
                    if _is_simple_object(value):
                        holders[f"{path}:{name}"] = vars(value)
        return holders


def _is_simple_object(value: object) -> bool:
    """Such as a configuration or a schedule. A logger or a trainer holds more than plain values."""
    if callable(value) and type(value).__module__ in ("builtins", "functools"):
        return False
    if isinstance(value, torch.Tensor | type | enum.Enum):
        return False
    fields = getattr(value, "__dict__", None)
    if not isinstance(fields, dict) or not fields:
        return False
    return all(_copy_or_mark(field) is not _Mark.NOT_SENT for field in fields.values())


def _copy_or_clone(buffer: torch.Tensor | None) -> torch.Tensor | None:
    if buffer is None:
        return None
    return copy_of(buffer.detach()) if is_plain_tensor(buffer) else buffer.detach().clone()


def _copy_or_mark(value: object) -> object:
    try:
        return value if type(value) in _SCALARS else _copy(value, _DEEPEST)
    except _NotPlainError:
        return _Mark.NOT_SENT


def _copy(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind in _SCALARS or isinstance(value, np.number | np.bool_):
        return value
    # A tensor that has a gradient comes from the weights, and a copy would cut that link.
    if kind is torch.Tensor and is_plain_tensor(value) and not value.requires_grad:
        return copy_of(value)
    if kind is np.ndarray and not value.dtype.hasobject and value.size <= _MOST_ITEMS:
        return value.copy()
    containers = (list, tuple, set, collections.deque, dict, collections.OrderedDict)
    if kind not in containers or depth == 0 or len(value) > _MOST_ITEMS:
        raise _NotPlainError
    if isinstance(value, dict):
        return kind((_copy(k, depth - 1), _copy(v, depth - 1)) for k, v in value.items())
    items = [_copy(item, depth - 1) for item in value]
    return kind(items, value.maxlen) if kind is collections.deque else kind(items)
