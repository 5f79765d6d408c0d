"""Hugging Face's GPT-2, with its dropout and its tied embedding."""

import torch
from healthy import twins
from rig import Gpt2


def case_gpt2():
    return twins(Gpt2(), steps=6)


def case_gpt2_autocast_and_accumulation():
    return twins(Gpt2(), steps=6, autocast=torch.bfloat16, accumulate=2)
