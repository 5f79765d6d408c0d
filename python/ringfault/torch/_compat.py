"""Every private name of PyTorch that ringfault uses. A new release of PyTorch may move them."""

import contextlib
import functools
import re
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.utils import _to_kwargs
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_map_only as tree_map_only

# The method in which DDP runs its module, after it has broadcast the buffers.
DDP_FORWARD = "_run_ddp_forward"
# The methods that DDP calls before and after that one. The first broadcasts the buffers.
DDP_BEFORE_FORWARD, DDP_AFTER_FORWARD = "_pre_forward", "_post_forward"
# The methods that the hooks of FSDP2's state call, also for a module without parameters.
FSDP_BEFORE_FORWARD, FSDP_AFTER_FORWARD = "_root_pre_forward", "_register_pre_backward_hook"
FSDP_BEFORE_BACKWARD = "_register_root_post_backward_final_callback"
# The methods of FSDP2's parameter groups that communicate.
FSDP_COLLECTIVES = ("unshard", "wait_for_unshard", "post_backward")
# The methods of FSDP2's state that wait for the last reductions. Old releases have only the first.
FSDP_ENDS_OF_BACKWARD = (
    "_root_post_backward_final_callback",
    "finalize_backward",
    "wait_for_gradient_reduction",
)
# The methods of a process group that can hold up the stream that calls them.
GROUP_COLLECTIVES = (
    "allreduce",
    "allreduce_coalesced",
    "reduce",
    "broadcast",
    "allgather",
    "_allgather_base",
    "all_gather_single",
    "gather",
    "gather_single",
    "scatter",
    "reduce_scatter",
    "_reduce_scatter_base",
    "reduce_scatter_single",
    "alltoall",
    "alltoall_base",
    "all_to_all_single",
    "barrier",
)
# What torch.compile and activation checkpoints add to the name of a module.
WRAPPERS = re.compile(r"(^|(?<=\.))(_orig_mod|_checkpoint_wrapped_module)(\.|$)")
COMPILER_PACKAGE = "torch._dynamo"
CONVOLUTION = nn.modules.conv._ConvNd
# The functions that call a module, each with its variable for that module.
MODULE_CALLS = {"_call_impl": "self", "__call__": "self", "checkpoint": "function"}
# The classes with which torch.utils.checkpoint sees what a block's first and second pass save.
CHECKPOINT_HOOKS = ("_checkpoint_hook", "_recomputation_hook")

_KEY = torch._C.DispatchKey
_BACKEND_KEYS = torch._C._dispatch_keyset_full_after(_KEY.BackendSelect)


def version_of(tensor: torch.Tensor) -> int:
    """PyTorch's count of the writes to the tensor."""
    return tensor._version


def queue_after_backward(action: Callable[[], None]) -> None:
    torch.autograd.Variable._execution_engine.queue_callback(action)


def gradient_hooks(tensor: torch.Tensor) -> Any:
    return tensor._backward_hooks


def accumulation_hooks(tensor: torch.Tensor) -> Any:
    return tensor._post_accumulate_grad_hooks


def current_graph_task() -> int:
    """It tells one backward pass from another, such as one that a reentrant checkpoint starts."""
    return torch._C._current_graph_task_id()


def set_deterministic_kernels(enabled: bool, warn_only: bool) -> None:
    """torch.use_deterministic_algorithms would also change Inductor's settings."""
    torch._C._set_deterministic_algorithms(enabled, warn_only=warn_only)


def keys_of_the_backend(keys: Any) -> Any:
    """The dispatch keys that remain after BackendSelect."""
    return keys & _BACKEND_KEYS


def is_dense_cpu_or_cuda(keys: Any) -> bool:
    return keys.highestPriorityTypeId() in (_KEY.CPU, _KEY.CUDA)


@functools.cache
def argument_names(operator: Any) -> list[str]:
    return [argument.name for argument in operator._schema.arguments]


def unregister(library: torch.library.Library) -> None:
    library._destroy()  # type: ignore[no-untyped-call]


def current_node() -> Any:
    """The node of autograd's graph that this thread is running, or None outside a backward pass."""
    return torch._C._current_autograd_node()


def fsdp_states(model: nn.Module) -> list[Any]:
    states = [m._get_fsdp_state() for m in model.modules() if hasattr(m, "_get_fsdp_state")]  # type: ignore[operator]
    return list(dict.fromkeys(states))


def fsdp_groups(model: nn.Module) -> list[Any]:
    """FSDP2 gathers the parameters of a group together."""
    return [
        group
        for state in fsdp_states(model)
        for group in getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]
        if group is not None
    ]


def fsdp_parameters(model: nn.Module) -> list[Any]:
    """FSDP2's record of each parameter that it manages, for `sharded` and `unsharded`."""
    return [parameter for group in fsdp_groups(model) for parameter in group.fsdp_params]


def sharded(fsdp_parameter: Any) -> nn.Parameter:
    """The parameter that the optimizer updates."""
    return fsdp_parameter.sharded_param  # type: ignore[no-any-return]


def unsharded(fsdp_parameter: Any) -> nn.Parameter | None:
    """The parameter that a pass uses. It is made in the first forward pass, and then stays."""
    return getattr(fsdp_parameter, "_unsharded_param", None)


def data_parallel_size(fsdp_parameter: Any) -> int:
    return fsdp_parameter.mesh_info.mesh.size()  # type: ignore[no-any-return]


def calls_step_hooks(optimizer: torch.optim.Optimizer) -> bool:
    """False for the wrappers of accelerate and Lightning, which only hand a step on."""
    return "_optimizer_step_pre_hooks" in vars(optimizer) and hasattr(
        type(optimizer).step, "hooked"
    )


def raw_stream(index: int) -> int:
    """torch.cuda.current_stream() of that GPU, without the cost of making a Stream."""
    return torch._C._cuda_getCurrentRawStream(index)


def shard_of(tensor: torch.Tensor) -> torch.Tensor:
    """A DTensor's own part, and any other tensor as it is. `to_local` takes far longer."""
    return getattr(tensor, "_local_tensor", tensor)


def inner_tensor(wrapper: Any) -> torch.Tensor:
    """What a subclass without memory of its own holds, as an fp8 weight holds its bf16 values."""
    names, _ = wrapper.__tensor_flatten__()
    return getattr(wrapper, names[0])  # type: ignore[no-any-return]


def is_initialized(module: nn.Module) -> bool:
    return "_modules" in vars(module)


def active_ddp() -> DistributedDataParallel | None:
    """The wrapper whose forward pass is under way."""
    return DistributedDataParallel._active_ddp_module


def own_parameters(module: nn.Module) -> dict[str, nn.Parameter | None]:
    return module._parameters


def own_buffers(module: nn.Module) -> dict[str, torch.Tensor | None]:
    return module._buffers


def without_compile(model: nn.Module) -> nn.Module:
    return getattr(model, "_orig_mod", model)


def name_without_compile(name: str) -> str:
    return name.replace("_orig_mod.", "")


def is_compiled(module: nn.Module) -> bool:
    return hasattr(module, "_orig_mod") or bool(getattr(module, "_compiled_call_impl", None))


def compiled_graphs() -> int:
    """How many graphs torch.compile has made in this process. Each new one may have new kernels."""
    dynamo = sys.modules.get("torch._dynamo.utils")
    return 0 if dynamo is None else int(dynamo.counters["stats"]["unique_graphs"])


def inductor_has_cuda_graphs(device: torch.device) -> bool:
    """It has a manager for them from its first pass on, and replays them only from its second."""
    trees = sys.modules.get("torch._inductor.cudagraph_trees")
    return bool(trees and trees.get_manager(device.index, create_if_none_exists=False))


def forward_without_reducer(
    ddp: DistributedDataParallel, device: torch.device, args: Any, kwargs: Any
) -> Any:
    if ddp.device_ids:
        (args,), (kwargs,) = _to_kwargs(args, kwargs, device, False)
    return getattr(ddp, DDP_FORWARD)(*args, **kwargs)


def communication_hooks(ddp: DistributedDataParallel) -> list[Any]:
    return [hook for hook, _ in ddp._comm_hooks]


def uses_join(ddp: DistributedDataParallel) -> bool:
    return bool(ddp._join_config.enable)


def uses_python_reducer(ddp: DistributedDataParallel | None) -> bool:
    return getattr(ddp, "_use_python_reducer", False)


def overlaps_with_ddp(optimizer: torch.optim.Optimizer) -> bool:
    return getattr(optimizer, "_overlap_with_ddp", False)


def rebuilds_distributed_tensors(module: nn.Module) -> bool:
    """DDP keeps the shards of tensor parallelism as plain tensors, which a hook converts."""
    names = (getattr(hook, "__name__", "") for hook in module._forward_pre_hooks.values())
    return "_reconstruct_dtensor" in names


def default_group() -> dist.ProcessGroup:
    return dist.distributed_c10d._get_default_group()


def default_store() -> Any:
    return dist.distributed_c10d._get_default_store()


def collectives_so_far() -> int:
    """This rank's, in all groups whose back end counts them."""
    count = 0
    for group in list(dist.distributed_c10d._world.pg_map):
        with contextlib.suppress(AttributeError, RuntimeError):
            count += group._get_sequence_number_for_group()  # type: ignore[attr-defined]
    return count


def unsharded_shape(fsdp_parameter: Any) -> torch.Size:
    """The shape that a pass uses on this rank. Tensor parallelism may still have divided it."""
    return fsdp_parameter._orig_size  # type: ignore[no-any-return]


def next_node_number() -> int:
    """Each thread numbers the nodes of autograd's graph in the order in which it makes them."""
    return torch.autograd._get_sequence_nr()  # type: ignore[attr-defined]


def number_of_node(node: Any) -> int:
    return node._sequence_nr()  # type: ignore[no-any-return]


def saved_by_node(node: Any) -> list[Any]:
    """What a node keeps for the backward pass, as it is stored. Nothing is computed again."""
    found = []
    for name in _saved_attributes(node.__class__):
        saved = getattr(node, name)
        found += [each.data for each in (saved if isinstance(saved, tuple) else [saved])]
    return found


@functools.cache
def _saved_attributes(node_type: Any) -> list[str]:
    return [name for name in dir(node_type) if name.startswith("_raw_saved_")]


def is_inside_compiler() -> bool:
    """Whether this thread is compiling. Inductor then runs real operators, to time them."""
    return torch._guards.CompileContext.try_get() is not None


def forget_compiled_code() -> None:
    """Makes torch.compile trace every function again when it is next called."""
    if compiled_graphs():
        torch._dynamo.reset_code_caches()


def compiler_ignores_new_hooks(ignores: bool) -> bool:
    """Sets whether a graph may serve a module that has other hooks, and returns the old setting."""
    import torch._dynamo.config as config

    before, config.skip_nnmodule_hook_guards = config.skip_nnmodule_hook_guards, ignores
    return before


def with_local(tensor: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    """A DTensor like this one, whose local tensor has been changed. It is for beneath autograd."""
    return type(tensor)(change(tensor._local_tensor), tensor._spec, requires_grad=False)  # type: ignore[no-any-return]


def reinsert_forward_hooks(module: nn.Module) -> None:
    """In PyTorch 2.11, torch.compile goes by the order of insertion and misses `prepend=True`."""
    hooks = module._forward_hooks
    for key in list(hooks):
        hooks[key] = hooks.pop(key)
