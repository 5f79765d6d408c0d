"""Tells a StepTimer when a rank computes, and when it waits for the other ranks."""

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from ringfault.torch import _compat, operators, taps
from ringfault.torch.checks.gradients import after_backward
from ringfault.torch.checks.training import Training
from ringfault.torch.step_times import Phase, StepTimer

# It gets the object whose method was called, and a function that makes the call.
Wrapper = Callable[[Any, Callable[[], Any]], Any]


def why_no_step_times(training: Training) -> str | None:
    """What in the job hides a rank's waiting or makes the ranks' work unequal, if anything."""
    if training.ranks == 1:
        return "a single rank"
    if not training.is_data_parallel or (training.ddp is None and not training.sharded):
        return (
            "any layout but DDP or FSDP2 over all ranks, since only there do all ranks have equal "
            "work"
        )
    if any(isinstance(part, torch.nn.SyncBatchNorm) for part in training.module.modules()):
        return "SyncBatchNorm, where a rank waits for the others in every such layer"
    return training.hides_its_gradients()


def watch_phases(training: Training, timer: StepTimer, hooks: contextlib.ExitStack) -> None:
    _watch_collectives(timer, hooks)
    if training.ddp is not None:
        _DdpPhases(training.ddp, timer, hooks)
    else:
        _FsdpPhases(training.module, timer, hooks)


def _wrap(kind: type, name: str, wrapper: Wrapper, hooks: contextlib.ExitStack) -> None:
    """Wraps the method on the class, so that the script can still copy and pickle its model."""
    plain, is_on = getattr(kind, name, None), True
    if plain is None:
        return

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def wrapped(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        call = functools.partial(plain, owner, *args, **kwargs)
        return wrapper(owner, call) if is_on and taps.recomputed_rank() is None else call()

    def unwrap() -> None:
        nonlocal is_on
        is_on = False
        # Another library may have wrapped it since.
        if getattr(kind, name) is wrapped:
            setattr(kind, name, original)

    original = inspect.getattr_static(kind, name)
    setattr(kind, name, wrapped)
    hooks.callback(unwrap)


def _watch_collectives(timer: StepTimer, hooks: contextlib.ExitStack) -> None:
    """A rank that is late for the script's own all-reduce would otherwise look like the others."""
    trainer = threading.current_thread()

    def wait(_owner: Any, call: Callable[[], Any]) -> Any:
        # Autograd runs a GPU's backward pass on a thread of its own.
        trains = threading.current_thread() is trainer or _compat.current_node() is not None
        return timer.during(Phase.WAIT, call, then=timer.phase) if trains else call()

    _wrap(dist.Work, "wait", wait, hooks)
    for name in _compat.GROUP_COLLECTIVES:
        _wrap(dist.ProcessGroup, name, wait, hooks)
    hooks.callback(operators.Wrapping([operators.COLLECTIVE_WAIT], wait).remove)


class _DdpPhases:
    """A rank computes in the forward pass, and in the backward pass up to the last gradient.

    It waits in the broadcast of the buffers, and from the last gradient to the all-reduce's end.
    """

    def __init__(
        self, ddp: DistributedDataParallel, timer: StepTimer, hooks: contextlib.ExitStack
    ) -> None:
        self._ddp, self._timer = ddp, timer
        self._graph_tasks: set[int] = set()
        _wrap(DistributedDataParallel, _compat.DDP_BEFORE_FORWARD, self._before_forward, hooks)
        _wrap(DistributedDataParallel, _compat.DDP_AFTER_FORWARD, self._after_forward, hooks)
        # DDP waits at the end of the pass that makes the last gradient, which is usually the first
        # weight's. Under a reentrant checkpoint that is a pass inside the model's backward pass.
        first = next(weight for weight in ddp.parameters() if weight.requires_grad)
        node = torch.autograd.graph.get_gradient_edge(first).node
        hooks.enter_context(node.register_prehook(functools.partial(self._in_backward, False)))

    def _before_forward(self, ddp: Any, call: Callable[[], Any]) -> Any:
        if ddp is not self._ddp or not torch.is_grad_enabled():
            return call()
        self._graph_tasks.clear()
        return self._timer.during(Phase.WAIT, call, then=Phase.COMPUTE)

    def _after_forward(self, ddp: Any, call: Callable[[], Any]) -> Any:
        if ddp is not self._ddp or not torch.is_grad_enabled():
            return call()
        self._timer.begin(Phase.REST)
        output = call()
        for tensor in taps.floats_in(output):
            if tensor.grad_fn is not None:
                tensor.grad_fn.register_prehook(functools.partial(self._in_backward, True))
        return output

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _in_backward(self, is_output: bool, _gradients: Any) -> None:
        task, timer = _compat.current_graph_task(), self._timer
        if task in self._graph_tasks or taps.recomputed_rank() is not None:
            return
        self._graph_tasks.add(task)
        timer.has_backward |= is_output
        outside = timer.phase
        timer.begin(Phase.COMPUTE)
        # DDP queues its wait later than the first of these, and so it runs between the two.
        after_backward(functools.partial(timer.begin, Phase.WAIT), depth=1)
        after_backward(functools.partial(timer.begin, outside), depth=2)


class _FsdpPhases:
    """A rank computes in the forward and the backward pass, between the collectives of its layers.

    It waits wherever FSDP2 gathers weights or reduces gradients. On a GPU those run on streams of
    their own, so only the time counts for which they hold up the stream that computes.
    """

    def __init__(
        self, model: torch.nn.Module, timer: StepTimer, hooks: contextlib.ExitStack
    ) -> None:
        self._timer = timer
        # The states of the modules that are in their forward pass.
        self._in_forward: set[int] = set()
        # Other sharded models, such as a frozen reference model, are timed too.
        state, group = type(_compat.fsdp_states(model)[0]), type(_compat.fsdp_groups(model)[0])
        _wrap(state, _compat.FSDP_BEFORE_FORWARD, self._before_forward, hooks)
        _wrap(state, _compat.FSDP_AFTER_FORWARD, self._after_forward, hooks)
        _wrap(state, _compat.FSDP_BEFORE_BACKWARD, self._before_backward, hooks)
        for name in _compat.FSDP_COLLECTIVES:
            _wrap(group, name, self._collective, hooks)
        for name in _compat.FSDP_ENDS_OF_BACKWARD:
            _wrap(state, name, self._end_of_backward, hooks)

    def _before_forward(self, state: Any, call: Callable[[], Any]) -> Any:
        if _compat.current_node() is None:
            self._in_forward.add(id(state))
            self._timer.begin(Phase.COMPUTE)
        return call()

    def _after_forward(self, state: Any, call: Callable[[], Any]) -> Any:
        output = call()
        if self._in_forward == {id(state)}:
            self._timer.begin(Phase.REST)
        self._in_forward.discard(id(state))
        return output

    def _before_backward(self, _state: Any, call: Callable[[], Any]) -> Any:
        self._in_forward.clear()
        self._timer.has_backward = True
        self._timer.begin(Phase.COMPUTE)
        return call()

    def _collective(self, _group: Any, call: Callable[[], Any]) -> Any:
        return self._timer.during(Phase.WAIT, call, then=self._timer.phase)

    def _end_of_backward(self, _state: Any, call: Callable[[], Any]) -> Any:
        if self._timer.phase is Phase.WAIT:
            return call()
        return self._timer.during(Phase.WAIT, call, then=Phase.REST)
