"""What the ranks' guards tell each other, over a Gloo group of their own.

Values are combined up a binary tree, and the result goes down again. So a rank has at most three
partners in a job of any size, and the result takes 2 log2(ranks) hops. All of it runs in order on
one thread, so that training need not wait for it.
"""

import atexit
import contextlib
import datetime
import functools
import operator
import os
import pickle
import queue
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist

from ringfault._native import RunError
from ringfault.torch import _compat
from ringfault.torch.checks import gloo
from ringfault.torch.records import say

Value = TypeVar("Value")

# A message begins with a frame that holds its length, and in a healthy step all of it.
_FRAME_BYTES, _LENGTH_BYTES = 2048, 8
_TAG = 1
_FAILURE_CHARACTERS = 200
_EXIT_SECONDS = 10

# By the job's default group, so that one guard after another makes no new connections.
_of_jobs: dict[dist.ProcessGroup, "Peers"] = {}
_Tasks = queue.SimpleQueue[Callable[[], None] | None]
_threads: weakref.WeakKeyDictionary[threading.Thread, _Tasks] = weakref.WeakKeyDictionary()


class PeerError(RunError):
    """All ranks raise it at the same point."""


class _Failure(str):
    pass


def forget_side_group() -> None:
    _of_jobs.clear()


def clear_way_for_restart() -> None:
    """torchrun hands a restarted job the same store, where it would find dead ranks' addresses."""
    if dist.is_initialized() and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        # It shows only the process groups' keys. An older PyTorch cannot list them.
        store = _compat.default_store()
        with contextlib.suppress(AttributeError, RuntimeError):
            for key in store.list_keys():
                store.delete_key(key)


class Peers:
    """Without a process group, the job is this one rank. All methods are collective."""

    def __init__(self, group: dist.ProcessGroup | None = None, timeout: float = 600) -> None:
        # Weak, so that destroy_process_group ends the group's threads.
        self._group = None if group is None else weakref.ref(group)
        self.rank, self.size = (0, 1) if group is None else (group.rank(), group.size())
        self._timeout = timeout
        self._thread: threading.Thread | None = None
        self._tasks: _Tasks = queue.SimpleQueue()
        weakref.finalize(self, self._tasks.put, None).atexit = False

    @property
    def group(self) -> dist.ProcessGroup | None:
        return None if self._group is None else self._group()

    @staticmethod
    def of_job(timeout: float) -> "Peers":
        if not dist.is_initialized():
            return Peers()
        world = _compat.default_group()
        if world not in _of_jobs:
            _of_jobs[world] = Peers(gloo.new_group(timeout))
        _of_jobs[world]._timeout = timeout
        return _of_jobs[world]

    def in_background(self, work: Callable[[], Value]) -> Future[Value]:
        """`work` may use these methods. If it fails before one of them, the other ranks are told."""
        future: Future[Value] = Future()

        def task() -> None:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
                if not isinstance(error, PeerError):
                    self._tell_failure(error)

        if self._thread is None:
            self._thread = threading.Thread(
                target=_serve, args=(self._tasks,), name="ringfault", daemon=True
            )
            self._thread.start()
            _threads[self._thread] = self._tasks
        self._tasks.put(task)
        return future

    def result_of(self, future: Future[Value]) -> Value:
        began = time.monotonic()
        while True:
            try:
                future.exception(gloo.WARNING_SECONDS)
            except TimeoutError:
                say(
                    f"warning: rank {self.rank} has waited {time.monotonic() - began:.0f} s for the "
                    "other ranks' guards. All ranks must take the same steps"
                )
            else:
                return future.result()

    def all_reduce(
        self,
        value: Value,
        combine: Callable[[Value, Value], Value],
        among: Sequence[int] | None = None,
    ) -> Value:
        """`among` has the ranks that take part, in order, if not all do."""
        members = range(self.size) if among is None else among
        if len(members) == 1:
            return value
        result: Value = self._in_order(lambda: self._through_tree(value, combine, members))
        return result

    def gather_some(
        self, value: Value | None, among: Sequence[int] | None = None
    ) -> dict[int, Value]:
        """By rank and in order, the values that are not None."""
        mine = {} if value is None else {self.rank: value}
        return dict(sorted(self.all_reduce(mine, operator.or_, among).items()))

    def gather(self, value: Value) -> list[Value]:
        return [each for (each,) in self.gather_some((value,)).values()]

    def from_first(self, value: Value) -> Value:
        """Rank 0's value."""
        return self.gather_some((value,) if self.rank == 0 else None)[0][0]

    def any(self, value: bool) -> bool:
        return self.all_reduce(value, operator.or_)

    def barrier(self) -> None:
        self.any(False)

    def add_up(self, doubles: bytes) -> bytes:
        """The sum of the ranks' arrays of fp64 numbers."""
        return self.all_reduce(np.frombuffer(doubles), operator.add).tobytes()

    def swap(self, value: Value, target: int, source: int | None) -> Value | None:
        """Sends the value to `target`, unless that is -1, and returns the value of `source`."""
        # A rank whose guard has failed is heard only in the tree, and not by a single partner.
        self.barrier()
        if source == self.rank:
            return value

        def send_and_receive() -> Any:
            sending = self._send(pickle.dumps(value), target) if target >= 0 else []
            received = None if source is None else pickle.loads(self._receive(source))
            self._wait(sending, target)
            return received

        return self._in_order(send_and_receive)  # type: ignore[no-any-return]

    def all_exit_after(self, step: int) -> bool:
        """It asks the store, since the other ranks may be in any collective."""
        if self.size == 1:
            return True
        key = f"ringfault/exit/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/{step}"
        deadline = time.monotonic() + _EXIT_SECONDS
        with contextlib.suppress(RuntimeError, ValueError):
            store = _compat.default_store()
            store.add(key, 1)
            while self.group is not None and time.monotonic() < deadline:
                if store.add(key, 0) >= self.size:
                    return True
                time.sleep(0.1)
        return False

    def leave(self, error: BaseException) -> None:
        """Makes the others' next call fail. They may be in DDP's all-reduce, so it cannot wait."""
        if not isinstance(error, PeerError) and not getattr(error, "ringfault_told", False):
            self.in_background(functools.partial(self._tell_failure, error))

    def pass_on(
        self, sent: torch.Tensor | None, target: int, received: torch.Tensor | None, source: int
    ) -> None:
        """A GPU's tensors go by NCCL, in the stream, where the job has that."""
        tensors = [tensor for tensor in (sent, received) if tensor is not None and tensor.numel()]
        if not tensors:
            return
        on_gpu = tensors[0].is_cuda
        if on_gpu and "nccl" not in dist.get_backend():
            staged = None if received is None else torch.empty_like(received, device="cpu")
            self.pass_on(None if sent is None else sent.cpu(), target, staged, source)
            if received is not None and staged is not None:
                received.copy_(staged)
            return
        group = None if on_gpu else self.group
        operations = [
            dist.P2POp(dist.isend, tensor, target, group)
            if tensor is sent
            else dist.P2POp(dist.irecv, tensor, source, group)
            for tensor in tensors
        ]
        for work in dist.batch_isend_irecv(operations):
            work.wait()

    def _in_order(self, work: Callable[[], Value]) -> Value:
        if threading.current_thread() is self._thread:
            return work()
        return self.result_of(self.in_background(work))

    def _tell_failure(self, error: BaseException) -> None:
        vars(error)["ringfault_told"] = True
        with contextlib.suppress(PeerError):
            self.all_reduce(_Failure(repr(error)[:_FAILURE_CHARACTERS]), min)

    def _through_tree(
        self, value: Any, combine: Callable[[Any, Any], Any], members: Sequence[int]
    ) -> Any:
        place = members.index(self.rank)
        children = members[2 * place + 1 : 2 * place + 3]
        if isinstance(value, _Failure):
            value = _Failure(f"the guard of rank {self.rank} failed: {value}")
        for child in children:
            theirs = pickle.loads(self._receive(child))
            failures = [each for each in (value, theirs) if isinstance(each, _Failure)]
            value = failures[0] if failures else combine(value, theirs)
        data = pickle.dumps(value)
        if place > 0:
            parent = members[(place - 1) // 2]
            self._wait(self._send(data, parent), parent)
            value = pickle.loads(data := self._receive(parent))
        for child, sending in [(child, self._send(data, child)) for child in children]:
            self._wait(sending, child)
        if isinstance(value, _Failure):
            raise PeerError(value)
        return value

    def _send(self, data: bytes, target: int) -> list[Any]:
        message = bytearray(len(data).to_bytes(_LENGTH_BYTES, "little") + data)
        parts = message[:_FRAME_BYTES].ljust(_FRAME_BYTES, b"\0"), message[_FRAME_BYTES:]
        return [self._post("send", part, target) for part in parts if part]

    def _receive(self, source: int) -> bytes:
        frame = bytearray(_FRAME_BYTES)
        self._wait([self._post("recv", frame, source)], source)
        end = _LENGTH_BYTES + int.from_bytes(frame[:_LENGTH_BYTES], "little")
        if rest := bytearray(max(0, end - _FRAME_BYTES)):
            self._wait([self._post("recv", rest, source)], source)
        return bytes((frame + rest)[_LENGTH_BYTES:end])

    def _post(self, operation: str, buffer: bytearray, partner: int) -> Any:
        if (group := self.group) is None:
            raise PeerError("the process group has been destroyed")
        try:
            return getattr(group, operation)(
                [torch.frombuffer(buffer, dtype=torch.uint8)], partner, _TAG
            )
        except RuntimeError as error:
            raise self._lost(partner, error) from error

    def _wait(self, works: list[Any], partner: int) -> None:
        try:
            for work in works:
                work.wait(datetime.timedelta(seconds=self._timeout))
        except RuntimeError as error:
            raise self._lost(partner, error) from error

    def _lost(self, partner: int, error: RuntimeError) -> PeerError:
        return PeerError(
            f"rank {self.rank} has lost the guard of rank {partner}, which has ended, or has not "
            f"answered within guard.timeout ({self._timeout:g} s). Gloo says: {error}"
        )


def _serve(tasks: _Tasks) -> None:
    while (task := tasks.get()) is not None:
        task()
        del task


@atexit.register
def _end_threads() -> None:
    """A thread that is inside PyTorch while the interpreter ends would abort the process."""
    for thread, tasks in list(_threads.items()):
        tasks.put(None)
        thread.join(_EXIT_SECONDS)
