"""Finds a script's optimizers, models and GradScaler among the objects of its process."""

import gc
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from ringfault.torch import _compat, kernels


class Found(NamedTuple):
    """`models` are the outermost modules that hold the optimizers' parameters."""

    models: list[nn.Module]
    optimizers: list[Optimizer]
    scaler: torch.amp.GradScaler | None

    def is_distributed(self) -> bool:
        """Whether all ranks must train these models together."""
        weights = parameters_of(self.optimizers)
        return any(map(_ddp_in, self.models)) or any(hasattr(w, "device_mesh") for w in weights)


def find(in_use: Iterable[object], stepping: Sequence[Optimizer] = ()) -> Found | None:
    """The training that these parameters belong to, or None if they have no optimizer.

    A process may still hold the models and optimizers of an earlier training. Those that have taken
    as many steps as this one's belong to it, as a pipeline's other stages on this rank do. This
    looks at every object of the process, which takes about a second.
    """
    gc.collect()
    kinds = nn.Module, Optimizer, torch.amp.GradScaler
    # By type, since isinstance() would make lazy modules import themselves.
    objects = [thing for thing in gc.get_objects() if issubclass(type(thing), kinds)]
    candidates = _outermost_optimizers(
        [*stepping, *(o for o in objects if isinstance(o, Optimizer))]
    )
    roots = _roots([each for each in objects if isinstance(each, nn.Module)])
    used = set(map(id, in_use))
    used = used.union(*(held for _, held in roots if held & used))
    current = list(stepping) or [each for each in candidates if _ids_of([each]) & used]
    if not current:
        return None
    # A new optimizer for the same weights has taken fewer steps than the one that it replaces.
    count = min(updates_done([each]) or 0 for each in current)
    optimizers = [
        each for each in candidates if each in stepping or (updates_done([each]) or 0) == count
    ]
    optimizers += [
        each
        for each in candidates
        if _ids_of([each]) & used and not _ids_of([each]) & _ids_of(optimizers)
    ]
    models = _models(roots, _ids_of(optimizers)) or [nn.ParameterList(parameters_of(optimizers))]
    scalers = (o for o in objects if isinstance(o, torch.amp.GradScaler) and o.is_enabled())
    return Found(models, optimizers, next(scalers, None))


def parameters_of(optimizers: Iterable[Optimizer]) -> list[torch.Tensor]:
    return [
        weight for each in optimizers for group in each.param_groups for weight in group["params"]
    ]


def parameters_behind(roots: Iterable[Any]) -> list[torch.Tensor]:
    """The leaves that a backward pass from these tensors or GradientEdges reaches."""
    nodes = (root.grad_fn if torch.is_tensor(root) else root.node for root in roots)
    waiting: list[Any] = [node for node in nodes if node is not None]
    seen = set(waiting)
    while waiting:
        earlier = {node for node, _ in waiting.pop().next_functions if node is not None} - seen
        seen |= earlier
        waiting += earlier
    return [node.variable for node in seen if hasattr(node, "variable")]


def updates_done(optimizers: Sequence[Optimizer]) -> int | None:
    """As the optimizers' state counts them. None if they have a state that does not."""
    states = [state for each in optimizers for state in getattr(each, "optim", each).state.values()]
    counts = [state["step"] for state in states if isinstance(state, dict) and "step" in state]
    if not counts:
        return None if states else 0
    return max(int(kernels.local(each) if torch.is_tensor(each) else each) for each in counts)


def _ids_of(optimizers: Iterable[Optimizer]) -> set[int]:
    return set(map(id, parameters_of(optimizers)))


def _outermost_optimizers(optimizers: list[Optimizer]) -> list[Optimizer]:
    """ZeroRedundancyOptimizer steps an inner one."""
    inner = {id(vars(each).get("optim")) for each in optimizers}
    wanted = (
        each for each in optimizers if _compat.calls_step_hooks(each) and id(each) not in inner
    )
    return list(dict.fromkeys(wanted))


def _roots(modules: list[nn.Module]) -> list[tuple[nn.Module, set[int]]]:
    """The modules that no other holds, each with the ids of its parameters."""
    modules = list(filter(_compat.is_initialized, modules))
    children = {id(child) for module in modules for child in module.children()}
    return [(root, _held_by(root)) for root in modules if id(root) not in children]


def _models(roots: list[tuple[nn.Module, set[int]]], updated: Collection[int]) -> list[nn.Module]:
    held = [(root, weights.intersection(updated)) for root, weights in roots]
    chosen: list[nn.Module] = []
    covered: set[int] = set()
    # Several roots may wrap one model, as when a script has both compiled it and given it to DDP.
    for root, weights in sorted(
        held, key=lambda each: (-len(each[1]), not _ddp_in(each[0]), _order(each[0]))
    ):
        if weights - covered:
            covered |= weights
            ddp = _ddp_in(root)
            chosen.append(ddp if ddp is not None and weights <= _held_by(ddp) else root)
    # The order must be the same on all ranks, which that of the garbage collector is not.
    return sorted(chosen, key=_order)


def _held_by(root: nn.Module) -> set[int]:
    lent = _compat.fsdp_parameters(root)
    return set(
        map(
            id,
            (
                *root.parameters(),
                *map(_compat.sharded, lent),
                *filter(torch.is_tensor, map(_compat.unsharded, lent)),
            ),
        )
    )


def _ddp_in(root: nn.Module) -> nn.Module | None:
    return next(
        (each for each in root.modules() if isinstance(each, DistributedDataParallel)), None
    )


def _order(root: nn.Module) -> list[str]:
    return [
        f"{name} {tuple(weight.size())}"
        for name, weight in root.named_parameters()
        if not nn.parameter.is_lazy(weight)
    ]
