"""A DDP job whose rank 1 has a slow device, and whose rank 0 is late for other reasons."""

import contextlib
import time

import torch
import torch.distributed as dist
from job import join, save
from torch import nn

import ringfault.torch as rf
from ringfault.torch.checks.training import Training
from ringfault.torch.step_phases import watch_phases
from ringfault.torch.step_times import StepTimer

STEPS, SLOW, DELAY = 8, 1, 0.1


class Model(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(64, 64), nn.Linear(64, 64))
        self.register_buffer("broadcast_by_ddp", torch.zeros(1))

    def forward(self, batch):
        if dist.get_rank() == SLOW and batch.is_cuda:
            # Only the device is held up, for at least DELAY at any clock under 3 GHz.
            torch.cuda._sleep(int(DELAY * 3e9))
        elif dist.get_rank() == SLOW:
            time.sleep(DELAY)
        return super().forward(batch)


def train(model, end_step=lambda step: None):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(1, STEPS + 1):
        model(torch.ones(8, 64, device=model.device)).square().mean().backward()
        optimizer.step()
        end_step(step)
        if dist.get_rank() == 0:
            time.sleep(2 * DELAY)


def timer_alone(model):
    """On a GPU, PyTorch raises an error if anything waits for the device from step 3 on."""
    steps, on_gpu = [], model.device.type == "cuda"
    timer = StepTimer(model.device, lambda action, *args: action(*args), steps.append)

    def end_step(step):
        timer.end_step(step)
        if on_gpu and step == 2:
            torch.cuda.set_sync_debug_mode("error")

    with contextlib.ExitStack() as hooks:
        watch_phases(Training([model], []), timer, hooks)
        train(model, end_step)
    if on_gpu:
        torch.cuda.set_sync_debug_mode("default")
        torch.cuda.synchronize()
    timer.close()
    return [step._asdict() for step in steps]


def attached(model):
    guard = rf.attach(changes=["guard.step_times=true"])
    train(model)
    guard.close()
    (file,) = guard.state_dir.glob(f"step-times/*/rank-{dist.get_rank()}.csv")
    return file.read_text()


if __name__ == "__main__":
    device = join()
    for case in (timer_alone, attached):
        save(case.__name__, case(nn.parallel.DistributedDataParallel(Model().to(device))))
    dist.destroy_process_group()
