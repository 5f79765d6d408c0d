"""What rf.attach(), with its default checks, adds to a step of Hugging Face's Llama, 1,024 wide.

    torchrun --standalone --nproc-per-node=2 bench/torch_attached.py

One model trains in stretches: without a guard, with the default budget, and with every product
checked. They take turns, so that a noisy neighbour slows all. A stretch has ten timed steps, and
so one run of each check that is not due in every step.
"""

import argparse
import statistics
import tempfile
import time

import torch
import torch.distributed as dist
from measure import report
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from transformers import LlamaConfig, LlamaForCausalLM

import ringfault.torch as rf

CONTEXT, VOCABULARY = 256, 2048
# The first steps of a guard check everything, to measure what that costs.
WARM_UP, TIMED = 4, 10
# By the budget: the most that it may add.
TARGETS = {0.01: 0.015, 1.0: 0.10}


class Job:
    def __init__(self, batch: int, layout: str, recomputes: bool) -> None:
        shape = {"hidden_size": 1024, "intermediate_size": 2816, "num_hidden_layers": 2}
        heads = {"num_attention_heads": 16, "num_key_value_heads": 4}
        llama = LlamaForCausalLM(
            LlamaConfig.from_dict({**shape, **heads, "vocab_size": VOCABULARY})
        )
        if recomputes:
            llama.gradient_checkpointing_enable()
        self.model: torch.nn.Module = llama
        if layout == "ddp":
            self.model = DistributedDataParallel(llama)
        else:
            for part in (*llama.model.layers, llama):
                fully_shard(part)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-4, fused=True)
        self._batch = batch

    def seconds_of(self, steps: int) -> list[float]:
        ends = [time.perf_counter()]
        for _ in range(steps):
            tokens = torch.randint(VOCABULARY, (self._batch, CONTEXT))
            self.model(tokens, labels=tokens, use_cache=False).loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            ends.append(time.perf_counter())
        return [end - start for start, end in zip(ends, ends[1:], strict=False)]  # noqa: RUF007


def guarded_stretch(job: Job, budget: float) -> tuple[list[float], float]:
    """The steps' times, and the share of their arithmetic that was checked."""
    records: list[rf.StepRecord] = []
    with tempfile.TemporaryDirectory() as folder:
        guard = rf.attach(
            state_dir=folder, changes=[f"guard.budget={budget}"], on_record=records.append
        )
        seconds = job.seconds_of(WARM_UP + TIMED)[WARM_UP:]
        guard.close()
    timed = records[WARM_UP:]
    if len(timed) != TIMED or not all({"matmul", "attention"} <= set(r.scores) for r in timed):
        raise RuntimeError("the guard did not check every step")
    return seconds, sum(r.checked_arithmetic for r in timed) / sum(r.arithmetic for r in timed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--batch", type=int, default=4, help=f"sequences of {CONTEXT} on each rank")
    parser.add_argument("--layout", choices=("ddp", "fsdp"), default="fsdp")
    parser.add_argument("--recompute", action="store_true", help="activation checkpointing")
    args = parser.parse_args()
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    job = Job(args.batch, args.layout, args.recompute)
    job.seconds_of(2)
    plain = [statistics.mean(job.seconds_of(TIMED // 2))]
    added: dict[float, list[float]] = {budget: [] for budget in TARGETS}
    shares: dict[float, list[float]] = {budget: [] for budget in TARGETS}
    for _ in range(args.rounds):
        for budget in TARGETS:
            seconds, share = guarded_stretch(job, budget)
            plain.append(statistics.mean(job.seconds_of(TIMED // 2)))
            # Against the unguarded steps just before and after.
            added[budget].append(statistics.mean(seconds) / statistics.mean(plain[-2:]) - 1)
            shares[budget].append(share)
    if dist.get_rank() == 0:
        tokens, step = args.batch * CONTEXT, statistics.median(plain)
        print(
            f"Measured: {args.layout}, {dist.get_world_size()} x {tokens} tokens, {step:.2f} s a step"
        )
        for budget, target in TARGETS.items():
            mean, error = (
                statistics.mean(added[budget]),
                statistics.stdev(added[budget]) / args.rounds**0.5,
            )
            figures = (
                f"{mean:+.2%} (standard error {error:.2%}, {args.rounds} stretches), with "
                f"{statistics.mean(shares[budget]):.0%} of the arithmetic checked"
            )
            report(f"guard.budget = {budget:g}", figures, f"at most {target:.1%}", mean <= target)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
