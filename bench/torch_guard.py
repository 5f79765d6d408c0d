"""What a Guard with the three base checks adds to a DDP step of Hugging Face's GPT-2.

    torchrun --standalone --nproc-per-node=2 bench/torch_guard.py

Two copies of the model train alike, one of them guarded. They take turns step by step, so that a
noisy neighbour slows both. A round is 100 steps of each, with one replay and one fingerprint.

One audit in a round is a noisy sample. `--every 10` takes ten. The figure for every 100 steps is
then put together from the median usual step and the median audited one.
"""

import argparse
import copy
import math
import os
import random
import statistics
import tempfile
import time

import torch
import torch.distributed as dist
from measure import report
from torch.nn.parallel import DistributedDataParallel
from transformers import GPT2Config, GPT2LMHeadModel

import ringfault.torch as rf

INTERVAL = 100
TARGET = 0.02
TOKENS, CONTEXT = 256, 128


def loss_of(model: torch.nn.Module, tokens: torch.Tensor) -> torch.Tensor:
    logits = model(tokens).logits[:, :-1]
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


class Job:
    def __init__(self, module: torch.nn.Module, state_dir: str | None, every: int) -> None:
        """It is guarded if it has a `state_dir`."""
        self.model = DistributedDataParallel(module)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-4, fused=True)
        self.records: list[rf.StepRecord] = []
        self.guard: rf.Guard | None = None
        if state_dir:
            self.guard = rf.Guard(
                self.model,
                self.optimizer,
                changes=[f"checks.{name}.every={every}" for name in ("replay", "fingerprint")],
                text="checks.nonfinite = {}",
                state_dir=state_dir,
                on_record=self.records.append,
            )

    def seconds_of_step(self, seed: int, tokens: torch.Tensor) -> float:
        torch.manual_seed(seed)
        began = wait_for_all(tokens.device)
        if self.guard is None:
            loss = loss_of(self.model, tokens)
        else:
            loss = self.guard.loss(loss_of, self.model, tokens)
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return wait_for_all(tokens.device) - began


def wait_for_all(device: torch.device) -> float:
    dist.all_reduce(token := torch.zeros(1, device=device))
    token.item()
    return time.perf_counter()


def time_steps(plain: Job, guarded: Job, steps: int, batch: int) -> list[dict[Job, float]]:
    device, rows = plain.model.device, []
    for step in range(1, steps + 1):
        seed = step * dist.get_world_size() + dist.get_rank()
        tokens = torch.randint(TOKENS, (batch, CONTEXT), generator=torch.manual_seed(seed))
        order = (plain, guarded) if step % 2 else (guarded, plain)
        rows.append({job: job.seconds_of_step(seed, tokens.to(device)) for job in order})
    return rows


def refuse_unless_checked(plain: Job, guarded: Job, audits: int) -> None:
    for check in ("replay", "fingerprint"):
        if sum(check in record.scores for record in guarded.records) != audits:
            raise RuntimeError(f"{check} did not run {audits} times")
    pairs = zip(plain.model.parameters(), guarded.model.parameters(), strict=True)
    if plain.model.device.type == "cpu" and not all(torch.equal(*pair) for pair in pairs):
        raise RuntimeError("the guarded job ended on other weights")


def share_from_medians(usual: list[float], audited: list[float], step: float) -> float:
    added = (INTERVAL - 1) * statistics.median(usual) + statistics.median(audited)
    return added / INTERVAL / step


def summarize(title: str, rows: list[tuple[float, float]], every: int) -> None:
    """`rows` has the plain and the guarded time of each step from the second, in whole rounds."""
    added = [ours - plain for plain, ours in rows]
    step = statistics.mean(plain for plain, _ in rows)
    audited = added[every - 2 :: every]
    usual = [each for i, each in enumerate(added) if i % every != every - 2]
    if every == INTERVAL:
        share = statistics.mean(added) / step
        error = 1.96 * statistics.stdev(usual) / math.sqrt(len(added)) / step
        low, high = share - error, share + error
    else:
        share, draw = share_from_medians(usual, audited, step), random.Random(1).choices
        resampled = [
            share_from_medians(draw(usual, k=len(usual)), draw(audited, k=len(audited)), step)
            for _ in range(2000)
        ]
        low, *_, high = statistics.quantiles(resampled, n=40)
    figures = (
        f"a step of {1e3 * step:.0f} ms takes {share:+.2%} (95%: {low:+.2%} to {high:+.2%}, "
        f"{len(rows)} steps): {1e3 * statistics.median(usual):+.1f} ms in the median step, "
        f"{1e3 * statistics.median(audited):+.0f} ms in an audited one"
    )
    report(title, figures, f"at most {TARGET:.0%}", share <= TARGET)


def main(state_dir: str) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--batch", type=int, default=8, help=f"sequences of {CONTEXT} on each rank")
    parser.add_argument("--every", type=int, choices=(5, 10, 20, INTERVAL), default=INTERVAL)
    args = parser.parse_args()
    device = torch.device("cpu")
    if torch.cuda.is_available():
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    shape = {"n_layer": 6, "n_embd": 384, "n_head": 6, "n_positions": CONTEXT, "vocab_size": TOKENS}
    module = GPT2LMHeadModel(GPT2Config.from_dict({**shape, "bos_token_id": 0, "eos_token_id": 0}))
    model: torch.nn.Module = module
    model.to(device)
    plain, guarded = Job(copy.deepcopy(model), None, args.every), Job(model, state_dir, args.every)
    # The first step has the self-test, which a job pays once.
    rows = time_steps(plain, guarded, 1 + args.rounds * INTERVAL, args.batch)[1:]
    refuse_unless_checked(plain, guarded, args.rounds * INTERVAL // args.every)
    if dist.get_rank() == 0:
        print(f"Measured on {device.type}: {dist.get_world_size()} x {args.batch * CONTEXT} tokens")
        title = f"guard, {module.num_parameters() / 1e6:.1f}M parameters"
        summarize(title, [(row[plain], row[guarded]) for row in rows], args.every)
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
