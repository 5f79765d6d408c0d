"""Notices CUDA graphs. A graph runs no Python hook, and writes over the results of its last run."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ringfault._native import InputError
from ringfault.torch import _compat, kernels
from ringfault.torch.checks.gradients import Attempt
from ringfault.torch.checks.training import Training

_WHOLE_STEP = "a step that is a CUDA graph is not supported, since no check would run in it"

_watches: weakref.WeakSet["GraphWatch"] = weakref.WeakSet()


def refuse_capture() -> None:
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():  # type: ignore[no-untyped-call]
        raise InputError(_WHOLE_STEP)


class GraphWatch:
    """Refuses a graph that updates the weights, as one captured before the guard was made may."""

    def __init__(self, training: Training, attempt: Attempt, in_step: Callable[[], bool]) -> None:
        self._training, self._attempt, self._in_step = training, attempt, in_step
        self._seen: weakref.WeakSet[object] = weakref.WeakSet()
        self._in_loss = self._replayed_in_loss = False
        _watch_replays()
        _watches.add(self)

    def detach(self) -> None:
        _watches.discard(self)

    @contextlib.contextmanager
    def in_loss(self) -> Iterator[None]:
        self._in_loss = True
        try:
            yield
        finally:
            self._in_loss = False

    def obstacle(self) -> str | None:
        """What rules replays out, if the user's function runs graphs."""
        if self._replayed_in_loss or _compat.inductor_has_cuda_graphs(self._training.device):
            return 'CUDA graphs in the function of guard.loss, as with mode="reduce-overhead"'
        return None

    @contextlib.contextmanager
    def around_replay(self, graph: object) -> Iterator[None]:
        """It waits for the GPU only in a graph's first replay between two steps."""
        self._replayed_in_loss |= self._in_loss
        if self._in_loss or self._in_step() or graph in self._seen:
            yield
            return
        self._seen.add(graph)
        weights = list(self._training.trained.values())
        before = kernels.queue_fingerprints(weights)
        yield
        if not torch.equal(before, kernels.queue_fingerprints(weights)):
            self._attempt(_refuse_whole_step)


def _refuse_whole_step() -> None:
    raise InputError(_WHOLE_STEP)


@functools.cache
def _watch_replays() -> None:
    replay = torch.cuda.CUDAGraph.replay

    @functools.wraps(replay)
    def watched(graph: torch.cuda.CUDAGraph, *args: Any, **kwargs: Any) -> None:
        with contextlib.ExitStack() as stack:
            for watch in list(_watches):
                stack.enter_context(watch.around_replay(graph))
            replay(graph, *args, **kwargs)

    torch.cuda.CUDAGraph.replay = watched  # type: ignore[method-assign, assignment]
