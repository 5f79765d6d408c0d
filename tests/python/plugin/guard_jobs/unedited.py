"""Scripts with habits of their own, under rf.attach() on four ranks. Rank 2 has the faults."""

import contextlib
import dataclasses
import gc
import math
from unittest import mock

import torch
import torch.distributed as dist
from faulty import only
from healthy import with_hook
from rig import Mlp, Run, first_weight, last_bit
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

import ringfault.torch as rf
from ringfault.torch.checks import comparisons, gloo
from ringfault.torch.checks.peers import Peers


def attached(run, steps, *changes, step=Run.train_step):
    # This hides the models of other cases from the guard.
    gc.freeze()
    run, records = run(), []
    guard = rf.attach(changes=changes, on_record=records.append)
    with contextlib.suppress(rf.Stopped):
        for _ in range(steps):
            step(run)
        guard.close()
    alarms = [dataclasses.asdict(alarm) for alarm in guard.alarms]
    return {"alarms": alarms, "scores": [record.scores for record in records]}


def skipping_nans(rank_of_step):
    """A loop that drops a gradient which is not finite."""

    def step(run):
        run.step += 1
        is_bad = run.step % 2 == 0 and run.rank == rank_of_step(run.step)
        (run.task.loss(run.model, run.batch(0)) * (math.nan if is_bad else 1)).backward()
        for weight in run.model.parameters():
            weight.grad.nan_to_num_(0)
        run.optimizer.step()
        run.optimizer.zero_grad()

    return attached(lambda: Run(Mlp()), 20, step=step)


def case_nans_of_one_rank():
    return skipping_nans(lambda _: 2)


def case_nans_of_all_ranks():
    return skipping_nans(lambda step: step // 2 % 4)


def case_nan_in_one_element_of_a_gradient():
    return attached(lambda: Run(Mlp()).spoil_gradient(2, 3, lambda _: math.nan), 4)


def case_hook_that_changes_one_ranks_gradient():
    return attached(lambda: Run(Mlp()).spoil_gradient(2, 3, last_bit, lasting=True), 12)


def case_fault_in_a_bucket():
    steps = []

    def all_reduce(state, bucket):
        steps.append(None)
        if dist.get_rank() == 2 and len(steps) >= 3:
            bucket.buffer()[7] += 0.01
        return default_hooks.allreduce_hook(state, bucket)

    all_reduce.ringfault_exact = True
    return attached(lambda: Run(Mlp(), wrap=with_hook(all_reduce)), 11)


def averaging_by_hand():
    run = Run(Mlp(), wrap=lambda net: net).spoil_stored(2, 4, first_weight, last_bit)
    for weight in run.model.parameters():
        weight.register_post_accumulate_grad_hook(lambda it: dist.all_reduce(it.grad))
    return run


def case_averaging_by_hand():
    return attached(averaging_by_hand, 11)


def case_probe_that_only_rank_0_trains():
    def step(run):
        run.train_step()
        probe = torch.nn.Linear(3, 1)
        optimizer = torch.optim.SGD(probe.parameters())
        for _ in range(2 * (run.rank == 0 and run.step == 2)):
            probe(torch.ones(2, 3)).sum().backward()
            optimizer.step()

    return attached(lambda: Run(Mlp()), 4, step=step)


def case_spike_among_neighbours():
    """Ranks 2 and 3 are compared with each other, and the whole job replays their spike."""
    run = Run(Mlp()).spoil_gradient(3, 7, lambda _: 1e3)
    with mock.patch.object(comparisons, "NEIGHBOURS", 2):
        return run.guarded(only("norm", "update")).train(7)


def case_traffic_of_a_healthy_step():
    posts, post = [], Peers._post

    def counting(peers, operation, buffer, partner):
        posts.append(len(buffer))
        return post(peers, operation, buffer, partner)

    def step(run):
        run.train_step()
        rf.attach().flush()
        by_step.append(sum(posts))
        posts.clear()

    by_step = []
    with mock.patch.object(Peers, "_post", counting):
        return {**attached(lambda: Run(Mlp()), 9, step=step), "bytes": by_step[2:]}


def case_ranks_that_connect_only_when_they_talk():
    with mock.patch.object(gloo, "MOST_RANKS_FOR_A_FULL_MESH", 2):
        peers = Peers(gloo.new_group(60))
    before = peers.swap(bytes(5000 + peers.rank), (peers.rank + 1) % 4, (peers.rank - 1) % 4)
    return {"lengths": peers.gather(len(before))}


def case_rank_without_a_guard():
    """It must be the last case, since rank 3 never comes."""
    with mock.patch.object(gloo, "WARNING_SECONDS", 0.4):
        return {"group": dist.get_rank() < 3 and bool(gloo.new_group(1))}
