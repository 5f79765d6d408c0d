"""The field campaign on a published language model, in bf16 with activation checkpointing.

python field_campaign.py field_campaign.toml TEXT.txt OUT.h5
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from transformers import AutoModelForCausalLM, AutoTokenizer

import ringfault.torch as rf

HELD_OUT_TOKENS = 32
# It must outlive the job, since a library takes its kernels with it.
KERNELS = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]


def product_through_fp32(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Sums in fp32 and rounds once, as a GPU's bf16 product does."""
    wide = torch.promote_types(a.dtype, torch.float32)
    output = torch.empty(a.shape[0], b.shape[1], dtype=wide)
    return torch.mm(a.to(wide), b.to(wide), out=output).to(a.dtype)


def build(options: argparse.Namespace, tokens: torch.Tensor, seed: int) -> rf.Job:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    language_model: Any = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.bfloat16)
    # Transformers has renamed this method.
    enable = getattr(language_model, "activation_checkpointing_enable", None)
    (enable or language_model.gradient_checkpointing_enable)()
    model = language_model.to(device).train()
    rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    if ranks > 1:
        model = DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-5, fused=True)
    held_out, training = tokens[:HELD_OUT_TOKENS], tokens[HELD_OUT_TOKENS:]

    def loss_of(sequence: torch.Tensor) -> torch.Tensor:
        batch = sequence[None].to(device)
        loss: torch.Tensor = model(batch, labels=batch, use_cache=False).loss
        return loss

    def step(number: int, guard: rf.Guard) -> None:
        generator = torch.Generator().manual_seed(seed + number * ranks + rank)
        start = int(torch.randint(len(training) - options.context, (), generator=generator))
        guard.loss(loss_of, training[start : start + options.context]).backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return rf.Job(model, optimizer, step, lambda: loss_of(held_out))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("settings", "text", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M", help="a name or a folder")
    parser.add_argument("--context", type=int, default=128, help="the tokens in a step")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--resume", action="store_true")
    parser.add_argument(
        "--products-through-fp32",
        action="store_true",
        help="for one rank on a CPU without bf16 instructions, where PyTorch's own product is slow",
    )
    options = parser.parse_args()
    if options.products_through_fp32:
        KERNELS.impl("mm", product_through_fp32, "CPU")  # type: ignore[no-untyped-call]
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    tokens = torch.tensor(tokenizer(options.text.read_text(), verbose=False).input_ids)
    if len(tokens) <= HELD_OUT_TOKENS + options.context:
        parser.error(f"{options.text} has only {len(tokens)} tokens")
    summary = rf.campaign(
        partial(build, options, tokens),
        options.settings,
        changes=options.set,
        out=options.out,
        resume=options.resume,
    )
    first = summary["first_firing"]
    for name, counts in {"all sites": first, **first["sites"]}.items():
        low, high = counts["interval"]
        print(
            f"{name}: the checks saw {counts['detected']} of {counts['trials']} silent and "
            f"material first firings ({low:.1%} to {high:.1%})"
        )


if __name__ == "__main__":
    main()
