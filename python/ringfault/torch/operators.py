"""Wraps PyTorch's operators just above their kernels. Checks and faults both attach here.

The wrappers are registered for the dispatch key BackendSelect, the last before CPU and CUDA. So
they see each rank's local tensors after autocast and DTensor, in the forward and the backward pass,
and also the operators that Inductor's code calls. A kernel that a script registers lies beneath
them. Triton's kernels and the replay of a CUDA graph do not pass through an operator.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch

from ringfault.torch import _compat

PRODUCTS = tuple(
    f"aten::{name}"
    for name in ("mm", "addmm", "addmm_", "bmm", "baddbmm", "baddbmm_", "_grouped_mm")
)
ATTENTION_BACKWARD = tuple(
    f"aten::_scaled_dot_product_{kind}_backward"
    for kind in (
        "flash_attention_for_cpu",
        "flash_attention",
        "efficient_attention",
        "cudnn_attention",
    )
)
# Those through which DTensor sends a tensor, which is their first argument.
COLLECTIVES = tuple(
    f"_c10d_functional::{name}"
    for name in (
        "all_reduce",
        "all_reduce_",
        "all_gather_into_tensor",
        "all_gather_into_tensor_out",
        "reduce_scatter_tensor",
        "reduce_scatter_tensor_out",
        "all_to_all_single",
    )
)
COLLECTIVE_WAIT = "_c10d_functional::wait_tensor"


class Call(NamedTuple):
    """`name` is as "aten::mm", for every overload. Arguments at their defaults may be missing."""

    name: str
    operator: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def by_name(self) -> dict[str, Any]:
        return {**dict(zip(_compat.argument_names(self.operator), self.args)), **self.kwargs}  # noqa: B905


# It calls its second argument, which runs the operator, and returns that result.
Wrapper = Callable[[Call, Callable[[], Any]], Any]

# By operator, from the kernel outwards.
_wrappers: dict[str, list[Wrapper]] = {}
_libraries: dict[str, torch.library.Library] = {}
_thread = threading.local()
# A data loader's worker is a fork of the training process, and does none of its training.
os.register_at_fork(after_in_child=_wrappers.clear)


class Wrapping:
    """Until `remove`, the wrapper sees these operators' calls on dense CPU and CUDA tensors.

    It does not see the calls that an operator or a wrapper makes. Operators that this PyTorch lacks
    are left out. A fault passes `beneath=True`, so that every check sees its damage.
    """

    def __init__(self, names: Iterable[str], wrapper: Wrapper, *, beneath: bool = False) -> None:
        self._names, self._wrapper = list(names), wrapper
        for name in self._names:
            others = _wrappers.get(name, [])
            _wrappers[name] = [wrapper, *others] if beneath else [*others, wrapper]
            if name not in _libraries:
                _libraries[name] = _register(name)

    def remove(self) -> None:
        for name in self._names:
            _wrappers[name] = [each for each in _wrappers.get(name, []) if each != self._wrapper]
            if not _wrappers[name] and name in _libraries:
                _compat.unregister(_libraries.pop(name))
        self._names = []


def _register(name: str) -> torch.library.Library:
    namespace, _, short = name.partition("::")
    library = torch.library.Library(namespace, "IMPL")  # type: ignore[no-untyped-call]
    packet = getattr(getattr(torch.ops, namespace), short, None)
    for overload in packet.overloads() if packet is not None else ():
        operator = getattr(packet, overload)
        # Otherwise torch.compile would trace the wrappers wherever its graph breaks.
        kernel = torch.compiler.disable(_kernel_for(name, operator))  # type: ignore[no-untyped-call]
        library.impl(operator, kernel, "BackendSelect", with_keyset=True)  # type: ignore[no-untyped-call]
    return library


def _kernel_for(name: str, operator: Any) -> Callable[..., Any]:
    def kernel(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        keys = _compat.keys_of_the_backend(keys)
        run: Callable[[], Any] = functools.partial(operator.redispatch, keys, *args, **kwargs)
        if getattr(_thread, "is_inside", False) or not _compat.is_dense_cpu_or_cuda(keys):
            return run()
        call = Call(name, operator, args, kwargs)
        for wrapper in _wrappers.get(name, ()):
            run = functools.partial(wrapper, call, run)
        _thread.is_inside = True
        try:
            return run()
        finally:
            _thread.is_inside = False

    return kernel
