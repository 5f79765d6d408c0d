"""Makes attention's backward pass repeat its bits, in a step whose gradients a replay compares.

On a GPU that pass adds with atomics by default. In bf16 its noise would call for the widest
tolerance, and a replay would then see only gross errors. Other steps keep the faster kernels.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import torch

from ringfault.torch import _compat, operators


def repeatable_attention(device: torch.device) -> contextlib.ExitStack:
    """Until the result is closed."""
    undo = contextlib.ExitStack()
    undo.callback(operators.Wrapping(operators.ATTENTION_BACKWARD, _deterministically).remove)
    backends = torch.backends.cuda
    # PyTorch's own deterministic mode rules cuDNN's attention out too. Compiled code has chosen its
    # kernel already, and would only be compiled again.
    has_choice = device.type == "cuda" and not _compat.compiled_graphs()
    if has_choice and backends.flash_sdp_enabled() and backends.cudnn_sdp_enabled():  # type: ignore[no-untyped-call]
        backends.enable_cudnn_sdp(False)
        undo.callback(backends.enable_cudnn_sdp, True)
    return undo


def _deterministically(_call: operators.Call, run: Callable[[], Any]) -> Any:
    before = (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    _compat.set_deterministic_kernels(True, False)
    try:
        return run()
    finally:
        _compat.set_deterministic_kernels(*before)
