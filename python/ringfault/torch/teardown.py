"""The teardown watchdog, for torch.distributed.destroy_process_group."""

import functools
import gc
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from ringfault._native import guard as native
from ringfault.torch.checks import peers

# What guards still have to do over a group, before that goes.
shutdown_hooks: dict[Callable[[], None], dist.ProcessGroup] = {}


def watch_teardown(warn_after: float = 5, timeout: float = 0) -> None:
    """From now on, destroy_process_group warns after that many seconds, and then every 30.

    Past a `timeout` that is not 0, the process exits with status 3. A Guard calls this itself.
    """
    _install().limits = warn_after, timeout


class _Watchdog:
    limits = 0.0, 0.0
    _watching = False

    def around(self, teardown: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(teardown)
        def watched(*args: Any, **kwargs: Any) -> None:
            call = functools.partial(teardown, *args, **kwargs)
            if self._watching or not dist.is_initialized():
                return call()
            self._watching = True
            try:
                return native.watch_teardown(call, dist.get_rank(), _likely_cause(), *self.limits)
            finally:
                self._watching = False

        return watched


@functools.cache
def _install() -> _Watchdog:
    watchdog, shutdown = _Watchdog(), dist.ProcessGroup.shutdown

    def run_hooks_and_shut_down(group: dist.ProcessGroup) -> None:
        for action, its_group in list(shutdown_hooks.items()):
            # After an exception the other ranks may be anywhere, and must not be waited for.
            if its_group is group and sys.exc_info()[1] is None:
                action()
        shutdown(group)
        if group is dist.group.WORLD:
            shutdown_hooks.clear()
            peers.forget_side_group()

    # The method too, where NCCL waits, since a script may have imported the function by name.
    dist.ProcessGroup.shutdown = watchdog.around(run_hooks_and_shut_down)  # type: ignore[method-assign]
    watched = watchdog.around(dist.destroy_process_group)
    dist.destroy_process_group = dist.distributed_c10d.destroy_process_group = watched
    return watchdog


def _likely_cause() -> str:
    # PyTorch does not tell which operations a graph holds, so the graphs themselves are counted.
    objects = gc.get_objects() if torch.cuda.is_initialized() else []  # type: ignore[no-untyped-call]
    graphs = sum(issubclass(type(thing), torch.cuda.CUDAGraph) for thing in objects)
    if graphs == 0:
        return (
            "no CUDA graph is known to live; another rank may be late, or a collective unfinished"
        )
    return (
        f"live CUDA graphs, of which there are {graphs}, may hold captured operations; "
        "reset or delete those graphs first"
    )
