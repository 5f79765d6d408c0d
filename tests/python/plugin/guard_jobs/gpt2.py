"""Hugging Face's GPT-2, with its dropout and its tied embedding."""

import torch
from healthy import twins
from rig import ALL_CHECKS, Gpt2, Run
from transformers import BatchEncoding


def case_gpt2():
    return twins(Gpt2(), steps=6)


def case_gpt2_autocast_and_accumulation():
    return twins(Gpt2(), steps=6, autocast=torch.bfloat16, accumulate=2)


def case_gpt2_as_its_own_loss():
    def train(guarded):
        run = Run(Gpt2()).guarded(ALL_CHECKS) if guarded else Run(Gpt2())
        schedule = torch.optim.lr_scheduler.LambdaLR(run.optimizer, lambda step: min(1, step / 3))
        for run.step in range(1, 9):
            batch = BatchEncoding({"input_ids": run.batch(0), "labels": run.batch(0)})
            output = run.guard.loss(run.model, **batch) if guarded else run.model(**batch)
            output.loss.backward()
            run.optimizer.step()
            schedule.step()
            run.optimizer.zero_grad()
        return {**run.train(0), "checks": guarded and run.guard.checks_toml}

    return {"plain": train(guarded=False)["digest"], **train(guarded=True)}
