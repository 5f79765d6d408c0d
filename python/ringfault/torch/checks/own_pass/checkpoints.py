"""Tells a listener of the two forward passes of each block under torch.utils.checkpoint.

It replaces three of that module's classes and methods while anyone listens. The function
`checkpoint` itself stays, since torch.compile knows it by its identity.
"""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import torch
import torch.utils.checkpoint

from ringfault.torch import _compat, taps
from ringfault.torch.checks.own_pass import labels

# The last activation that a block saves is followed by at most a few weights and masks.
_LAST_SAVED = 8


class Listener(Protocol):
    def begin_pass(self, block: dict[str, Any]) -> object:
        """`block` is the same dictionary in both of its passes. The result is for `end_pass`."""

    def end_pass(self, begun: Any, results: list[torch.Tensor]) -> None:
        """`results` depend on all that the pass has computed before them."""


_listeners: list[Listener] = []
_replacements = contextlib.ExitStack()


@contextlib.contextmanager
def watch(listener: Listener) -> Iterator[None]:
    if not _listeners:
        _replace_all()
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
        if not _listeners:
            _replacements.close()


def _replace_all() -> None:
    for name in _compat.CHECKPOINT_HOOKS:
        _replace(torch.utils.checkpoint, name, _watching(getattr(torch.utils.checkpoint, name)))
    function = torch.utils.checkpoint.CheckpointFunction
    forward: Callable[..., Any] = function.forward

    def reentrant_forward(context: Any, block: Callable[..., Any], *args: Any) -> Any:
        return forward(context, functools.partial(_run_block, {}, block), *args)

    _replace(function, "forward", staticmethod(reentrant_forward))


def _replace(owner: object, name: str, value: object) -> None:
    _replacements.callback(setattr, owner, name, vars(owner)[name])
    setattr(owner, name, value)


def _begin_pass(block: dict[object, Any]) -> Callable[[list[torch.Tensor]], None]:
    """Returns what ends the pass."""
    begun = [(each, each.begin_pass(block.setdefault(id(each), {}))) for each in _listeners]

    def end(results: list[torch.Tensor]) -> None:
        for listener, its_pass in begun:
            listener.end_pass(its_pass, results)

    return end


def _run_block(block: dict[object, Any], run: Callable[..., Any], *args: Any) -> Any:
    end_pass, results = _begin_pass(block), []
    try:
        output = run(*args)
        results = list(taps.floats_in(output))
        return output
    finally:
        end_pass(results)


def _watching(plain: Any) -> type:
    """Without use_reentrant the second pass ends early, so its last saved activation counts."""

    class Watching(plain):  # type: ignore[misc]
        def __init__(self, frame: Any, *args: Any) -> None:
            super().__init__(frame, *args)
            self._block = vars(frame() if args else frame).setdefault("ringfault", {})
            saved = self._saved = _Saved()
            pack = self.pack_hook  # type: ignore[has-type]

            @functools.wraps(pack)
            def note_and_pack(tensor: torch.Tensor) -> Any:
                saved.add(tensor)
                return pack(tensor)

            self.pack_hook = note_and_pack

        def __enter__(self) -> Any:
            self._end_pass = _begin_pass(self._block)
            return super().__enter__()

        def __exit__(self, *error: object) -> Any:
            result = super().__exit__(*error)
            if "saved" not in self._block:
                self._block["saved"] = self._saved.last_activation()
            self._end_pass(self._saved.take(self._block["saved"]))
            return result

    return Watching


class _Saved:
    """The last tensors that a pass has saved, with their numbers in the pass and their versions."""

    def __init__(self) -> None:
        self._count = 0
        self._last: collections.deque[tuple[int, torch.Tensor, int]] = collections.deque(
            maxlen=_LAST_SAVED
        )

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def add(self, tensor: torch.Tensor) -> None:
        self._count += 1
        if tensor.requires_grad:
            self._last.append((self._count, tensor, _compat.version_of(tensor)))

    def last_activation(self) -> int | None:
        # FSDP has freed a block's weights by now.
        for number, tensor, version in reversed(self._last):
            is_as_saved = _compat.version_of(tensor) == version and not tensor.is_leaf
            if is_as_saved and labels.parameter_behind(tensor.grad_fn) is None:
                return number
        return None

    def take(self, wanted: int | None) -> list[torch.Tensor]:
        """Autograd keeps the pack hook alive, so nothing may stay here."""
        found = [
            tensor
            for number, tensor, version in self._last
            if number == wanted and _compat.version_of(tensor) == version
        ]
        self._last.clear()
        return found
