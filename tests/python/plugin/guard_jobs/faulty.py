"""Jobs in which rank 1 has a fault, and jobs in which something else looks like one."""

import itertools
import math

import torch
import torch.distributed as dist
from healthy import NO_MEAN, with_hook, zero
from rig import ALL_CHECKS, Conv, Mlp, Run, first_weight, last_bit, mean_square
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.nn.parallel import DistributedDataParallel as Ddp


def only(*checks):
    return "[checks]\n" + "\n".join(
        check if "=" in check else f"{check} = {{}}" for check in checks
    )


def case_nan_gradient():
    return Run(Conv()).spoil_gradient(1, 3, lambda _: math.nan).guarded(only("nonfinite")).train(3)


def case_last_bit_of_a_gradient():
    return Run(Conv()).spoil_gradient(1, 4, last_bit).guarded(only("replay.every = 2")).train(4)


def case_faulty_from_the_start():
    run = Run(Conv()).spoil_gradient(1, 1, last_bit, lasting=True)
    return run.guarded(only("replay.every = 2")).train(2)


def case_fault_in_accumulation():
    run = Run(Conv(), accumulate=2, autocast=torch.bfloat16).spoil_gradient(1, 2, last_bit)
    return run.guarded(only("replay.every = 2")).train(2)


def case_fault_when_compiled():
    run = Run(Mlp(), wrap=lambda net: Ddp(torch.compile(net, backend="aot_eager")))
    return run.spoil_gradient(1, 2, last_bit).guarded(only("replay.every = 2")).train(2)


def case_fault_under_compression():
    run = Run(Mlp(), wrap=with_hook(default_hooks.fp16_compress_hook))
    return run.spoil_gradient(1, 2, last_bit).guarded(NO_MEAN).train(2)


def case_inf_under_a_scaler():
    run = Run(Mlp(), autocast=torch.float16, scale=16.0).spoil_gradient(1, 3, lambda _: math.inf)
    return run.guarded(only("nonfinite")).train(3)


def case_flipped_weight():
    run = Run(Conv()).spoil_stored(1, 3, first_weight, last_bit)
    return run.guarded(only("fingerprint.every = 4")).train(4)


def case_broken_seal():
    return Run(Conv()).spoil_stored(1, 2, mean_square, last_bit).guarded(only("seal")).train(3)


def case_broken_gradient_seal():
    run = Run(Mlp())

    def spoil():
        if run.strikes(1, 2):
            first_weight(run).grad.data[0, 0] += 1

    run.after_backward = spoil
    run.guarded(only("seal"))
    # Clipping would write the gradient, and so lift the seal.
    for run.step in (1, 2):
        run.guard.loss(run.task.loss, run.model, run.batch(0)).backward()
        run.after_backward()
        run.optimizer.step()
        run.optimizer.zero_grad()
    return run.train(0)


def spoiled_all_reduce(value, checks):
    def hook(group, bucket):
        def spoil(future):
            if run.strikes(1, 3):
                future.value()[5] += value
            return future.value()

        return default_hooks.allreduce_hook(group, bucket).then(spoil)

    hook.ringfault_exact = True
    run = Run(Mlp(), wrap=with_hook(hook))
    return run.guarded(checks).train(3)


def case_wrong_reduced_copy():
    return spoiled_all_reduce(1e-4, only("reduce"))


def case_huge_reduced_copy():
    return spoiled_all_reduce(1e4, only("norm.reduced = true"))


def case_nan_reduced_copy():
    return spoiled_all_reduce(math.nan, only("nonfinite"))


def case_norm_spike():
    return Run(Conv()).spoil_gradient(1, 7, lambda _: 1e3).guarded(only("norm")).train(7)


def case_loss_spike():
    run = Run(Mlp())
    run.module[3].register_forward_hook(lambda _, __, out: out + 9 if run.strikes(1, 7) else out)
    return run.guarded(only("loss")).train(7)


def case_negative_moment():
    run = Run(Mlp()).spoil_stored(1, 2, mean_square, lambda _: -1e-3)
    return run.guarded(only("moments")).train(3)


def case_negative_moment_under_zero():
    run = Run(Mlp(), optimizer=zero).spoil_stored(1, 2, mean_square, lambda _: -1e-3)
    return run.guarded(only("moments")).train(3)


def case_wild_update():
    def first_moment(run):
        return run.optimizer.state[first_weight(run)]["exp_avg"]

    return (
        Run(Mlp()).spoil_stored(1, 6, first_moment, lambda _: 100).guarded(only("update")).train(7)
    )


def with_bad_batch(factor, checks):
    run = Run(Mlp())
    healthy = run.batch

    def batch(part):
        inputs, targets = healthy(part)
        return inputs, targets * (factor if run.strikes(1, 7) else 1)

    run.batch = batch
    return run.guarded(checks).train(7)


def case_nan_in_the_data():
    return with_bad_batch(math.nan, only("nonfinite"))


def case_spike_in_the_data():
    return with_bad_batch(30, only("norm", "loss"))


def case_script_writes_weights():
    run = Run(Mlp())

    def write():
        # The first write is counted by PyTorch, and the second is not.
        with torch.no_grad():
            (first_weight(run) if run.step == 1 else first_weight(run).data).mul_(0.5)

    run.between_steps = write
    return run.guarded(only("seal")).train(3)


def case_forgetful_optimizer():
    run = Run(Mlp())
    kept = run.module[3].bias.detach().clone()
    run.optimizer.register_step_post_hook(lambda *_: run.module[3].bias.data.copy_(kept))
    return run.guarded(only("update")).train(1)


def case_model_that_does_not_repeat():
    """As when a GPU adds in another order each time."""
    run, calls = Run(Mlp()), itertools.count(dist.get_rank())
    run.module[0].register_forward_hook(lambda _, __, out: out * (1 + next(calls) % 5 * 2**-23))
    run.spoil_gradient(1, 8, lambda value: value + 0.1)
    result = run.guarded(ALL_CHECKS, "guard.observe=true").train(8)
    return {**result, "checks": run.guard.checks_toml}
