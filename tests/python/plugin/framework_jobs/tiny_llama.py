"""The model and the data of the jobs in this folder. It knows nothing of ringfault."""

import hashlib
import os
import sys

import torch
from torch.distributed.fsdp import fully_shard
from transformers import LlamaConfig, LlamaForCausalLM

STEPS, VOCABULARY = 8, 64


def llama():
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        use_cache=False,
    )
    model = LlamaForCausalLM(config)
    model.activation_checkpointing_enable()
    return model


def shard(model, mesh):
    for module in (*model.model.layers, model):
        fully_shard(module, mesh=mesh)
    return model


def sequences(count):
    tokens = torch.randint(VOCABULARY, (count, 16), generator=torch.Generator().manual_seed(1))
    return [{"input_ids": row, "labels": row} for row in tokens]


def print_weights(model):
    digest = hashlib.sha256()
    for weight in model.parameters():
        digest.update(getattr(weight, "to_local", weight.detach)().detach().numpy().tobytes())
    sys.stderr.write(f"rank {os.environ['RANK']} ends on {digest.hexdigest()[:16]};\n")
    sys.stderr.flush()
