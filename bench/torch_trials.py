"""Fault-injection trials as a plain PyTorch script would run them: the peers of `campaign`."""

import copy
import random
import time
from typing import Any

import torch
from torch import Tensor, nn
from torch_gpt import Gpt, Shape

HELD_OUT_SEQUENCES = 64


class Training:
    """One replica on which the ranks take turns. It has no checks, which favours PyTorch."""

    def __init__(self, shape: Shape, steps: int) -> None:
        torch.manual_seed(1)
        self.model = Gpt(shape)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-3, fused=True)
        window = shape.context + 1
        self.batches = torch.randint(
            shape.vocabulary, (steps, shape.ranks, shape.micro_batch, window)
        )
        self.held_out = torch.randint(shape.vocabulary, (HELD_OUT_SEQUENCES, window))

    def step(self, step: int, faults: random.Random | None = None) -> None:
        self.optimizer.zero_grad()
        for windows in self.batches[step]:
            (self.model(windows) / len(self.batches[step])).backward()
        if faults is not None:
            parameter = faults.choice(list(self.model.parameters()))
            flip_a_bit(faults.choice([parameter.data, parameter.grad]), faults)
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0, foreach=True)
        self.optimizer.step()

    def trial(self, first: int, fault_step: int, end: int, faults: random.Random) -> float:
        for step in range(first, end):
            self.step(step, faults if step == fault_step else None)
        with torch.no_grad():
            return float(self.model(self.held_out))

    def snapshot(self) -> Any:
        return copy.deepcopy((self.model.state_dict(), self.optimizer.state_dict()))

    def restore(self, snapshot: Any) -> None:
        self.model.load_state_dict(snapshot[0])
        self.optimizer.load_state_dict(copy.deepcopy(snapshot[1]))


def flip_a_bit(tensor: Tensor | None, faults: random.Random) -> None:
    assert tensor is not None
    words = tensor.view(-1).view(torch.int32)
    bit = faults.randrange(32)
    words[faults.randrange(len(words))] ^= -(2**31) if bit == 31 else 1 << bit


def rate_from_step_zero(shape: Shape, steps: int, horizon: int, timed: int) -> float:
    """Trials a second, where each trains all the steps."""
    faults = random.Random(1)
    start = time.perf_counter()
    for _ in range(timed):
        Training(shape, steps).trial(0, faults.randrange(steps - horizon), steps, faults)
    return timed / (time.perf_counter() - start)


def rate_from_snapshots(shape: Shape, steps: int, horizon: int, trials: int, timed: int) -> float:
    """Trials a second, where each starts at its fault, and `trials` share the fault-free run."""
    faults = random.Random(1)
    start = time.perf_counter()
    training = Training(shape, steps)
    fault_steps = [faults.randrange(steps - horizon) for _ in range(timed)]
    snapshots = {}
    for step in range(steps):
        if step in fault_steps:
            snapshots[step] = training.snapshot()
        training.step(step)
    ready = time.perf_counter()
    for step in fault_steps:
        training.restore(snapshots[step])
        training.trial(step, step, step + horizon + 1, faults)
    return 1 / ((ready - start) / trials + (time.perf_counter() - ready) / timed)
