"""What the ranks' guards tell each other, over a Gloo group of their own."""

import contextlib
import os
import pickle
import time
import weakref
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from ringfault._native import RunError
from ringfault.torch import _compat
from ringfault.torch.checks import gloo

Value = TypeVar("Value")

_LENGTH_BYTES = 8
_FAILURE_CHARACTERS = 200
_EXIT_SECONDS = 10
# By the job's default group, so that one guard after another makes no new connections.
_side_groups: dict[dist.ProcessGroup, dist.ProcessGroup] = {}


class PeerError(RunError):
    """All ranks raise it at the same point."""


class _Failure(str):
    pass


def forget_side_group() -> None:
    _side_groups.clear()


def clear_way_for_restart() -> None:
    """torchrun hands a restarted job the same store, where it would find dead ranks' addresses."""
    if dist.is_initialized() and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        # It shows only the process groups' keys. An older PyTorch cannot list them.
        store = _compat.default_store()
        with contextlib.suppress(AttributeError, RuntimeError):
            for key in store.list_keys():
                store.delete_key(key)


class Peers:
    """Without a process group, the job is this one rank."""

    def __init__(self, group: dist.ProcessGroup | None = None) -> None:
        # Weak, so that destroy_process_group ends the group's threads.
        self._group = None if group is None else weakref.ref(group)
        self.rank, self.size = (0, 1) if group is None else (group.rank(), group.size())
        self._capacity = 2048
        # If Gloo's thread freed the last one, it would need the GIL, and abort an exiting process.
        self._last_work: object = None

    @property
    def group(self) -> dist.ProcessGroup | None:
        return None if self._group is None else self._group()

    @staticmethod
    def of_job(timeout: float, device: torch.device) -> "Peers":
        if not dist.is_initialized():
            return Peers()
        world = _compat.default_group()
        if world not in _side_groups:
            _side_groups[world] = gloo.new_group(timeout, device)
        return Peers(_side_groups[world])

    def gather(self, value: Value) -> list[Value]:
        """Each rank's value. It is one collective, unless a value is larger than any before."""
        if self.size == 1:
            return [value]
        mine = pickle.dumps(value)
        while True:
            frames, work = self._post(mine)
            work.wait()
            rows = [row.tobytes() for row in frames.view(self.size, -1).numpy()]
            lengths = [int.from_bytes(row[:_LENGTH_BYTES], "little") for row in rows]
            values: dict[int, Any] = {
                rank: pickle.loads(row[_LENGTH_BYTES:])
                for rank, row in enumerate(rows)
                if lengths[rank] <= self._capacity
            }
            for rank, theirs in values.items():
                if isinstance(theirs, _Failure):
                    raise PeerError(f"the guard of rank {rank} failed: {theirs}")
            if len(values) == self.size:
                return list(values.values())
            self._capacity = max(lengths) * 5 // 4

    def gather_large(self, value: Value) -> list[Value]:
        """As `gather`, but the gathers after it are not padded to the size of this value."""
        capacity = self._capacity
        try:
            return self.gather(value)
        finally:
            self._capacity = capacity

    def add_up(self, doubles: bytes) -> bytes:
        """The sum of the ranks' arrays of fp64 numbers. A failed rank is not heard here."""
        if self.size == 1:
            return doubles
        total = torch.frombuffer(bytearray(doubles), dtype=torch.float64)
        work = self._last_work = dist.all_reduce(total, group=self.group, async_op=True)
        assert work is not None
        work.wait()
        return total.numpy().tobytes()

    def pass_bytes_on(self, data: bytes, target: int, source: int) -> bytes:
        """Returns as many bytes from `source`. A failed rank is not heard here."""
        if source == self.rank:
            return data
        sent = torch.frombuffer(bytearray(data), dtype=torch.uint8)
        received = torch.empty_like(sent)
        self.pass_on(sent, target, received, source)
        return received.numpy().tobytes()

    def barrier(self) -> None:
        self.gather(None)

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
        """Makes the others' next gather fail. They may be in DDP's all-reduce, so it can't wait."""
        if self.size > 1 and not isinstance(error, PeerError):
            self._post(pickle.dumps(_Failure(repr(error)[:_FAILURE_CHARACTERS])))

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

    def _post(self, data: bytes) -> tuple[torch.Tensor, Any]:
        frame = bytearray(len(data).to_bytes(_LENGTH_BYTES, "little"))
        frame += data[: self._capacity].ljust(self._capacity, b"\0")
        frames = torch.empty(self.size * len(frame), dtype=torch.uint8, device="cpu")
        mine = torch.frombuffer(frame, dtype=torch.uint8)
        rows = list(frames.view(self.size, -1).unbind())
        self._last_work = dist.all_gather(rows, mine, self.group, async_op=True)
        return frames, self._last_work
