"""The first stage: counts the GPUs, and loads each thing that the later stages need."""

import collections
import dataclasses
import json
import sys
from collections.abc import Iterator

from gpu_kit.machine import PROGRAM
from gpu_kit.stage import Case, Context


def versions(context: Context) -> Iterator[Case]:
    machine = context.machine
    if not machine.rehearsal:
        yield _count_gpus(context)
        if machine.found_gpus == 0:
            return
    program = context.run("ringfault", [PROGRAM, "--version"])
    yield Case("program", program.failure, program.stdout.strip())
    yield _probe(context, "plugins")
    nccl = _probe(context, "NCCL")
    machine.nccl = nccl.details.get("file", "")
    yield nccl
    yield _probe(context, "cuBLAS")
    pytorch = _probe(context, "PyTorch")
    if not (pytorch.failure or machine.rehearsal or pytorch.details["sees_gpu"]):
        pytorch = dataclasses.replace(pytorch, failure="it finds no GPU that it can use")
    yield pytorch


def _probe(context: Context, name: str) -> Case:
    outcome = context.run(name, [sys.executable, "-m", "gpu_kit.probes", name.lower()])
    if outcome.failure:
        return Case(name, outcome.failure)
    details = json.loads(outcome.stdout.splitlines()[-1])
    return Case(name, note=details["version"], details=details)


def _count_gpus(context: Context) -> Case:
    machine, driver = context.machine, _probe(context, "driver")
    names = driver.details.get("gpus", [])
    machine.found_gpus = len(names)
    if not names:
        return Case("driver", f"there is no usable GPU ({driver.failure or 'it lists none'})")
    failure = ""
    if len(names) < (machine.expected_gpus or 0):
        failure = f"{machine.expected_gpus} GPUs are expected, and it has {len(names)}"
    kinds = ", ".join(f"{count} x {name}" for name, count in collections.Counter(names).items())
    return Case("driver", failure, f"{driver.note}, with {kinds}", driver.details)
