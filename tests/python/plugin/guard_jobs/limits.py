"""FSDP2, what is refused, and an observer's own errors."""

import functools
import math
import os
import time
from unittest import mock

import torch
import torch.distributed as dist
from faulty import only
from healthy import twins, with_hook
from rig import ALL_CHECKS, Mlp, Run, first_weight, last_bit, mean_square
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.device_mesh import init_device_mesh

from ringfault.torch import taps
from ringfault.torch.checks import gloo
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.training import Training

SHARDED = only("nonfinite", "replay.every = 2", "seal", "norm", "loss", "moments", "update")


def sharded(net):
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    fully_shard(net[0], mesh=mesh)
    return fully_shard(net, mesh=mesh)


def case_fsdp():
    return twins(Mlp(), SHARDED, wrap=sharded)


def case_fsdp_nan():
    run = Run(Mlp(), wrap=sharded)
    run.module[3].register_forward_hook(lambda _, __, y: y * math.nan if run.strikes(1, 2) else y)
    return run.guarded(only("nonfinite")).train(2)


def case_fsdp_seal():
    run = Run(Mlp(), wrap=sharded).spoil_stored(1, 2, first_weight, last_bit)
    return run.guarded(SHARDED).train(3)


def case_fsdp_moments():
    run = Run(Mlp(), wrap=sharded).spoil_stored(1, 2, mean_square, lambda _: -1e-3)
    return run.guarded(only("moments")).train(3)


def case_refuses_replay_under_tensor_parallelism():
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module

    def wrap(net):
        mesh = init_device_mesh("cpu", (1, dist.get_world_size()), mesh_dim_names=("dp", "tp"))
        parallelize_module(net, mesh["tp"], {"0": ColwiseParallel()})
        return fully_shard(net, mesh=mesh["dp"])

    return Run(Mlp(), wrap=wrap).guarded(only("replay")).train(1)


def case_refuses_fsdp_with_pipeline_parallelism():
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh("cpu", (dist.get_world_size(), 1), mesh_dim_names=("pp", "dp"))
    stage = Run(Mlp(), wrap=lambda net: fully_shard(net, mesh=mesh["dp"]))
    return stage.guarded(only("nonfinite")).train(1)


def case_hybrid_sharding():
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh("cpu", (1, dist.get_world_size()), mesh_dim_names=("copy", "shard"))
    return twins(Mlp(), SHARDED, steps=7, wrap=lambda net: fully_shard(net, mesh=mesh))


def case_job_without_gloo():
    """The job says that it has only NCCL, and names loopback as NCCL's interface."""
    interfaces, new_group = [], dist.new_group

    def noting(**options):
        interfaces.append(os.environ.get("GLOO_SOCKET_IFNAME"))
        return new_group(**options)

    with (
        mock.patch.dict(os.environ, NCCL_SOCKET_IFNAME="=lo", LOCAL_WORLD_SIZE="1"),
        mock.patch.multiple(dist, get_backend_config=lambda: "cuda:nccl", new_group=noting),
        mock.patch.object(gloo, "CONNECT_SECONDS", 3),
    ):
        del os.environ["GLOO_SOCKET_IFNAME"]
        peers = Peers(gloo.new_group(60))
        left = os.environ.get("GLOO_SOCKET_IFNAME")
    # The short limit on connecting must not hold for the group's later work.
    time.sleep(3.5 if peers.rank == 0 else 0)
    return {"interfaces": interfaces, "left": left, "ranks": peers.gather(peers.rank)}


def case_refuses_reduce_under_compression():
    run = Run(Mlp(), wrap=with_hook(default_hooks.fp16_compress_hook))
    return run.guarded(only("reduce")).train(1)


def case_refuses_overlapped_zero():
    from torch.distributed.optim import ZeroRedundancyOptimizer

    overlapped = functools.partial(
        ZeroRedundancyOptimizer, optimizer_class=torch.optim.AdamW, overlap_with_ddp=True
    )
    return Run(Mlp(), optimizer=overlapped).guarded(only("nonfinite")).train(1)


def case_refuses_a_bare_model():
    return Run(Mlp(), wrap=lambda net: net).guarded(only("nonfinite")).train(1)


def case_refuses_reentrant_checkpoints():
    class Reentrant(Mlp):
        def model(self):
            net = super().model()
            last = net[3].forward
            net[3].forward = lambda x: torch.utils.checkpoint.checkpoint(
                last, x, use_reentrant=True
            )
            return net

    return Run(Reentrant()).guarded(only("replay")).train(1)


def case_refuses_labels_from_a_closure():
    class Closure(Mlp):
        def batch(self, generator, rank):
            inputs, self.targets = super().batch(generator, rank)
            return inputs

        def loss(self, model, inputs):
            return super().loss(model, (inputs, self.targets))

    return Run(Closure()).guarded(only("replay")).train(1)


class Communicating(Mlp):
    """Divides by all ranks' rows. One batch is a spike, which one rank alone would replay."""

    steps = 0

    def batch(self, generator, rank):
        inputs, targets = super().batch(generator, rank)
        self.steps += 1
        return inputs, targets * (30 if (rank, self.steps) == (1, 7) else 1)

    def loss(self, model, batch):
        dist.all_reduce(rows := torch.tensor(len(batch[0])))
        return super().loss(model, batch) * len(batch[0]) / rows


def case_refuses_replay_of_a_collective():
    return Run(Communicating()).guarded(only("replay")).train(1)


def case_refuses_join():
    run = Run(Mlp()).guarded(only("nonfinite"))
    with run.model.join():
        return run.train(1)


def observed(run, checks=ALL_CHECKS, *changes, plain=None):
    result = run.guarded(checks, "guard.observe=true", *changes).train(6)
    plain = (plain or Run)(Mlp()).train(6)["digest"]
    return {**result, "plain": plain, "failure": str(run.guard.failure)}


def case_observer_trains_on():
    def faulty(task):
        return Run(task).spoil_gradient(1, 3, lambda value: value + 1, lasting=True)

    return observed(faulty(Mlp()), plain=faulty)


def case_observer_fails_in_a_replay():
    class Fragile(Mlp):
        def loss(self, model, batch):
            loss = super().loss(model, batch)
            if run.rank == 1 and run.step == 4 and taps.recomputed_rank() is not None:
                raise torch.OutOfMemoryError("no room for a replay")
            return loss

    run = Run(Fragile())
    return observed(run)


def case_observer_gets_what_cannot_be_sent():
    class Odd(Mlp):
        def batch(self, generator, rank):
            return *super().batch(generator, rank), (lambda: 0) if (rank, run.step) == (2, 3) else 0

    run = Run(Odd())
    return observed(run)


def case_observer_cannot_write():
    blocked = "guard.state_dir=file/state", "alarms.log=file/alarms.jsonl"
    with open("file", "w"):
        return observed(Run(Mlp()), ALL_CHECKS, *blocked)


def case_observer_cannot_meet():
    with mock.patch.object(Peers, "of_job", side_effect=RuntimeError("Gloo finds no interface")):
        return observed(Run(Mlp()))


def case_observer_cannot_start_on_one_rank():
    problem = RuntimeError("this rank is odd") if dist.get_rank() == 1 else None
    with mock.patch.object(Training, "refuse_if_unsupported", side_effect=problem):
        return observed(Run(Mlp()))


def case_observer_leaves_out_a_check():
    def sgd(task):
        return Run(task, optimizer=functools.partial(torch.optim.SGD, lr=0.1))

    return observed(sgd(Mlp()), plain=sgd)


def observed_twin(task):
    run = Run(task()).guarded(ALL_CHECKS, "guard.observe=true")
    return {**run.train(8), "plain": Run(task()).train(8)["digest"]}


class Annealing(Mlp):
    """A replay in step 6 sees the count of step 7, which lies outside the model."""

    def model(self):
        calls = []

        def anneal(_net, _inputs, output):
            calls.extend([1] if taps.recomputed_rank() is None else [])
            count = len(calls) + (taps.recomputed_rank() is not None)
            return output * (1 if count < 7 else 0.5)

        net = super().model()
        net.register_forward_hook(anneal)
        return net


def case_observer_of_a_model_that_counts():
    return observed_twin(Annealing)


def case_observer_of_a_pass_that_writes_weights():
    class Renormed(Mlp):
        def model(self):
            return super().model().insert(0, torch.nn.Embedding(500, 12, max_norm=1))

        def batch(self, generator, rank):
            return torch.randint(500, (32,), generator=generator), torch.zeros(32, 4)

    return observed_twin(Renormed)


def case_observer_of_a_collective():
    return observed_twin(Communicating)


def case_observer_of_uneven_inputs():
    def joined(run):
        with run.model.join():
            for _ in range(2 + run.rank):
                run.train_step()
        return run.train(0)

    result = joined(Run(Mlp()).guarded(ALL_CHECKS, "guard.observe=true"))
    return {**result, "plain": joined(Run(Mlp()))["digest"]}
