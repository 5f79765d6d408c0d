"""What the four ranks of test_injector_layouts.py do. Each function returns what its rank saw."""

from functools import partial

import torch
import torch.distributed as dist
from small_llama import Llama, batch, differing, fault, one_pass
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import ringfault.torch as rf
from ringfault.torch.faults import ranks

FAULTY = 3
TENSORS = {
    "unit": "layers.1.up",
    "activation": "layers.1.down",
    "nonlinear": "layers.1.act",
    "saved": "layers.1",
    "backward": "layers.1.up",
    "gradient": "layers.1.up.weight",
    "reduced": "layers.1.up.weight",
    "weight": "layers.1.up.weight",
    "optimizer": "layers.1.up.weight",
}
CAMPAIGN = """
train.steps = 4
checks = { nonfinite = {}, matmul = {}, recompute = {} }
[campaign]
first_firing = true
trials = 6
sites = ["unit", "saved", "gradient"]
bits = [29]
clean_steps = 0
cost_steps = 0
repeat_every = 3
"""


def fault_at(site, **keys):
    keys |= {"run": 1, "count": 1} if site == "unit" else {}
    keys |= {"state": "exp_avg"} if site == "optimizer" else {}
    return fault(
        site=site, tensor=TENSORS[site], rank=FAULTY, index=5, kind="set", value=9.0, **keys
    )


def sharded(mesh):
    model = Llama(reentrant=False)
    if "tensor" in mesh.mesh_dim_names:
        for layer in model.layers:
            plan = {"up": ColwiseParallel(), "down": RowwiseParallel()}
            parallelize_module(layer, mesh["tensor"], plan)
        mesh = mesh["shard"]
    for module in (*model.layers, model):
        fully_shard(module, mesh=mesh)
    return model


def each_site(mesh):
    """By site: the injections, whether the loss changed, and the gradients that changed."""
    seed = dist.get_rank() // (2 if "tensor" in mesh.mesh_dim_names else 1)
    loss, healthy = one_pass(sharded(mesh), seed)
    seen = {}
    for site in TENSORS:
        model = sharded(mesh)
        optimizer = torch.optim.Adam(model.parameters(), lr=0)
        if site == "optimizer":
            one_pass(model, seed)
            optimizer.step()
        with rf.Injector(model, optimizer, text=fault_at(site)) as faults:
            struck_loss, gradients = one_pass(model, seed)
        seen[site] = faults.injections, struck_loss != loss, differing(gradients, healthy)
        if site == "gradient":
            name = TENSORS[site]
            seen["moved by"] = (gradients[name] - healthy[name]).sum().item()
    return seen


class Stage(nn.Module):
    def __init__(self, index):
        super().__init__()
        self.layers = nn.ModuleDict({str(index): Llama().layers[index]})

    def forward(self, x):
        (layer,) = self.layers.values()
        return layer(x)


def pipeline(folder):
    """Two stages under FSDP2. Only the second has the tensors that the faults name."""
    mesh = dist.init_device_mesh("cpu", (2, 2), mesh_dim_names=("stage", "shard"))
    index = mesh["stage"].get_local_rank()
    module = fully_shard(Stage(index), mesh=mesh["shard"])
    optimizer = torch.optim.Adam(module.parameters(), lr=0)
    stage = PipelineStage(module, index, 2, torch.device("cpu"), group=mesh["stage"].get_group())
    schedule = ScheduleGPipe(stage, 2, loss_fn=nn.functional.mse_loss)
    inputs, injectors = torch.randn(4, 8, 32), []

    def inject(*_):
        text = "".join(fault_at(site, step=2) for site in TENSORS)
        stages = nn.ModuleList([module])
        injectors.append(rf.Injector(stages, [optimizer], text=text, state_dir=folder))
        once.remove()

    # The first stage must finish this pass before the second can make its injector.
    once = next(iter(module.layers.values())).register_forward_pre_hook(inject)
    for _ in range(2):
        optimizer.zero_grad()
        schedule.step(inputs) if index == 0 else schedule.step(target=inputs)
        optimizer.step()
    injectors[0].close()
    return [(hit.site, hit.step) for hit in injectors[0].injections]


def job(mesh, seed):
    model = sharded(mesh)
    optimizer = torch.optim.Adam(model.parameters())

    def step(number, guard):
        guard.loss(model, batch(seed + 4 * number + dist.get_rank())).backward()
        optimizer.step()
        optimizer.zero_grad()

    return rf.Job(model, optimizer, step, lambda: model(batch()))


def run(folder):
    mesh = partial(dist.init_device_mesh, "cpu")
    meshes = {
        "FSDP2": mesh((4,), mesh_dim_names=("shard",)),
        "HSDP": mesh((2, 2), mesh_dim_names=("replicate", "shard")),
        "tensor": mesh((2, 2), mesh_dim_names=("shard", "tensor")),
    }
    seen = {name: each_site(each) for name, each in meshes.items()}
    seen["pipeline"] = pipeline(folder)
    for name in ("FSDP2", "HSDP"):
        seen[name]["campaign"] = rf.campaign(partial(job, meshes[name]), text=CAMPAIGN)
    return ranks.gather(seen)
