"""Jobs in which rank 2 adds in another valid order, and faults that are as small as that."""

import collections
import itertools

import torch
import torch.distributed as dist
from faulty import only
from rig import Mlp, Run, last_bit
from torch import nn
from torch.nn.parallel import DistributedDataParallel as Ddp

AUDITS = only("replay.every = 2")


def product_in_halves(inputs, weight, bias):
    half = inputs.shape[-1] // 2
    first = inputs[:, :half].float() @ weight[:, :half].T.float()
    return (first + bias + inputs[:, half:].float() @ weight[:, half:].T.float()).to(inputs.dtype)


def with_other_kernel(run, step=1, rank=2):
    """The choice is no attribute of the model, as an autotuner's is not."""
    part = run.module[3]

    def forward(inputs):
        chosen = run.rank == rank and run.step >= step
        return (product_in_halves if chosen else nn.functional.linear)(inputs, *part.parameters())

    part.forward = forward
    return run


def spoil_activation(run, step, change):
    def hook(_part, _inputs, output):
        if not run.strikes(1, step, lasting=True):
            return None
        spoiled = output.detach().clone()
        change(spoiled.view(-1))
        return output + (spoiled - output.detach())

    run.module[0].register_forward_hook(hook)
    return run


def trained(run, steps, checks=AUDITS):
    return {**run.guarded(checks).train(steps), "checks": run.guard.checks_toml}


def case_other_kernel_from_the_start():
    return trained(with_other_kernel(Run(Mlp())), 4)


def case_other_kernel_later():
    run = with_other_kernel(Run(Mlp()), step=3)
    run.guarded(AUDITS, "guard.observe=true")
    return {**run.train(6), "checks": run.guard.checks_toml}


def case_other_kernel_in_bf16():
    return trained(with_other_kernel(Run(Mlp(), autocast=torch.bfloat16), step=3), 6)


def case_other_kernel_when_compiled():
    def backend(graph, _inputs):
        for node in graph.graph.nodes:
            if node.target is torch._C._nn.linear and dist.get_rank() == 2:
                node.target = product_in_halves
        graph.recompile()
        return graph.forward

    torch.compiler.reset()
    return trained(Run(Mlp(), wrap=lambda net: Ddp(torch.compile(net, backend=backend))), 4)


def case_kernel_that_stops_repeating():
    run, calls = Run(Mlp()), itertools.count(dist.get_rank())
    run.module[0].register_forward_hook(
        lambda _, __, out: out * (1 + (run.step > 2) * (next(calls) % 5) * 2**-23)
    )
    return trained(run, 6)


def case_fault_beside_another_kernel():
    run = with_other_kernel(Run(Mlp())).spoil_gradient(1, 4, lambda x: x + 0.01, lasting=True)
    return trained(run, 4)


def case_fault_behind_another_kernel():
    """Both appear in one step on one rank, and the kernel comes first in the pass."""
    run = with_other_kernel(Run(Mlp()), step=3, rank=1)
    return trained(run.spoil_gradient(1, 3, lambda x: x + 0.01, lasting=True), 4)


def case_rounding_that_tips_a_router():
    """In step 4 a choice in its own work is so close that rank 2's kernel decides it."""

    class Routing(Mlp):
        def batch(self, generator, rank):
            return *super().batch(generator, rank), (run.step, rank) == (4, 2)

        def loss(self, model, batch):
            return super().loss(model, batch) * (1.05 if batch[2] and run.rank == 2 else 1)

    run = with_other_kernel(Run(Routing()), step=3)
    return trained(run, 4)


def case_lasting_last_bit_of_a_gradient():
    return trained(Run(Mlp()).spoil_gradient(1, 3, last_bit, lasting=True), 4)


def case_lasting_fault_in_a_job_that_trains_on():
    run, passes = Run(Mlp()).spoil_gradient(1, 3, last_bit, lasting=True), collections.Counter()
    run.module.register_forward_hook(lambda *_: passes.update([run.step]))
    return {**trained(run, 6), "passes": [passes[4], passes[6]]}


def case_lasting_low_bit_of_an_activation():
    def flip(values):
        values.view(torch.int32)[5] ^= 4

    return trained(spoil_activation(Run(Mlp()), 3, flip), 4)


def case_lasting_last_bit_in_bf16():
    def flip(values):
        values.view(torch.int16)[5] ^= 1

    return trained(spoil_activation(Run(Mlp(), autocast=torch.bfloat16), 3, flip), 4)


def case_lasting_small_error_in_one_column():
    return trained(spoil_activation(Run(Mlp()), 3, lambda x: x[5::24].mul_(1.0001)), 4)


def case_lasting_second_bit_anywhere_in_bf16():
    def flip(values):
        values.view(torch.int16)[values.abs().argmax()] ^= 2

    return trained(spoil_activation(Run(Mlp(), autocast=torch.bfloat16), 3, flip), 4)


def case_last_bit_stuck_everywhere():
    return trained(spoil_activation(Run(Mlp()), 3, lambda x: x.view(torch.int32).bitwise_or_(1)), 4)


def case_lost_precision():
    return trained(spoil_activation(Run(Mlp()), 3, lambda x: x.copy_(x.bfloat16())), 4)
