"""Inductor and cudnn.benchmark time kernels in each process, so ranks may choose different ones."""

import contextlib
from collections.abc import Iterator

import torch

from ringfault.torch import _compat


def is_on() -> bool:
    return _compat.compiled_graphs() > 0 or bool(torch.backends.cudnn.benchmark)


@contextlib.contextmanager
def switched_off() -> Iterator[None]:
    """Inside it, all ranks run the kernels that PyTorch's own rules choose."""
    cudnn = torch.backends.cudnn
    with contextlib.ExitStack() as stack:
        if _compat.compiled_graphs() > 0:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        if cudnn.benchmark:
            # Only `deterministic` keeps cuDNN from using the choices that it has cached.
            for flag, value in (("benchmark", False), ("deterministic", True)):
                stack.callback(setattr, cudnn, flag, getattr(cudnn, flag))
                setattr(cudnn, flag, value)
        yield
