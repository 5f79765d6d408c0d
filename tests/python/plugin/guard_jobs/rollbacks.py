"""How far a stopped job goes back. A test's fault says in which computations it fires."""

import itertools
import json
import math
from pathlib import Path

import torch
import torch.distributed as dist
from restarts import bad_gradients, life, lines_of, with_kubectl
from rig import Mlp, Run, first_weight, last_bit
from torch.nn.parallel import DistributedDataParallel as Ddp

import ringfault.torch as rf
from ringfault.torch import taps

LEDGER = "recovery.window=ledger"


def resumable():
    """Its steps depend only on their number, so any checkpoint restores it without a file."""
    return Run(
        Mlp(),
        wrap=lambda net: Ddp(net.eval(), find_unused_parameters=True),
        optimizer=lambda weights: torch.optim.SGD(weights, lr=0),
    )


def failing(steps, retests, rank=1, value=1.0):
    """It errs in its own work in those steps, and from the last on in that share of its reruns."""
    run, reruns = resumable(), itertools.count(1)

    def hook(gradient):
        if run.rank != rank:
            return None
        if taps.recomputed_rank() is None:
            fires = run.step in steps
        else:
            is_rerun = run.step == max(steps) and taps.recomputed_rank() == rank
            fires = is_rerun and next(reruns) * retests % 1 < retests
        return gradient + value * (torch.arange(gradient.shape[1]) == 3) if fires else None

    first_weight(run).register_hook(hook)
    return run


def rotating(run, kept):
    def delete():
        if run.rank == 0:
            Path(f"{run.step - 2 * kept}.pt").unlink(missing_ok=True)

    run.between_steps = delete
    return run


def case_permanent_fault():
    return life(bad_gradients(38), 40, changes=[LEDGER])


def case_rarer_faults_go_further_back():
    def safe_step(retests):
        options = {"changes": [LEDGER], "state_dir": f"state-{retests}"}
        return life(failing([40], retests), 40, **options)["safe"][1]

    return {"steps": [safe_step(share) for share in (0.75, 0.5)]}


def case_rare_fault_in_a_young_job():
    lives = [life(failing([5, 11, 24], 0.125), 24, changes=[LEDGER])]
    return {"lives": [*lives, life(resumable(), 24, "spare", changes=[LEDGER])]}


def case_corrupted_checkpoint():
    """The retests make the fault look permanent, though it has passed many audits."""
    lives = [life(failing([29, 33, 40], 1), 40, changes=[LEDGER])]
    lives += [life(resumable(), 40, "spare", changes=[LEDGER]) for _ in range(3)]
    return {"lives": lives}


def case_too_few_checkpoints():
    lives = [life(rotating(failing([13, 19, 24], 0.125), kept=4), 24, changes=[LEDGER])]
    return {"lives": [*lives, life(resumable(), 24, "spare", changes=[LEDGER])]}


def case_bounded_rollback():
    return life(failing([24], 0), 24, changes=[LEDGER, "guard.max_rollback=10"])


def case_nan_of_a_rare_fault():
    return life(failing([23], 0.125, value=math.nan), 24, changes=[LEDGER])


def case_flipped_weight_in_a_long_job():
    return life(Run(Mlp()).spoil_stored(1, 21, first_weight, last_bit), 24, changes=[LEDGER])


def injected_race(keys):
    """Starts the job until it ends, with a spare for as long as rank 1's device is listed."""
    text = f"[[faults]]\nscope = 'race'\nlifetime = 'intermittent'\nbit = 22\n{keys}"
    changes = [LEDGER, "checks.replay.every=1", "recovery.max_retries=1", "recovery.retests=2"]
    lives = []
    while not lives or "status" in lives[-1]:
        listed = [json.loads(line)["device"] for line in lines_of("ringfault-state/suspects.jsonl")]
        run, device = resumable(), f"spare-{dist.get_rank()}"
        with rf.Injector(run.model, run.optimizer, text=text, state_dir="faults"):
            options = {"changes": changes, "node_actions": "drill", "steps": 12}
            spare = device if f"gpu-{run.rank}" in listed else f"gpu-{run.rank}"
            lives.append(with_kubectl(run, device=spare, on=run.rank, **options))
    return {"lives": lives, "suspects": lines_of("ringfault-state/suspects.jsonl")}


def case_injected_race_in_one_rank():
    return injected_race("rank = 1\nprobability = 0.1")


def case_injected_race_in_all_ranks():
    return injected_race("probability = 0.04")
