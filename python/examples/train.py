"""Trains a small Llama under FSDP2 for 30 steps. The script knows nothing of ringfault."""

import os

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from transformers import LlamaConfig, LlamaForCausalLM

VOCABULARY = 256


def main() -> None:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.manual_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2}
    config = LlamaConfig.from_dict({**shape, "num_attention_heads": 4, "vocab_size": VOCABULARY})
    with device:
        model = LlamaForCausalLM(config)
    model.gradient_checkpointing_enable()  # type: ignore[no-untyped-call]
    for part in (*model.model.layers, model):
        fully_shard(part)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    torch.manual_seed(dist.get_rank())
    for _ in range(30):
        tokens = torch.randint(VOCABULARY, (4, 32), device=device)
        model(tokens, labels=tokens, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
