"""How far apart two right computations of one gradient can lie, given the job's precision.

A distance is that of two sketches. If every element differs by a share t of its value, the distance
is at most about t, whatever the gradient's size.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import torch

from ringfault._native import guard as native
from ringfault.torch import _compat
from ringfault.torch.checks.tensor_stats import Totals

# A few repeats see little of a long run's tail.
_MARGIN = 30
_LEAST_TOLERANCE, _LARGEST_TOLERANCE = 1e-6, 0.1
_TF32_EPSILON = 2**-10


class Rounding(NamedTuple):
    """`epsilon` is that of the narrowest type in a pass, and `elements` is the gradient's size."""

    epsilon: float
    elements: int

    @property
    def is_narrow(self) -> bool:
        """Whether a pass rounds to less than fp32, which hides most changes in a sum's order."""
        return self.epsilon > torch.finfo(torch.float32).eps

    @property
    def largest_error(self) -> float:
        """Of one element of an operation's result, relative to the size of the elements."""
        return max(8 * self.epsilon, 2**-12)

    @property
    def largest_distance(self) -> float:
        """Another micro-batch gives more than this."""
        return max(8 * self.epsilon, 3e-3)

    def tolerance_for(self, noise: float) -> float:
        """A power of ten, so that a restart mostly comes to the same.

        It also covers one rounding in every element, since a later kernel may change more elements
        than those that gave the `noise`.
        """
        usual = self.epsilon / 4
        least = max(_MARGIN * max(noise, usual), _LEAST_TOLERANCE)
        return min(float(f"1e{math.ceil(math.log10(least))}"), _LARGEST_TOLERANCE)


def epsilon_of(types: Iterable[torch.dtype], device: torch.device) -> float:
    """Of the narrowest of these types, or of TF32 where a GPU's fp32 products may use that."""
    epsilon = max(torch.finfo(dtype).eps for dtype in (torch.float32, *types))
    uses_tf32 = device.type == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32"
    return max(epsilon, _TF32_EPSILON) if uses_tf32 else epsilon


def epsilon_of_convolutions(model: torch.nn.Module, device: torch.device) -> float:
    """cuDNN may use TF32 by default, in some of the kernels among which it chooses."""
    kinds = _compat.CONVOLUTION, torch.nn.RNNBase
    uses_cudnn = device.type == "cuda" and any(isinstance(part, kinds) for part in model.modules())
    return _TF32_EPSILON if uses_cudnn else 0


def distance(one: Totals, other: Totals) -> float:
    return native.distance(one.sketch, other.sketch)


def agree(one: Totals, other: Totals, tolerance: float) -> bool:
    """At a tolerance of 0 the bits must be the same."""
    return distance(one, other) <= tolerance if tolerance else one.fingerprint == other.fingerprint
