"""Jobs that record their step times. Sleeping stands for computing, which a busy machine keeps."""

import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed._functional_collectives import all_reduce
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.distributed.fsdp import fully_shard
from torch.distributed.fsdp._fully_shard._fsdp_collectives import DefaultAllGather
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

import ringfault.torch as rf

STEPS, COMPUTE, DELAY = 24, 0.02, 0.08
SETTINGS = {"text": "guard.step_times = true\nchecks.nonfinite = {}"}


class Model(nn.Module):
    """Rank 2 is slower in the given steps, in its forward pass or in its backward pass."""

    def __init__(self, slow_forward=(), slow_backward=(), reentrant=False):
        super().__init__()
        self.first, self.last = nn.Linear(8, 8), nn.Linear(8, 8)
        self.slow_forward, self.slow_backward = slow_forward, slow_backward
        self.step, self.reentrant = 0, reentrant
        if not reentrant:
            self.register_buffer("broadcast_by_ddp", torch.zeros(1))

    def forward(self, batch):
        time.sleep(COMPUTE + self._delay(self.slow_forward))
        if self.reentrant:
            hidden = checkpoint(self.first, batch.requires_grad_(), use_reentrant=True)
        else:
            hidden = self.first(batch)
        if hidden.requires_grad:
            hidden.register_hook(lambda _: time.sleep(self._delay(self.slow_backward)))
        return self.last(hidden)

    def _delay(self, steps):
        return DELAY if dist.get_rank() == 2 and self.step in steps else 0


def train(
    model, wrapped=None, steps=STEPS, on_rank_0=lambda: None, load=lambda: None, replays=False
):
    wrapped = DistributedDataParallel(model) if wrapped is None else wrapped
    optimizer = torch.optim.SGD(wrapped.parameters(), lr=0.01)
    guard = rf.Guard(wrapped, optimizer, **SETTINGS) if replays else rf.attach(**SETTINGS)

    def loss():
        return wrapped(torch.ones(4, 8)).square().mean()

    for step in range(1, steps + 1):
        model.step = step
        load()
        (guard.loss(loss) if replays else loss()).backward()
        optimizer.step()
        if dist.get_rank() == 0:
            on_rank_0()
    guard.close()
    return {"folder": str(Path(guard.state_dir, "step-times"))}


def case_slow_from_the_start():
    return train(Model(slow_backward=range(STEPS + 1)))


def case_pauses_under_a_guard():
    return train(Model(slow_forward=[2, 3, 6, 10, 11, 13, 17, 20, 21, 24]), replays=True)


def case_rank_0_evaluates_and_saves():
    model = Model()

    def evaluate_and_save():
        with torch.no_grad():
            model(torch.ones(4, 8))
        time.sleep(DELAY)

    return train(model, on_rank_0=evaluate_and_save)


def case_rank_0_logs_with_reentrant_checkpoints():
    return train(Model(reentrant=True), on_rank_0=lambda: time.sleep(DELAY))


def case_slow_all_reduce():
    model = Model()
    ddp = DistributedDataParallel(model)

    def late(done):
        time.sleep(2 * DELAY if model.step > STEPS // 2 else 0)
        return done.value()

    ddp.register_comm_hook(None, lambda _, bucket: allreduce_hook(None, bucket).then(late))
    return train(model, ddp)


def sharded(model):
    fully_shard(model.first)
    fully_shard(model.last)
    return fully_shard(model)


def case_fsdp_slow_forward():
    model = Model(slow_forward=range(STEPS + 1))
    return train(model, sharded(model))


def case_fsdp_slow_backward_with_reentrant_checkpoints():
    model = Model(slow_backward=range(STEPS + 1), reentrant=True)
    return train(model, sharded(model))


def case_fsdp_rank_0_logs():
    model = Model()
    return train(model, sharded(model), on_rank_0=lambda: time.sleep(DELAY))


def case_fsdp_slow_all_gather():
    model = Model()

    class SlowAllGather(DefaultAllGather):
        def __call__(self, *args, **kwargs):
            time.sleep(2 * DELAY if model.step > STEPS // 2 else 0)
            return super().__call__(*args, **kwargs)

    sharded(model).last.set_custom_all_gather(SlowAllGather())
    return train(model, model)


def late_loader(model, wrapped, collective):
    """Rank 2 loads its data late, and then all ranks meet before the forward pass."""

    def load():
        time.sleep(DELAY if dist.get_rank() == 2 else 0)
        collective(torch.ones(1))

    return train(model, wrapped, load=load)


def case_late_for_an_all_reduce():
    return late_loader(Model(), None, dist.all_reduce)


def case_fsdp_late_for_a_functional_all_reduce():
    model = sharded(Model())
    return late_loader(model, model, lambda ones: all_reduce(ones, "sum", dist.group.WORLD).item())


def case_fsdp_late_for_an_explicit_unshard():
    model = sharded(Model())
    return late_loader(model, model, lambda _: model.first.unshard())


def case_stages_of_their_own():
    model = Model(slow_forward=range(STEPS + 1))
    return train(model, model, steps=2)
