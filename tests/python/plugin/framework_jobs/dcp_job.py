"""A loop under FSDP2 that saves with torch.distributed.checkpoint, and registers its saves."""

import argparse

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from tiny_llama import STEPS, llama, print_weights, sequences, shard
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.utils.data import default_collate

import ringfault.torch as rf

parser = argparse.ArgumentParser()
parser.add_argument("--in-background", action="store_true")
parser.add_argument("--unguarded", action="store_true")
options = parser.parse_args()

guard = rf.attach()
if options.unguarded:
    guard.detach()
safe = rf.safe_checkpoint()
dist.init_process_group("gloo")
# A save in the background must not share a group with the training's collectives.
savers = dist.new_group(backend="gloo")
model = shard(llama(), dist.init_device_mesh("cpu", (2,)))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)


def state():
    return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))


# This steps the optimizer, with zeros, which the guard must not take for a step of the job.
loaded = state()
if safe is not None:
    print(f"loads {safe.path.name};", flush=True)
    dcp.load(loaded, checkpoint_id=safe.path)
    set_state_dict(
        model, optimizer, model_state_dict=loaded["model"], optim_state_dict=loaded["optimizer"]
    )
data, saving = sequences(4 * STEPS), None
for step in range(safe.step + 1 if safe else 1, STEPS + 1):
    first = 4 * (step - 1) + 2 * dist.get_rank()
    with torch.autocast("cpu", torch.bfloat16):
        loss = model(**default_collate(data[first : first + 2])).loss
    loss.backward()
    if saving is not None:
        saving.result()
    optimizer.step()
    optimizer.zero_grad()
    path = f"out/step-{step}"
    if step % 2 == 0 and options.in_background:
        saving = dcp.async_save(state(), checkpoint_id=path, process_group=savers)
        guard.checkpoint(path, after=saving)
    elif step % 2 == 0:
        dcp.save(state(), checkpoint_id=path)
        guard.checkpoint(path)
if saving is not None:
    saving.result()
print_weights(model)
dist.destroy_process_group()
