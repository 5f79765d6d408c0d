"""Finds the steps of a script that does not announce them.

It wraps torch.autograd.backward and GradScaler.update, and hooks all optimizers. It puts nothing
inside a model's forward pass, where it would change what torch.compile makes of that.
"""

import contextlib
import functools
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)


class Listener(Protocol):
    def before_backward(self, roots: Sequence[Any], seeds: Any) -> None:
        """A root is a tensor or a GradientEdge."""

    def is_of_the_job(self, optimizer: Optimizer) -> bool:
        """False for one whose steps do not count, such as that of a probe which one rank trains."""

    def before_update(self, optimizer: Optimizer | None) -> None:
        """Once in a step. The optimizer is None if a GradScaler has skipped the update."""

    def end_step(self, updated: bool) -> None: ...


class StepFinder:
    """A step is some backward passes, and then a step of each optimizer that follows them."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        # The ids of the optimizers that a step waits for, which are those of the step before.
        self.expected: set[int] = set()
        self._stepping: set[int] = set()
        self._stepped: set[int] = set()
        self._has_passes = self._is_updating = self._in_backward = False
        self.optimizers_made = 0
        self._with_made_state: weakref.WeakSet[Optimizer] = weakref.WeakSet()
        self._undo = contextlib.ExitStack()
        self._undo.enter_context(
            register_optimizer_step_pre_hook(_outside_graphs(self._before_step))
        )
        self._undo.enter_context(
            register_optimizer_step_post_hook(_outside_graphs(self._after_step))
        )
        self._wrap(torch.autograd, "backward", self._backward)
        self._wrap(torch.amp.GradScaler, "update", self._update_scale)
        self._wrap(Optimizer, "__init__", self._make_optimizer)
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        self._undo.close()

    def end_open_step(self) -> None:
        if self._is_updating:
            self.expected = set(self._stepped)
            self._end_step()

    def has_only_made_its_state(self, optimizer: Optimizer) -> bool:
        """True if the optimizer counts one step, which was no update, and has loaded no state."""
        return optimizer in self._with_made_state

    def _wrap(self, owner: object, name: str, wrapper: Callable[..., Any]) -> None:
        plain = getattr(owner, name)

        @functools.wraps(plain)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return plain(*args, **kwargs) if self._is_closed else wrapper(plain, *args, **kwargs)

        def unwrap() -> None:
            # Another library may have wrapped it since.
            if getattr(owner, name) is wrapped:
                setattr(owner, name, plain)

        setattr(owner, name, wrapped)
        self._undo.callback(unwrap)

    def _make_optimizer(self, plain: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        plain(*args, **kwargs)
        self.optimizers_made += 1

    def _backward(
        self, plain: Callable[..., None], tensors: Any, *args: Any, **kwargs: Any
    ) -> None:
        # A reentrant checkpoint starts one backward pass inside another, and so does DTensor.
        if self._in_backward:
            return plain(tensors, *args, **kwargs)
        self._begin_backward(tensors, args[0] if args else kwargs.get("grad_tensors"))
        self._in_backward = True
        try:
            plain(tensors, *args, **kwargs)
        finally:
            self._in_backward = False
        self._end_backward()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _begin_backward(self, tensors: Any, seeds: Any) -> None:
        self.end_open_step()
        self._has_passes, self._stepped = True, set()
        is_one = isinstance(tensors, torch.Tensor | torch.autograd.graph.GradientEdge)
        self._listener.before_backward([tensors] if is_one else list(tensors), seeds)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _end_backward(self) -> None:
        """The optimizers may have stepped inside the pass, each as its gradient appeared."""
        if self._stepped:
            self._listener.before_update(None)
            self._end_step()

    def _before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> tuple[Any, Any] | None:
        if not optimizer.state and _is_only_making_state():
            self._with_made_state.add(optimizer)
            optimizer.register_load_state_dict_post_hook(self._with_made_state.discard)
            return None
        is_named = "closure" in kwargs
        closure = kwargs["closure"] if is_named else args[1] if len(args) > 1 else None
        if not callable(closure):
            self._before_update(optimizer)
            return None

        # Lightning runs the forward and the backward pass in the closure.
        def closure_then_check() -> Any:
            loss = closure()
            _outside_graphs(self._before_update)(optimizer)
            return loss

        if is_named:
            return args, {**kwargs, "closure": closure_then_check}
        return (args[0], closure_then_check, *args[2:]), kwargs

    def _before_update(self, optimizer: Optimizer) -> None:
        if self._is_closed or self._in_backward or not self._listener.is_of_the_job(optimizer):
            return
        self._stepping.add(id(optimizer))
        if self._is_updating:
            return
        # Zero-bubble pipelines get their gradients without torch.autograd.backward.
        if self._has_passes or id(optimizer) in self._stepped or not self._stepped:
            self._is_updating, self._stepped = True, set()
            self._listener.before_update(optimizer)

    def _after_step(self, optimizer: Optimizer, *_: object) -> None:
        if id(optimizer) not in self._stepping and not self._in_backward:
            return
        self._stepping.discard(id(optimizer))
        self._stepped.add(id(optimizer))
        if self._in_backward:
            return
        if not self._is_updating:
            self.expected.add(id(optimizer))
        elif not self._stepped < self.expected:
            self._end_step()

    def _update_scale(
        self, plain: Callable[..., None], scaler: Any, *args: Any, **kwargs: Any
    ) -> None:
        plain(scaler, *args, **kwargs)
        if scaler.is_enabled():
            self._end_skipped_step()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _end_skipped_step(self) -> None:
        if self._has_passes and not self._is_updating:
            self._listener.before_update(None)
        if self._has_passes:
            self._end_step()

    def _end_step(self) -> None:
        self._has_passes = self._is_updating = False
        self._listener.end_step(bool(self._stepped))


def _is_only_making_state() -> bool:
    """torch.distributed.checkpoint steps a new optimizer with zeros, to make it allocate its state.

    Every job does that which loads or saves through `get_state_dict` before its first update.
    """
    frames = traceback.walk_stack(None)
    return any(frame.f_code.co_name == "_init_optim_state" for frame, _ in frames)


def _outside_graphs(function: Callable[..., Any]) -> Any:
    return torch.compiler.disable(function)  # type: ignore[no-untyped-call]
