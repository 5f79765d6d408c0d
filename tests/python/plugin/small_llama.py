"""A Llama in a few lines, for the tests of faults. Importing transformers would take longer."""

import json

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

WIDTH, HEADS, VOCABULARY = 32, 2, 48


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(self, x):
        heads = [y.unflatten(-1, (HEADS, -1)).transpose(1, 2) for y in self.qkv(x).chunk(3, -1)]
        context = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        return self.out(context.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.attention, self.norm2 = nn.RMSNorm(WIDTH), Attention(), nn.RMSNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 80, bias=False)
        self.act = nn.SiLU()
        self.down = nn.Linear(80, WIDTH, bias=False)

    def forward(self, x):
        x = x + self.attention(self.norm1(x))
        return x + self.down(self.act(self.up(self.norm2(x))))


class Llama(nn.Module):
    """`reentrant` is None for no activation checkpointing."""

    def __init__(self, reentrant=None, layers=2):
        super().__init__()
        torch.manual_seed(0)
        self.reentrant = reentrant
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Block() for _ in range(layers))
        self.norm = nn.RMSNorm(WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)

    def forward(self, tokens):
        x = self.embed(tokens[:, :-1])
        for layer in self.layers:
            if self.reentrant is None:
                x = layer(x)
            else:
                x = checkpoint(layer, x, use_reentrant=self.reentrant)
        logits = self.head(self.norm(x)).float()
        return nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def batch(seed=0):
    """Two sequences, which give 32 tokens: as many as the model is wide."""
    return torch.randint(VOCABULARY, (2, 17), generator=torch.Generator().manual_seed(seed))


def one_pass(model, seed=0):
    """Returns the loss, and this rank's part of each gradient."""
    model.zero_grad()
    loss = model(batch(seed))
    loss.backward()
    gradients = {
        name.replace("_orig_mod.", ""): getattr(p.grad, "to_local", p.grad.detach)().clone()
        for name, p in model.named_parameters()
    }
    return loss.item(), gradients


def differing(gradients, others):
    return {name for name in gradients if not torch.equal(gradients[name], others[name])}


def fault(**keys):
    return "[[faults]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
