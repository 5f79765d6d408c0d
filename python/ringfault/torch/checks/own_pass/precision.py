"""How PyTorch's kernels may round, which a confirmation must allow for."""

import functools

import torch

from ringfault._native import guard as native

CHECKED_TYPES = (torch.float32, torch.bfloat16, torch.float16)

# The unit of rounding of fp32 factors, by PyTorch's `fp32_precision`. TF32 may truncate.
_OF_FACTORS = {"tf32": 2**-10, "bf16": 2**-8}
# Attention on a GPU splits each fp32 factor into TF32 parts, and drops the smallest product.
_OF_SPLIT_FACTORS = 2**-20


def rounding_of(
    factors: torch.Tensor, result: torch.dtype, in_attention: bool = False
) -> native.Rounding:
    of_factors = 0.0
    if factors.dtype is torch.float32:
        backend = torch.backends.cuda if factors.is_cuda else torch.backends.mkldnn
        least = _OF_SPLIT_FACTORS if in_attention and factors.is_cuda else 0.0
        of_factors = _OF_FACTORS.get(backend.matmul.fp32_precision, least)
    return _rounding(result, of_factors)


def why_not_checked(factors: torch.Tensor) -> str | None:
    if factors.dtype not in CHECKED_TYPES:
        return f"products in {str(factors.dtype).removeprefix('torch.')}"
    in_fp16 = factors.dtype is torch.float16 and factors.is_cuda
    if in_fp16 and torch.backends.cuda.matmul.allow_fp16_accumulation:
        return "products that add up in fp16"
    return None


@functools.cache
def _rounding(result: torch.dtype, of_factors: float) -> native.Rounding:
    # fp16 rounds less than bf16, but overflows at 65,504, and underflows in steps of 6e-8.
    smallest, largest = (1e-6, 6e4) if result is torch.float16 else (1e-30, 1e30)
    return native.Rounding(result is not torch.float32, of_factors, smallest, largest)
