"""Inductor and cudnn.benchmark time kernels in each process, so ranks may choose different ones."""

import contextlib
import sys
from collections.abc import Iterator

import torch


def compiled_graphs() -> int:
    """How many graphs torch.compile has made in this process. Each new one may have new kernels."""
    dynamo = sys.modules.get("torch._dynamo.utils")
    return 0 if dynamo is None else int(dynamo.counters["stats"]["unique_graphs"])


def is_on() -> bool:
    return compiled_graphs() > 0 or bool(torch.backends.cudnn.benchmark)


@contextlib.contextmanager
def switched_off() -> Iterator[None]:
    """Inside it, all ranks run the kernels that PyTorch's own rules choose."""
    cudnn = torch.backends.cudnn
    with contextlib.ExitStack() as stack:
        if compiled_graphs() > 0:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        if cudnn.benchmark:
            # Only `deterministic` keeps cuDNN from using the choices that it has cached.
            for flag, value in (("benchmark", False), ("deterministic", True)):
                stack.callback(setattr, cudnn, flag, getattr(cudnn, flag))
                setattr(cudnn, flag, value)
        yield
