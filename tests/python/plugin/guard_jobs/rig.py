"""Models, a training loop and faults for the guard's tests. The faults are plain PyTorch hooks."""

import contextlib
import dataclasses
import hashlib
import random
from collections import namedtuple

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import ringfault.torch as rf
from ringfault.torch import taps

ALL_CHECKS = (
    "[checks]\nnonfinite = {}\nreplay = { every = 2 }\nfingerprint = { every = 2 }\nseal = {}\n"
    "reduce = {}\nnorm = { reduced = true }\nloss = {}\nmoments = {}\nupdate = {}\n"
)
Labels = namedtuple("Labels", "classes")


@dataclasses.dataclass
class Picture:
    pixels: torch.Tensor
    noisy: bool = False


class ConvNet(nn.Module):
    def __init__(self, spare_head=False):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3)
        self.norm = nn.BatchNorm2d(8)
        self.drop = nn.Dropout(0.2)
        # Its buffers change in each pass, and decide the result.
        self.mix = nn.utils.parametrizations.spectral_norm(nn.Linear(8 * 36, 16))
        self.head = nn.Linear(16, 5)
        self.spare = nn.Linear(16, 5) if spare_head else None

    def forward(self, pixels):
        hidden = self.drop(self.norm(self.conv(pixels)).relu()).flatten(1)
        hidden = self.mix(hidden).tanh()
        return (self.spare if self.spare and torch.rand(()) < 0.3 else self.head)(hidden)


class Conv:
    def model(self):
        return ConvNet()

    def batch(self, generator, rank):
        # Ranks differ in their batch's size, too.
        size = 8 + rank
        pixels = torch.randn(size, 3, 8, 8, generator=generator)
        classes = torch.randint(5, (size,), generator=generator)
        return {"input": [Picture(pixels, noisy=True)], "labels": Labels(classes)}

    def loss(self, model, batch):
        pixels = batch["input"][0].pixels
        if batch["input"][0].noisy:
            pixels = pixels + 0.1 * random.random() + 0.1 * np.random.rand()
        return nn.functional.cross_entropy(model(pixels).float(), batch["labels"].classes)


class Branching(Conv):
    def model(self):
        return ConvNet(spare_head=True)


class Mlp:
    def model(self):
        return nn.Sequential(nn.Linear(12, 24), nn.Tanh(), nn.Dropout(0.1), nn.Linear(24, 4))

    def batch(self, generator, rank):
        return torch.randn(32, 12, generator=generator), torch.randn(32, 4, generator=generator)

    def loss(self, model, batch):
        return nn.functional.mse_loss(model(batch[0]).float(), batch[1])


class Gpt2:
    def model(self):
        from transformers import GPT2Config, GPT2LMHeadModel

        shape = {"n_layer": 2, "n_embd": 32, "n_head": 2, "n_positions": 16, "vocab_size": 64}
        return GPT2LMHeadModel(GPT2Config(**shape, bos_token_id=0, eos_token_id=0))

    def batch(self, generator, rank):
        return torch.randint(64, (4, 16), generator=generator)

    def loss(self, model, tokens):
        return model(input_ids=tokens, labels=tokens).loss


def digest(model):
    """Of the weights, the buffers and the random state, by means that are not ours."""
    state = [*model.state_dict().values(), torch.get_rng_state()]
    tensors = [t.to_local() if hasattr(t, "to_local") else t for t in state]
    data = b"".join(t.contiguous().numpy().tobytes() for t in tensors)
    return hashlib.sha256(data + repr((random.random(), np.random.rand())).encode()).hexdigest()


def seed_all(seed):
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)


def adamw(parameters):
    return torch.optim.AdamW(parameters, lr=1e-3)


class Run:
    def __init__(self, task, wrap=DistributedDataParallel, optimizer=adamw, **options):
        seed_all(0)
        self.task, self.rank, self.step = task, dist.get_rank(), 0
        self.module = task.model()
        self.model = wrap(self.module)
        self.optimizer = optimizer(self.model.parameters())
        self.accumulate, self.autocast = options.get("accumulate", 1), options.get("autocast")
        self.no_sync = options.get("no_sync", True)
        self.set_to_none = options.get("set_to_none", True)
        scale = options.get("scale")
        self.scaler = torch.amp.GradScaler("cpu", scale or 1, enabled=scale is not None)
        self.guard, self.records = None, []
        self.after_backward = self.between_steps = lambda: None
        seed_all(1 + self.rank)

    def guarded(self, text, *changes, **options):
        self.guard = rf.Guard(
            self.model,
            self.optimizer,
            text=text,
            changes=changes or ["recovery.enabled=false"],
            scaler=self.scaler,
            on_record=self.records.append,
            **options,
        )
        return self

    def batch(self, part):
        seed = (self.step * 10 + part) * 10 + self.rank
        return self.task.batch(torch.Generator().manual_seed(seed), self.rank)

    def train_step(self):
        self.step += 1
        for part in range(self.accumulate):
            quiet = self.no_sync and part + 1 < self.accumulate
            with self.model.no_sync() if quiet else contextlib.nullcontext():
                with torch.autocast("cpu", self.autocast, self.autocast is not None):
                    call = self.task.loss, self.model, self.batch(part)
                    loss = self.guard.loss(*call) if self.guard else call[0](*call[1:])
                self.scaler.scale(loss / self.accumulate).backward()
        self.after_backward()
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.model.parameters(), 10.0)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad(self.set_to_none)
        self.between_steps()

    def train(self, steps):
        for _ in range(steps):
            self.train_step()
        if self.guard:
            self.guard.close()
        return {
            "digest": digest(self.module),
            "scores": [record.scores for record in self.records],
            "alarms": [dataclasses.asdict(a) for record in self.records for a in record.alarms],
        }

    def strikes(self, rank, step, lasting=False):
        """A lasting fault also spoils what its device computes for others."""
        own = taps.recomputed_rank() is None
        return self.rank == rank and (self.step >= step if lasting else self.step == step and own)

    def spoil_gradient(self, rank, step, change, lasting=False):
        def hook(gradient):
            if not self.strikes(rank, step, lasting):
                return None
            gradient = gradient.clone(memory_format=torch.contiguous_format)
            gradient.view(-1)[3] = change(gradient.view(-1)[3])
            return gradient

        next(self.module.parameters()).register_hook(hook)
        return self

    def spoil_stored(self, rank, step, pick, change):
        """At the end of that step, as a flip in memory would: PyTorch sees no write."""

        def spoil():
            if self.strikes(rank, step):
                tensor = pick(self).data
                values = (tensor.to_local() if hasattr(tensor, "to_local") else tensor).view(-1)
                values[3] = change(values[3])

        self.between_steps = spoil
        return self


def last_bit(value):
    return (value.view(torch.int32) ^ 1).view(torch.float32)


def first_weight(run):
    return next(run.module.parameters())


def mean_square(run):
    state = getattr(run.optimizer, "optim", run.optimizer).state
    return next(iter(state.values()))["exp_avg_sq"]
