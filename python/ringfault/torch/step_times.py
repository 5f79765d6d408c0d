"""Splits each step of a DDP rank into computing, waiting for the other ranks, and the rest.

A rank computes in the model's forward pass, and in the backward pass up to the last gradient. It
waits in DDP's broadcast of the buffers, and from the last gradient to the end of the all-reduce.
Loading data, the update, logging and checkpoints are the rest. On a GPU the times are those of CUDA
events, which are read once the device has passed them.
"""

import collections
import contextlib
import enum
import functools
import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn.parallel import DistributedDataParallel

from ringfault.torch import _compat, taps
from ringfault.torch.checks.gradients import Attempt, after_backward
from ringfault.torch.checks.training import Training


class StepTime(NamedTuple):
    """The last two are None if no backward pass has started from the model's output."""

    step: int
    # Since 1970, on the host.
    end_time: float
    seconds: float
    compute_seconds: float | None
    wait_seconds: float | None


class _Phase(enum.Enum):
    COMPUTE = enum.auto()
    WAIT = enum.auto()
    REST = enum.auto()


class _Step(NamedTuple):
    number: int
    end_time: float
    # Each phase with its start, which is a CUDA event or the host's time. The last ends the step.
    marks: list[tuple[_Phase, Any]]
    has_backward: bool


def why_no_step_times(training: Training) -> str | None:
    """What the job has that makes a rank wait for others in the middle of a pass, if anything."""
    if training.sharded:
        return "FSDP2, where a rank waits for the others in every layer"
    if training.ranks == 1:
        return "a single rank"
    if training.ddp is None or not training.is_data_parallel:
        return "any layout but DDP over all ranks, since only there do all ranks have equal work"
    if any(isinstance(part, torch.nn.SyncBatchNorm) for part in training.module.modules()):
        return "SyncBatchNorm, where a rank waits for the others in every such layer"
    return training.hides_its_gradients()


class StepTimer:
    """It hands on each step from the second on, on a GPU usually at the end of the next step."""

    def __init__(
        self, ddp: DistributedDataParallel, attempt: Attempt, on_step: Callable[[StepTime], None]
    ) -> None:
        self._ddp, self._attempt, self._on_step = ddp, attempt, on_step
        first = next(weight for weight in ddp.parameters() if weight.requires_grad)
        self._device = first.device
        self._marks: list[tuple[_Phase, Any]] = []
        self._ended: collections.deque[_Step] = collections.deque()
        self._graph_tasks: set[int] = set()
        self._has_backward = False
        self._is_on = True
        self._hooks = contextlib.ExitStack()
        self._wrap(_compat.DDP_BEFORE_FORWARD, self._before_forward)
        self._wrap(_compat.DDP_AFTER_FORWARD, self._after_forward)
        # DDP waits at the end of the pass that makes the last gradient, which is usually the first
        # weight's. Under a reentrant checkpoint that is a pass inside the model's backward pass.
        node = torch.autograd.graph.get_gradient_edge(first).node
        self._hooks.enter_context(node.register_prehook(self._backward_hook(is_output=False)))

    def end_step(self, number: int) -> None:
        end = _Phase.REST, self._now()
        if self._marks:
            self._ended.append(_Step(number, time.time(), [*self._marks, end], self._has_backward))
        self._marks, self._has_backward = [end], False
        self._graph_tasks.clear()
        self._hand_on()

    def close(self) -> None:
        self._is_on = False
        self._hooks.close()
        # The device may be what has ended the job.
        with contextlib.suppress(RuntimeError):
            self._hand_on()

    def _wrap(self, name: str, wrapper: Callable[..., Any]) -> None:
        """On the class, so that the script can still copy and pickle its model."""
        plain = getattr(DistributedDataParallel, name)

        @torch.compiler.disable  # type: ignore[untyped-decorator]
        def wrapped(ddp: DistributedDataParallel, /, *args: Any, **kwargs: Any) -> Any:
            call = functools.partial(plain, ddp, *args, **kwargs)
            is_timed = ddp is self._ddp and self._is_on and torch.is_grad_enabled()
            return wrapper(call) if is_timed else call()

        def unwrap() -> None:
            # Another library may have wrapped it since.
            if getattr(DistributedDataParallel, name) is wrapped:
                setattr(DistributedDataParallel, name, plain)

        setattr(DistributedDataParallel, name, wrapped)
        self._hooks.callback(unwrap)

    def _before_forward(self, call: Callable[[], Any]) -> Any:
        self._attempt(self._begin, _Phase.WAIT)
        inputs = call()
        self._attempt(self._begin, _Phase.COMPUTE)
        return inputs

    def _after_forward(self, call: Callable[[], Any]) -> Any:
        self._attempt(self._begin, _Phase.REST)
        output = call()
        self._attempt(self._watch_backward, output)
        return output

    def _watch_backward(self, output: Any) -> None:
        for tensor in taps.floats_in(output):
            if tensor.grad_fn is not None:
                tensor.grad_fn.register_prehook(self._backward_hook(is_output=True))

    def _backward_hook(self, is_output: bool) -> Callable[[Any], None]:
        return functools.partial(self._in_backward, is_output)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _in_backward(self, is_output: bool, _gradients: Any) -> None:
        if self._is_on and self._marks and taps.recomputed_rank() is None:
            self._attempt(self._enter_backward, is_output)

    def _enter_backward(self, is_output: bool) -> None:
        if (task := _compat.current_graph_task()) in self._graph_tasks:
            return
        self._graph_tasks.add(task)
        self._has_backward |= is_output
        outside = self._marks[-1][0]
        self._begin(_Phase.COMPUTE)
        # DDP queues its wait later than the first of these, and so it runs between the two.
        after_backward(functools.partial(self._attempt, self._begin, _Phase.WAIT), depth=1)
        after_backward(functools.partial(self._attempt, self._begin, outside), depth=2)

    def _begin(self, phase: _Phase) -> None:
        is_captured = self._device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        if self._marks and self._marks[-1][0] is not phase and not is_captured:
            self._marks.append((phase, self._now()))

    def _now(self) -> Any:
        if self._device.type != "cuda":
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
        return torch.cuda.current_stream(self._device).record_event(event)

    def _hand_on(self) -> None:
        on_gpu = self._device.type == "cuda"
        while self._ended:
            if on_gpu and not all(event.query() for _, event in reversed(self._ended[0].marks)):
                return
            step, seconds = self._ended.popleft(), dict.fromkeys(_Phase, 0.0)
            for (phase, start), (_, end) in itertools.pairwise(step.marks):
                seconds[phase] += start.elapsed_time(end) / 1000 if on_gpu else end - start
            compute, wait = seconds[_Phase.COMPUTE], seconds[_Phase.WAIT]
            parts = (compute, wait) if step.has_backward else (None, None)
            self._on_step(StepTime(step.number, step.end_time, sum(seconds.values()), *parts))
