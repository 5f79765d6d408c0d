"""A Llama with the modules and names of Hugging Face's, for a node that has only PyTorch."""

import torch
from llama_layouts import SHAPE
from torch import nn
from torch.nn import functional

WIDTH, HIDDEN = SHAPE["hidden_size"], SHAPE["intermediate_size"]
HEAD = WIDTH // SHAPE["num_attention_heads"]


def linear(inputs, outputs):
    return nn.Linear(inputs, outputs, bias=False)


class Angles(nn.Module):
    def forward(self, hidden, positions):
        rates = 1e4 ** -torch.linspace(0, 1, HEAD // 2, device=hidden.device).repeat(2)
        angles = positions[..., None] * rates
        return angles.cos().to(hidden.dtype), angles.sin().to(hidden.dtype)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        shared = HEAD * SHAPE["num_key_value_heads"]
        self.q_proj, self.o_proj = linear(WIDTH, WIDTH), linear(WIDTH, WIDTH)
        self.k_proj, self.v_proj = linear(WIDTH, shared), linear(WIDTH, shared)

    def forward(self, hidden, cosines, sines):
        parts = self.q_proj, self.k_proj, self.v_proj
        q, k, v = (part(hidden).unflatten(-1, (-1, HEAD)).transpose(1, 2) for part in parts)
        q, k = ((x * cosines + x.roll(HEAD // 2, -1) * sines).to(v.dtype) for x in (q, k))
        # A GPU's fused kernel for fp32 has no grouped heads.
        k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.o_proj(attended.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.input_layernorm, self.post_attention_layernorm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.self_attn, self.mlp = Attention(), nn.Module()
        self.mlp.gate_proj, self.mlp.up_proj = linear(WIDTH, HIDDEN), linear(WIDTH, HIDDEN)
        self.mlp.down_proj = linear(HIDDEN, WIDTH)

    def forward(self, hidden, position_embeddings):
        hidden = hidden + self.self_attn(self.input_layernorm(hidden), *position_embeddings)
        normed, mlp = self.post_attention_layernorm(hidden), self.mlp
        return hidden + mlp.down_proj(functional.silu(mlp.gate_proj(normed)) * mlp.up_proj(normed))


class Llama(nn.Module):
    def __init__(self):
        super().__init__()
        self.model, self.lm_head = nn.Module(), linear(WIDTH, SHAPE["vocab_size"])
        self.model.embed_tokens = nn.Embedding(SHAPE["vocab_size"], WIDTH)
        self.model.layers = nn.ModuleList(Block() for _ in range(SHAPE["num_hidden_layers"]))
        self.model.norm, self.model.rotary_emb = nn.RMSNorm(WIDTH), Angles()
