"""What rf.attach(), with its default checks, adds to a step of Hugging Face's Llama, 1,024 wide.

    torchrun --standalone --nproc-per-node=2 bench/torch_attached.py

One model trains in stretches: without a guard, with the default budget, and with every product
checked. They take turns, so that a noisy neighbour slows all. A stretch has ten timed steps, and
so one run of each check that is not due in every step.
"""

import argparse
import time

import torch
import torch.distributed as dist
from attached_timing import costs_of
from measure import report
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from transformers import LlamaConfig, LlamaForCausalLM

CONTEXT, VOCABULARY = 256, 2048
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
            llama.gradient_checkpointing_enable()  # type: ignore[no-untyped-call]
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--budget", type=float, choices=TARGETS, help="time only this budget")
    parser.add_argument("--batch", type=int, default=4, help=f"sequences of {CONTEXT} on each rank")
    parser.add_argument("--layout", choices=("ddp", "fsdp"), default="fsdp")
    parser.add_argument("--recompute", action="store_true", help="activation checkpointing")
    args = parser.parse_args()
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    job = Job(args.batch, args.layout, args.recompute)
    step, costs = costs_of(job.seconds_of, [args.budget] if args.budget else TARGETS, args.rounds)
    if dist.get_rank() == 0:
        tokens = args.batch * CONTEXT
        print(f"Measured: {args.layout}, {dist.get_world_size()} x {tokens} tokens in {step:.2f} s")
        for budget, cost in costs.items():
            met = cost.mean <= (target := TARGETS[budget])
            report(f"guard.budget = {budget:g}", str(cost), f"at most {target:.1%}", met)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
