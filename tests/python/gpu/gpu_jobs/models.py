"""Small models for DDP. Each has a layer `head` for faults, and an `input_shape`."""

import torch
from torch import nn
from torch.nn import functional

OUTPUTS = 8


class Mlp(nn.Module):
    """Every kernel of its passes repeats its bits."""

    def __init__(self, width):
        super().__init__()
        self.input_shape = (2 * width, width)
        self.body = nn.Sequential(
            nn.Linear(width, 2 * width), nn.LayerNorm(2 * width), nn.GELU(), nn.Dropout(0.1)
        )
        self.head = nn.Linear(2 * width, OUTPUTS)

    def forward(self, inputs):
        return self.head(self.body(inputs))


class Attention(nn.Module):
    """On a GPU, the backward pass of attention adds in another order each time."""

    def __init__(self, width):
        super().__init__()
        self.input_shape = (4, 4 * width, width)
        self.qkv = nn.Linear(width, 3 * width)
        self.head = nn.Linear(width, OUTPUTS)

    def forward(self, inputs):
        queries, keys, values = self.qkv(inputs).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        return self.head(attended.transpose(1, 2).flatten(2))


class Conv(nn.Module):
    """Under cudnn.benchmark, each process times the convolutions and chooses its own kernels."""

    def __init__(self, width):
        super().__init__()
        channels = width // 4
        self.input_shape = (16, 3, width // 4 + 2, width // 4 + 2)
        self.body = nn.Sequential(
            nn.Conv2d(3, channels, 3, bias=False),
            nn.BatchNorm2d(channels),
            nn.GELU(),
            nn.Conv2d(channels, channels, 3),
        )
        self.head = nn.Linear(channels, OUTPUTS)

    def forward(self, inputs):
        return self.head(torch.tanh(self.body(inputs)).mean((2, 3)))
