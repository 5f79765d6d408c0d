"""Jobs without a fault, each trained with all checks and without a guard."""

import functools
import os
import threading
from unittest import mock

import torch
import torch.distributed as dist
from rig import ALL_CHECKS, Branching, Conv, Mlp, Run
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.nn.parallel import DistributedDataParallel as Ddp
from torch.overrides import TorchFunctionMode

from ringfault.torch import kernels, taps
from ringfault.torch.checks.readout import Transfer

# Inductor takes minutes to compile on a small machine. GUARD_COMPILE_BACKEND=inductor uses it.
BACKEND = os.environ.get("GUARD_COMPILE_BACKEND", "aot_eager")
NO_MEAN = ALL_CHECKS.replace("reduce = {}\n", "").replace("reduced = true", "")


def twins(task, checks=ALL_CHECKS, steps=8, **options):
    plain = Run(task, **options).train(steps)
    run = Run(task, **options).guarded(checks)
    result = run.train(steps)
    scale = run.scaler.get_scale()
    return {**result, "plain": plain["digest"], "checks": run.guard.checks_toml, "scale": scale}


def case_conv():
    return twins(Conv())


def case_channels_last():
    return twins(Conv(), wrap=lambda net: Ddp(net.to(memory_format=torch.channels_last)))


def case_bf16_autocast():
    return twins(Conv(), autocast=torch.bfloat16)


class NarrowMlp(Mlp):
    """Its parameters and gradients have this type, and its loss is multiplied by `factor`."""

    def __init__(self, dtype, factor=1):
        self.dtype, self.factor = dtype, factor

    def model(self):
        return super().model().to(self.dtype)

    def loss(self, model, batch):
        return self.factor * super().loss(model, (batch[0].to(self.dtype), batch[1]))


def with_narrow_gradients(task):
    plain = functools.partial(torch.optim.SGD, lr=0.1)
    run = Run(task, optimizer=plain).guarded("checks.reduce = {}")
    for _ in range(8):
        run.train_step()
    run.guard.close()
    return {"scores": [record.scores["reduce"] for record in run.records]}


def case_gradients_in_bf16():
    return with_narrow_gradients(NarrowMlp(torch.bfloat16))


def case_subnormal_gradients_in_fp16():
    return with_narrow_gradients(NarrowMlp(torch.float16, factor=2e-5))


def case_grad_scaler():
    return twins(Mlp(), steps=12, autocast=torch.float16, scale=2.0**22)


def case_grad_scaler_fused():
    fused = functools.partial(torch.optim.AdamW, fused=True)
    return twins(Mlp(), steps=12, autocast=torch.float16, scale=2.0**22, optimizer=fused)


def case_accumulation():
    return twins(Conv(), accumulate=3)


def case_accumulation_without_no_sync():
    views = functools.partial(Ddp, gradient_as_bucket_view=True)
    return twins(Mlp(), accumulate=2, no_sync=False, set_to_none=False, wrap=views)


def case_unused_parameters():
    return twins(Branching(), wrap=functools.partial(Ddp, find_unused_parameters=True))


def case_frozen_layer():
    class Frozen(Mlp):
        def model(self):
            net = super().model()
            net[0].requires_grad_(False)
            return net

    return twins(Frozen())


def case_static_graph():
    return twins(Mlp(), wrap=functools.partial(Ddp, static_graph=True))


def case_activation_checkpoints():
    class Recomputing(Mlp):
        def model(self):
            net = super().model()
            inner = net.forward
            net.forward = lambda x: torch.utils.checkpoint.checkpoint(inner, x, use_reentrant=False)
            return net

    return twins(Recomputing())


def case_compiled_inside_ddp():
    return twins(Mlp(), wrap=lambda net: Ddp(torch.compile(net, backend=BACKEND)))


def case_compiled_around_ddp():
    class Normed(Mlp):
        def model(self):
            return super().model().insert(1, torch.nn.BatchNorm1d(24))

    return twins(Normed(), wrap=lambda net: torch.compile(Ddp(net), backend=BACKEND))


def with_hook(hook):
    def wrap(net):
        model = Ddp(net)
        model.register_comm_hook(None, hook)
        return model

    return wrap


def case_allreduce_hook():
    return twins(Mlp(), wrap=with_hook(default_hooks.allreduce_hook))


def case_compressing_hook():
    return twins(Mlp(), NO_MEAN, wrap=with_hook(default_hooks.fp16_compress_hook))


def zero(parameters):
    from torch.distributed.optim import ZeroRedundancyOptimizer

    return ZeroRedundancyOptimizer(parameters, torch.optim.AdamW, lr=1e-3)


def case_zero():
    return twins(Mlp(), optimizer=zero)


def case_where_replays_run():
    """Notes each batch that the loss function is given on this rank."""
    seen = []

    class Noting(Mlp):
        def loss(self, model, batch):
            seen.append([run.step, taps.recomputed_rank(), float(batch[0].sum())])
            return super().loss(model, batch)

    run = Run(Noting())
    per_node = 2 - dist.get_world_size() % 2
    run.guarded(f"checks.replay.every = 3\ncluster.gpus_per_node = {per_node}").train(3)
    return {"seen": [entry for entry in seen if entry[0] > 1], "per_node": per_node}


class Waits(TorchFunctionMode):
    """Counts the calls that would wait for a GPU."""

    NAMES = ("cpu", "item", "tolist", "__bool__", "__float__", "__int__", "__index__", "equal")
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function.__name__ in self.NAMES
        return function(*args, **(kwargs or {}))


def case_host_synchronisations():
    """By step, the transfers for which the training thread waits, with `guard.wait` on and off."""
    waited, read, wait = [], [], Transfer.wait

    def noting(transfer, part):
        if threading.current_thread() is threading.main_thread() and transfer not in read:
            waited.append(transfer)
        read.append(transfer)
        return wait(transfer, part)

    def per_step(run):
        counts, others = [], 0
        for step in range(5):
            waited.clear()
            with Waits() as waits, mock.patch.object(Transfer, "wait", noting):
                run.train_step()
            counts.append(len(waited))
            others += waits.count if step else 0
        run.train(0)
        return counts[1:], others

    checks = "nonfinite", "fingerprint", "moments", "seal", "reduce", "matmul"
    text = "[checks]\nreplay.every = 4\n" + "".join(f"{name}.every = 1\n" for name in checks)
    waits, others = {}, -2 * per_step(Run(Conv(), accumulate=2))[1]
    for setting in ("true", "false"):
        run = Run(Conv(), accumulate=2).guarded(
            text, "recovery.enabled=false", f"guard.wait={setting}"
        )
        waits[setting], more = per_step(run)
        others += more
    downloads = kernels.device_of(torch.device("cpu")).downloads
    return {
        "waits": waits,
        "other_waits": others,
        "downloads": downloads,
        "scores": run.records[3].scores,
    }
