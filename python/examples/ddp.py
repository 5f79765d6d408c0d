"""An ordinary DDP script, and the five lines that guard it.

    torchrun --standalone --nproc-per-node=3 --max-restarts=1 python/examples/ddp.py

ddp.toml puts a fault in rank 1's device. Two more lines inject it and find a spare.
"""

import argparse
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import ringfault.torch as rf  # guard


def gpt2() -> nn.Module:
    from transformers import GPT2Config, GPT2LMHeadModel

    shape = {"n_layer": 2, "n_embd": 64, "n_head": 4, "n_positions": 32, "vocab_size": 256}
    return GPT2LMHeadModel(GPT2Config.from_dict({**shape, "bos_token_id": 0, "eos_token_id": 0}))


def conv() -> nn.Module:
    features = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(0.1)
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(8 * 14 * 14, 3))


def text_loss(model: nn.Module, tokens: torch.Tensor) -> torch.Tensor:
    logits = model(tokens[:, :-1]).logits
    return nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def picture_loss(model: nn.Module, pixels: torch.Tensor) -> torch.Tensor:
    brightest = pixels.mean((2, 3)).argmax(1)
    return nn.functional.cross_entropy(model(pixels), brightest)


def texts() -> torch.Tensor:
    return torch.randint(224, (4, 1)) + torch.arange(33)


def pictures() -> torch.Tensor:
    return torch.randn(16, 3, 16, 16) + torch.randn(16, 3, 1, 1)


TASKS = {"gpt2": (gpt2, text_loss, texts), "conv": (conv, picture_loss, pictures)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", choices=TASKS, default="conv")
parser.add_argument("--steps", type=int, default=60)
parser.add_argument("--settings", type=Path, default=Path(__file__).with_suffix(".toml"))
parser.add_argument("--out", type=Path, default=Path("ddp-run"))
args = parser.parse_args()
build, loss_of, draw_batch = TASKS[args.model]
args.out.mkdir(parents=True, exist_ok=True)

device = rf.healthy_device(state_dir=args.out)  # drill
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
torch.manual_seed(0)
# Otherwise DDP lays its buckets out anew after each start, and a resumed run adds in another order.
model = DistributedDataParallel(build().to(device), find_unused_parameters=True)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
faults = rf.Injector(model, optimizer, args.settings, state_dir=args.out)  # drill
guard = rf.Guard(model, optimizer, args.settings, state_dir=args.out)  # guard

done = 0
if saved := guard.resume():  # guard
    state = torch.load(saved.path, map_location="cpu")
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    done = saved.step

for step in range(done + 1, args.steps + 1):
    torch.manual_seed(step * dist.get_world_size() + dist.get_rank())
    loss = guard.loss(loss_of, model, draw_batch().to(device))  # guard
    loss.backward()  # type: ignore[no-untyped-call]
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    if step % 5 == 0 and dist.get_rank() == 0:
        path = args.out / f"step-{step}.pt"
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, path)
        guard.checkpoint(path)  # guard
        print(f"step {step}: loss {loss.item():.4f}", flush=True)

dist.destroy_process_group()
