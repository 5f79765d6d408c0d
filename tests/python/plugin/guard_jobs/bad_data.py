"""Batches that look like faults, and the end of a job."""

import math

import torch
import torch.distributed as dist
from faulty import only
from rig import Mlp, Run, first_weight, last_bit, mean_square
from torch import nn


def skipping(run, checks, poisoned_rank=None, skip=lambda run: run.guard.step()):
    """Trains for 5 steps, and skips the update where the gradient is not finite."""
    run.guarded(checks, "recovery.enabled=true")
    for run.step in range(1, 6):
        inputs, targets = run.batch(0)
        inputs[0, 0] = math.nan if (run.step, run.rank) == (3, poisoned_rank) else 0
        run.guard.loss(run.task.loss, run.model, (inputs, targets)).backward()
        if first_weight(run).grad.isfinite().all():
            run.optimizer.step()
        else:
            skip(run)
        run.optimizer.zero_grad()
    return {**run.train(0), "steps": run.guard.steps_done}


def case_skipped_nan():
    checks = only("nonfinite", "replay.every = 1", "reduce", "norm", "loss")
    return skipping(Run(Mlp()), checks, poisoned_rank=1)


def case_nan_that_is_zeroed():
    def step_without_it(run):
        run.optimizer.zero_grad(set_to_none=False)
        run.optimizer.step()

    return skipping(Run(Mlp()), only("nonfinite"), poisoned_rank=1, skip=step_without_it)


def case_skipped_nan_of_a_device():
    run = Run(Mlp()).spoil_gradient(1, 3, lambda _: math.nan)
    try:
        return skipping(run, only("nonfinite"))
    except SystemExit as stop:
        return {"blamed": stop.alarm.ranks}


def case_masked_labels():
    class Masked(Mlp):
        def batch(self, generator, rank):
            inputs, targets = super().batch(generator, rank)
            masked = run.step % 3 == 0 and rank == 1
            return inputs, torch.full((32,), -100) if masked else targets.argmax(1)

        def loss(self, model, batch):
            return nn.functional.cross_entropy(model(batch[0]), batch[1])

    run = Run(Masked())
    return run.guarded(only("nonfinite", "loss", "norm", "megatron")).train(9)


def case_loss_near_zero():
    """The losses spread over three powers of ten, and a device then makes one far larger."""

    class Converged(Mlp):
        def batch(self, generator, rank):
            return *super().batch(generator, rank), torch.rand((), generator=generator)

        def loss(self, model, batch):
            return super().loss(model, batch) * 10 ** (-3 - 3 * batch[2])

    run = Run(Converged())
    run.module[3].register_forward_hook(lambda _, __, y: y * 1e4 if run.strikes(1, 41) else y)
    return run.guarded(only("loss")).train(41)


def case_seals_broken_on_most_ranks():
    run = Run(Mlp())

    def write():
        if run.rank > 0 and run.step == 1:
            first_weight(run).data.mul_(0.5)

    run.between_steps = write
    return run.guarded(only("seal")).train(2)


def case_last_gradients_are_wrong():
    return Run(Mlp()).spoil_gradient(1, 3, last_bit, lasting=True).guarded("").train(3)


def case_only_the_last_gradient_is_wrong():
    return Run(Mlp()).spoil_gradient(1, 3, last_bit).guarded("", last_step=3).train(3)


def case_last_weights_differ():
    return Run(Mlp()).spoil_stored(1, 3, first_weight, last_bit).guarded("").train(3)


def case_last_moments_are_wrong():
    run = Run(Mlp()).spoil_stored(1, 3, mean_square, lambda _: -1e-3)
    return run.guarded(only("moments.every = 10")).train(3)


def case_last_update_is_not_finite():
    run = Run(Mlp()).spoil_stored(1, 3, first_weight, lambda _: math.inf)
    return run.guarded(only("nonfinite")).train(3)


def case_rank_0_loads_averaged_weights():
    run = Run(Mlp())

    def load():
        for weight in run.module.parameters() if (run.step, dist.get_rank()) == (3, 0) else ():
            weight.data.mul_(0.99)

    run.between_steps = load
    return run.guarded("", "recovery.enabled=true").train(3)
