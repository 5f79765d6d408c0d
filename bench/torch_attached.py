"""What rf.attach(), with its default checks, adds to a step of Hugging Face's Llama, 1,024 wide.

    python bench/torch_attached.py

Two jobs of two ranks train alike, in alternating time slices. In each round one of them is guarded,
and in the next round the other. The budget `none` guards neither, and so shows the method's noise.
"""

import argparse
import ctypes
import multiprocessing
import statistics
import tempfile
import time
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Event
from pathlib import Path

import torch
import torch.distributed as dist
from attached_timing import WARM_UP, Cost, share_checked
from measure import report
from time_slices import steps_between, take_turns
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from transformers import LlamaConfig, LlamaForCausalLM

import ringfault.torch as rf

CONTEXT, VOCABULARY, RANKS = 256, 2048, 2
# By the budget: the most that it may add.
TARGETS = {"0.01": 0.015, "1": 0.10}
# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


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

    def step(self) -> None:
        tokens = torch.randint(VOCABULARY, (self._batch, CONTEXT))
        self.model(tokens, labels=tokens, use_cache=False).loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()


def serve(rank: int, store: Path, args: argparse.Namespace, pipe: Connection, stop: Event) -> None:
    """For each budget that it receives, trains until `stop`, and replies with its steps."""
    if not args.return_memory:
        # Keep freed memory, as a GPU's allocator does. Otherwise page faults take 10% to 20% of a
        # step, and their number depends by chance on the layout of the heap.
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, -1)
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
    torch.set_num_threads(1)
    torch.manual_seed(rank)
    dist.init_process_group("gloo", store.as_uri(), rank=rank, world_size=RANKS)
    job = Job(args.batch, args.layout, args.recompute)
    job.step()
    while budget := pipe.recv():
        records: list[rf.StepRecord] = []
        guard = None
        if budget != "none":
            changes, folder = [f"guard.budget={budget}"], store.with_name(f"{store.name}-{budget}")
            guard = rf.attach(state_dir=folder, changes=changes, on_record=records.append)
            for _ in range(WARM_UP):
                job.step()
        pipe.send("ready")
        pipe.recv()
        ends, stops = [time.monotonic()], torch.zeros(1)
        while not stops:
            job.step()
            dist.broadcast(stops.fill_(stop.is_set()), 0)
            ends.append(time.monotonic())
        if guard:
            guard.close()
        pipe.send((ends, share_checked(records[WARM_UP:]) if guard else 0))
    dist.destroy_process_group()


class Jobs:
    def __init__(self, folder: Path, args: argparse.Namespace) -> None:
        context = multiprocessing.get_context("spawn")
        self._stop, self._pipes, self._processes = context.Event(), [], []
        for job, rank in ((job, rank) for job in range(2) for rank in range(RANKS)):
            ours, theirs = context.Pipe()
            given = rank, folder / f"job-{job}", args, theirs, self._stop
            self._processes.append(context.Process(target=serve, args=given, daemon=True))
            self._processes[-1].start()
            self._pipes.append(ours)

    def round(self, guarded: int, budget: str, seconds: float) -> tuple[float, float, float]:
        """The seconds of an unguarded step, the share that the guard adds, and what it checks."""
        self._stop.clear()
        for number, pipe in enumerate(self._pipes):
            pipe.send(budget if number // RANKS == guarded else "none")
        for pipe in self._pipes:
            pipe.recv()
        for pipe in self._pipes:
            pipe.send("go")
        ids = [process.pid or 0 for process in self._processes]
        take_turns([ids[:RANKS], ids[RANKS:]], 1)
        begin = time.monotonic()
        take_turns([ids[:RANKS], ids[RANKS:]], seconds)
        end = time.monotonic()
        self._stop.set()
        # The last step counts in part, so it must have the same conditions to its end.
        while not all(pipe.poll() for pipe in self._pipes):
            take_turns([ids[:RANKS], ids[RANKS:]], 0.5)
        replies = [pipe.recv() for pipe in self._pipes][::RANKS]
        steps = [steps_between(ends, begin, end) for ends, _ in replies]
        plain = steps[1 - guarded]
        return (end - begin) / 2 / plain, plain / steps[guarded] - 1, replies[guarded][1]

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.send("")
        for process in self._processes:
            process.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--pairs", type=int, default=4, help="of rounds")
    add("--seconds", type=float, default=60, help="of a round")
    add("--budget", nargs="+", choices=(*TARGETS, "none"), default=list(TARGETS))
    add("--batch", type=int, default=4, help=f"sequences of {CONTEXT} on each rank")
    add("--layout", choices=("ddp", "fsdp"), default="fsdp")
    add("--recompute", action="store_true", help="activation checkpointing")
    add("--return-memory", action="store_true", help="let malloc return memory to the system")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        jobs = Jobs(Path(folder), args)
        for budget in args.budget:
            rounds = [jobs.round(each % 2, budget, args.seconds) for each in range(2 * args.pairs)]
            seconds, added, checked = map(list, zip(*rounds, strict=True))
            step, tokens = statistics.mean(seconds), args.batch * CONTEXT
            print(f"Measured: {args.layout}, {RANKS} x {tokens} tokens in {step:.2f} s")
            print("By round:", *(f"{each:+.2%}" for each in added))
            # One job can be 1% faster than the other by itself, which cancels in two rounds.
            pairs = [statistics.mean(added[i : i + 2]) for i in range(0, len(added), 2)]
            cost, name = Cost(pairs, checked), f"guard.budget = {budget}"
            if target := TARGETS.get(budget):
                report(name, str(cost), f"at most {target:.1%}", cost.mean <= target)
            else:
                report(name, str(cost), "none", None)
        jobs.close()


if __name__ == "__main__":
    main()
