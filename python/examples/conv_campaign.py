"""A campaign on a small convolutional net: python conv_campaign.py conv_campaign.toml OUT.h5"""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import ringfault.torch as rf


def batch(seed: int, size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Noisy images, in which the label's row is brighter."""
    generator = torch.Generator().manual_seed(seed % 2**32)
    labels = torch.randint(8, (size,), generator=generator)
    images = torch.randn(size, 1, 8, 8, generator=generator)
    images[torch.arange(size), 0, labels] += 1
    return images, labels


def build(seed: int) -> rf.Job:
    layers = [nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()]
    model = DistributedDataParallel(nn.Sequential(*layers, nn.Dropout(0.1), nn.Linear(256, 8)))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.98)

    def loss_of(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(model(images), labels)

    def step(number: int, guard: rf.Guard) -> None:
        images, labels = batch(seed + number * dist.get_world_size() + dist.get_rank(), 16)
        guard.loss(loss_of, images, labels).backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()

    return rf.Job(model, optimizer, step, lambda: loss_of(*batch(0, 256)), state=[schedule])


if __name__ == "__main__":
    harmful = rf.campaign(build, sys.argv[1], out=sys.argv[2])["harmful"]
    print(f"the checks detected {harmful['detected']} of {harmful['trials']} harmful faults")
