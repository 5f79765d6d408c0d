"""Jobs that an alarm stops. A new Run in the same folder is the job after its restart."""

import dataclasses
import json
import math
import os
import sys
from pathlib import Path
from unittest import mock

import torch.distributed as dist
from rig import Mlp, Run, first_weight, last_bit

import ringfault.torch as rf

SETTINGS = """
checks = { nonfinite = {}, replay.every = 4, fingerprint.every = 4 }
alarms.log = "alarms.jsonl"
"""
NODES = 'nodes = { scheduler = "hyperpod-eks", action = "cordon", log = "nodes.jsonl" }'
# It answers with the last patch, as the node's state.
KUBECTL = f"""#!{sys.executable} -IS
import json, os, sys
verb, _, name = sys.argv[1:4]
print(*sys.argv[1:], file=open("kubectl.calls", "a"))
if verb == "patch":
    print(sys.argv[-1].removeprefix("--patch="), file=open(name, "w"))
node = json.load(open(name)) if os.path.exists(name) and verb == "get" else {{"metadata": {{}}}}
node["metadata"]["name"] = name
print(json.dumps(node))
"""


def life(run, steps=12, device=None, on=1, text=SETTINGS, changes=(), resumes=True, **options):
    """One start of a job that saves after every second step. Each rank is a node."""
    dist.barrier()
    place = {"RINGFAULT_NODE_NAME": f"node-{run.rank}", "RINGFAULT_DEVICE": f"gpu-{run.rank}"}
    if device and run.rank == on:
        place["RINGFAULT_DEVICE"] = device

    def save():
        healthy()
        if run.step % 2 == 0 and run.rank == 0:
            Path(f"{run.step}.pt").touch()
            run.guard.checkpoint(f"{run.step}.pt")

    healthy, run.between_steps = run.between_steps, save
    result = {}
    try:
        with mock.patch.dict(os.environ, place):
            run.guarded(text, "recovery.window=last_clean", *changes, **options)
        saved = resumes and run.guard.resume()
        result["resumed"] = run.step = saved.step if saved else run.guard.steps_done
        run.train(steps - run.step)
    except rf.Stopped as stop:
        safe = stop.resume_from and [stop.resume_from.path.name, stop.resume_from.step]
        result["risk"] = stop.risk
        result |= {"status": stop.code, "alarm": dataclasses.asdict(stop.alarm), "safe": safe}
    except rf.RunError as error:
        result["refused"] = str(error)
    return result


def bad_gradients(step=10):
    return Run(Mlp()).spoil_gradient(1, step, last_bit, lasting=True)


def lines_of(name):
    dist.barrier()
    return Path(name).read_text().splitlines() if Path(name).exists() else []


def case_stop_and_restart():
    lives = [life(bad_gradients()), life(Run(Mlp()))]
    lives.append(life(Run(Mlp()), device="spare", resumes=False, step=10))
    lives.append(life(Run(Mlp()), device="spare"))
    return {"lives": lives, "alarms": [json.loads(line) for line in lines_of("alarms.jsonl")]}


def case_saves_on_the_way_out():
    run = bad_gradients()
    life(run)
    if run.rank == 0:
        for name in ("exit.pt", "8.pt"):
            Path(name).touch()
            run.guard.checkpoint(name)
    return life(Run(Mlp()), device="spare")


def case_alarm_in_the_last_step():
    return life(
        Run(Mlp()).spoil_stored(1, 7, first_weight, last_bit),
        8,
        text="checks.fingerprint.every = 4",
    )


def case_defect_in_software():
    lives = [life(bad_gradients(), device=device) for device in ("first", "second")]
    return {"lives": lives, "suspects": lines_of("ringfault-state/suspects.jsonl")}


def rare_race(rank, step):
    return Run(Mlp()).spoil_gradient(rank, step, lambda value: value + 1)


def case_race_in_software():
    """Each start gets further, and the fault shows on another rank."""
    limit = ["recovery.max_retries=1"]
    lives = [with_kubectl(rare_race(1, 4), node_actions="execute")]
    for rank, step in ((2, 8), (0, 12), (2, 16), (0, 99)):
        options = {"steps": 20, "device": "spare", "changes": limit, "node_actions": "execute"}
        lives.append(with_kubectl(rare_race(rank, step), **options))
    return {"lives": lives, "suspects": lines_of("ringfault-state/suspects.jsonl")}


def case_two_bad_devices():
    second = Run(Mlp()).spoil_gradient(2, 7, last_bit, lasting=True)
    lives = [life(bad_gradients(3)), life(second, device="spare")]
    return {"lives": lives, "suspects": lines_of("ringfault-state/suspects.jsonl")}


def case_retries_run_out():
    def poisoned():
        run = Run(Mlp())
        run.module[3].register_forward_hook(lambda _, __, y: y * math.nan if run.step == 3 else y)
        return run

    return {"lives": [life(poisoned(), changes=["recovery.max_retries=1"]) for _ in range(3)]}


def with_kubectl(run=None, **options):
    if dist.get_rank() == 0:
        Path("kubectl").write_text(KUBECTL)
        Path("kubectl").chmod(0o755)
    with mock.patch.dict(os.environ, PATH=os.getcwd()):
        result = life(run or bad_gradients(2), text=SETTINGS + NODES, **options)
    return {**result, "calls": lines_of("kubectl.calls")}


def case_dry_run():
    return with_kubectl()


def case_cordon():
    return with_kubectl(node_actions="execute")


def with_link_faults_on_rank_2(node_actions):
    armed = {"RINGFAULT_FAULTS": "links.toml" if dist.get_rank() == 2 else ""}
    with mock.patch.dict(os.environ, armed):
        result = with_kubectl(node_actions=node_actions)
    return {**result, "alarms": [json.loads(line) for line in lines_of("alarms.jsonl")]}


def case_refuses_real_actions_with_link_faults():
    return with_link_faults_on_rank_2("execute")


def case_drill_with_link_faults():
    return with_link_faults_on_rank_2("drill")


def case_observer_on_a_suspect_device():
    life(bad_gradients(2))
    print("-- observer", file=sys.stderr)
    return life(bad_gradients(2), observe=True)
