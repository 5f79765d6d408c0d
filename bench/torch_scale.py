"""The guard's time and bytes in a healthy step, on one rank of a job of 8 to 16,384 ranks.

    python bench/torch_scale.py

The wire is faked, and all else is real. This rank has a parent and two children in the guards'
tree, which is the most that any rank has. Its model is tiny, so that the guard's share shows.
"""

import dataclasses
import operator
import pickle
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist
from measure import report
from torch.nn.parallel import DistributedDataParallel
from torch.testing._internal.distributed.fake_pg import FakeStore

import ringfault.torch as rf
from ringfault.torch.checks.digest import Digest
from ringfault.torch.checks.peers import Peers, Value

SIZES = 8, 32, 512, 16384
RANK, PARENT = 1, 0
WARM_UP, STEPS = 20, 200
# With `norm` and `loss`, which compare each rank's value with those of 32 ranks.
WITH_SPIKES = "checks = { nonfinite = {}, matmul = {}, norm = {}, loss = { threshold = 9 } }"


class FakeWire(Peers):
    """Every other rank is healthy, and has measured what this one has."""

    def __init__(self, ranks: int) -> None:
        super().__init__()
        self.rank, self.size, self.bytes = RANK, ranks, 0
        self._incoming: dict[int, bytearray] = {}

    def gather(self, value: Value) -> list[Value]:
        return [value] * self.size

    def from_first(self, value: Value) -> Value:
        return value

    def _through_tree(
        self, value: Any, combine: Callable[[Any, Any], Any], members: Sequence[int]
    ) -> Any:
        whole = value
        if isinstance(value, Digest):
            whole = dataclasses.replace(value, balance=0)
        elif isinstance(value, list) and value and isinstance(value[0], tuple):
            ((_, row, distances),) = value
            whole = [(r, r.to_bytes(4, "little") + row[4:], distances) for r in members]
            value = whole[: len(whole) // 4]
        for source, message in ((PARENT, whole), (2 * RANK + 1, value), (2 * RANK + 2, value)):
            data = pickle.dumps(message)
            self._incoming[source] = bytearray(len(data).to_bytes(8, "little") + data)
        return super()._through_tree(value, combine, members)

    def _post(self, operation: str, buffer: bytearray, partner: int) -> None:
        self.bytes += len(buffer)
        if operation == "recv":
            part = self._incoming[partner][: len(buffer)]
            buffer[: len(part)] = part
            del self._incoming[partner][: len(buffer)]

    def _wait(self, works: list[Any], partner: int) -> None:
        pass


def mean_with_zeros(
    ranks: int,
    bucket: dist.GradBucket,  # type: ignore[name-defined]
) -> torch.futures.Future[torch.Tensor]:
    """DDP's all-reduce, as if the other ranks' gradients were zero."""
    done: torch.futures.Future[torch.Tensor] = torch.futures.Future()
    done.set_result(bucket.buffer() / ranks)
    return done


def step_cost(ranks: int, text: str) -> tuple[float, float]:
    """The processor's seconds that the guard adds in both its threads, and its bytes in and out."""
    dist.init_process_group("fake", rank=RANK, world_size=ranks, store=FakeStore())
    wire = FakeWire(ranks)
    records: list[rf.StepRecord] = []
    model = DistributedDataParallel(torch.nn.Linear(16, 16), init_sync=False)
    vars(mean_with_zeros)["ringfault_exact"] = True
    model.register_comm_hook(ranks, mean_with_zeros)
    optimizer = torch.optim.AdamW(model.parameters())

    def seconds_of(steps: int) -> float:
        began = time.process_time()
        for _ in range(steps):
            model(torch.randn(64, 16)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
        return (time.process_time() - began) / steps

    seconds_of(WARM_UP)
    plain = seconds_of(STEPS)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(Peers, "of_job", return_value=wire),
    ):
        guard = rf.attach(state_dir=folder, text=text, on_record=records.append)
        seconds_of(WARM_UP)
        wire.bytes = 0
        guarded, traffic = statistics.median(seconds_of(10) for _ in range(STEPS // 10)), wire.bytes
        guard.detach()
    dist.destroy_process_group()
    if guard.alarms or len(records) < STEPS or "matmul" not in records[-1].scores:
        raise RuntimeError("the guard did not judge every step to be healthy")
    return guarded - plain, traffic / STEPS


def main() -> None:
    # Idle threads would spin, and count as the guard's time.
    torch.set_num_threads(1)
    for title, text in (("default checks", ""), ("with norm and loss", WITH_SPIKES)):
        costs = [step_cost(ranks, text) for ranks in SIZES]
        rows = zip(SIZES, costs, strict=True)
        figures = "; ".join(
            f"{n:,} ranks {1e3 * t:.2f} ms, {b / 1e3:,.1f} kB" for n, (t, b) in rows
        )
        growth = max(map(operator.truediv, costs[-1], costs[0]))
        report(title, figures, "flat, within a quarter", growth <= 1.25)


if __name__ == "__main__":
    main()
