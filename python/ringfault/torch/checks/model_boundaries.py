"""Tells the own pass checks which tensors enter a model, and which leave a pipeline stage."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

from ringfault.torch.checks.gradients import Attempt
from ringfault.torch.checks.own_pass.own_pass import OwnPass
from ringfault.torch.checks.training import Training


def watch_boundaries(
    training: Training, own_pass: OwnPass, attempt: Attempt, hooks: contextlib.ExitStack
) -> None:
    def note(received: bool, _model: object, first: Any, second: Any) -> None:
        if not torch.compiler.is_compiling() and torch.is_grad_enabled():
            nest = (first, second) if received else second
            attempt(functools.partial(own_pass.note_boundary, nest, received=received))

    for model in training.models:
        hooks.enter_context(
            model.register_forward_pre_hook(_ModelHook(note, True), with_kwargs=True)
        )
        if training.is_pipeline:
            hooks.enter_context(model.register_forward_hook(_ModelHook(note, False)))


class _ModelHook:
    """A hook that stays behind when the script copies or pickles its model, as for an average."""

    def __init__(self, function: Callable[..., None], *first: Any) -> None:
        self._function, self._first = function, first

    def __call__(self, *arguments: Any) -> None:
        self._function(*self._first, *arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        # This function does nothing with any arguments, and it loads without ringfault.
        return functools.partial, (contextlib.nullcontext.__exit__,)
