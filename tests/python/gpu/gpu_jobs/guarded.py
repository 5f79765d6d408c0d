"""One rank of the DDP jobs that the arguments name. They train in turn, in one process group."""

import contextlib
import dataclasses
import hashlib
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from job import join, save
from models import Attention, Conv, Mlp
from torch.nn.parallel import DistributedDataParallel

import ringfault.torch as rf

STEPS = 6
BASE_CHECKS = "[checks]\nnonfinite = {}\nreplay = { every = 2 }\nfingerprint = { every = 2 }\n"
ALL_CHECKS = (
    BASE_CHECKS + "seal = {}\nreduce = {}\nnorm = {}\nloss = {}\nmoments = {}\nupdate = {}\n"
)
FAULT = "[[faults]]\nrank = 1\nstep = 3\ntensor = 'head.weight'\nindex = 5\n"
LAST_BIT = FAULT + "bit = 0\nlifetime = 'permanent'"
LARGE = FAULT + "kind = 'set'\nvalue = 1e3\nlifetime = 'permanent'"


@dataclasses.dataclass
class Job:
    model: type
    checks: str = BASE_CHECKS
    fault: str = ""
    bf16: bool = False
    compiled: bool = False


JOBS = {
    "unguarded": Job(Mlp, checks=""),
    "healthy": Job(Mlp, ALL_CHECKS),
    "last_bit": Job(Mlp, fault=LAST_BIT),
    "nan": Job(Mlp, fault=FAULT + "kind = 'nan'"),
    "weight": Job(Mlp, "checks.fingerprint.every = 2", FAULT + "site = 'weight'\nbit = 10"),
    "unguarded_bf16": Job(Mlp, checks="", bf16=True),
    "healthy_bf16": Job(Mlp, ALL_CHECKS, bf16=True),
    "healthy_sdpa": Job(Attention, bf16=True),
    "faulty_sdpa": Job(Attention, fault=LARGE, bf16=True),
    "healthy_cudnn": Job(Conv),
    "faulty_cudnn": Job(Conv, fault=LARGE),
    "healthy_inductor": Job(Mlp, bf16=True, compiled=True),
    "faulty_inductor": Job(Mlp, fault=LARGE, bf16=True, compiled=True),
}


def loss_of(model, inputs):
    return (model(inputs).float() - 1).square().mean()


def train(job, device, state_dir):
    torch.backends.cudnn.benchmark = job.model is Conv
    torch.manual_seed(0)
    module = job.model(256 if device.type == "cuda" else 16).to(device)
    inner = torch.compile(module) if job.compiled else module
    model = DistributedDataParallel(inner, [device.index] if device.type == "cuda" else None)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    torch.manual_seed(1 + dist.get_rank())
    guard, injector, records, stopped = None, None, [], False
    with contextlib.ExitStack() as stack:
        if job.fault:
            injector = stack.enter_context(rf.Injector(model, optimizer, text=job.fault))
        if job.checks:
            options = {"text": job.checks, "state_dir": state_dir, "on_record": records.append}
            guard = rf.Guard(model, optimizer, **options)
        try:
            for _ in range(STEPS):
                inputs = torch.randn(module.input_shape, device=device)
                with torch.autocast(device.type, torch.bfloat16, job.bf16):
                    loss = guard.loss(loss_of, model, inputs) if guard else loss_of(model, inputs)
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
            if guard:
                guard.close()
        except rf.Stopped:
            stopped = True
    weights = b"".join(weight.detach().cpu().numpy().tobytes() for weight in module.parameters())
    return {
        "weights": hashlib.sha256(weights).hexdigest(),
        "stopped": stopped,
        "alarms": [dataclasses.asdict(alarm) for record in records for alarm in record.alarms],
        "checked": sorted({check for record in records for check in record.scores}),
        "tolerance": guard
        and {check.name: check.threshold for check in guard.checks}.get("replay"),
        "injections": len(injector.injections) if injector else 0,
    }


if __name__ == "__main__":
    place = join()
    for name in sys.argv[2:]:
        print(f"job {name}", flush=True)
        try:
            save(name, train(JOBS[name], place, Path(name)))
        except rf.InputError as refusal:
            # All ranks refuse alike, so the next job can still run.
            save(name, {"refusal": str(refusal)})
    dist.destroy_process_group()
