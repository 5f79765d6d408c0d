"""Finds a script's optimizers, models and GradScaler among the objects of its process."""

import gc
from collections.abc import Sequence
from typing import NamedTuple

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


def find(known: Sequence[Optimizer] = ()) -> Found | None:
    """None while there is no optimizer. It takes about a second, so it is not for every step."""
    gc.collect()
    kinds = nn.Module, Optimizer, torch.amp.GradScaler
    # By type, since isinstance() would make lazy modules import themselves.
    objects = [thing for thing in gc.get_objects() if issubclass(type(thing), kinds)]
    candidates = [*known, *(each for each in objects if isinstance(each, Optimizer))]
    optimizers = list(
        {id(each): each for each in candidates if _compat.calls_step_hooks(each)}.values()
    )
    # ZeroRedundancyOptimizer steps an inner one.
    inner = {id(vars(each).get("optim")) for each in optimizers}
    optimizers = [each for each in optimizers if id(each) not in inner]
    updated = {
        id(w): w for each in optimizers for group in each.param_groups for w in group["params"]
    }
    if not any(weight.requires_grad for weight in updated.values()):
        return None
    modules = [
        each for each in objects if isinstance(each, nn.Module) and _compat.is_initialized(each)
    ]
    models = _outermost(modules, updated) or [nn.ParameterList(updated.values())]
    scalers = (
        each for each in objects if isinstance(each, torch.amp.GradScaler) and each.is_enabled()
    )
    return Found(models, optimizers, next(scalers, None))


def updates_done(optimizers: Sequence[Optimizer]) -> int | None:
    """As the optimizers' state counts them. None if they have a state that does not."""
    states = [state for each in optimizers for state in getattr(each, "optim", each).state.values()]
    counts = [state["step"] for state in states if "step" in state]
    if not counts:
        return None if states else 0
    return max(int(kernels.local(each) if torch.is_tensor(each) else each) for each in counts)


def _outermost(modules: list[nn.Module], updated: dict[int, torch.Tensor]) -> list[nn.Module]:
    children = {id(child) for module in modules for child in module.children()}
    held = [(root, _held_by(root) & updated.keys()) for root in modules if id(root) not in children]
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
    sharded = map(_compat.sharded, _compat.fsdp_parameters(root))
    return {id(weight) for weight in (*root.parameters(), *sharded)}


def _ddp_in(root: nn.Module) -> nn.Module | None:
    return next(
        (each for each in root.modules() if isinstance(each, DistributedDataParallel)), None
    )


def _order(root: nn.Module) -> list[tuple[str, tuple[int, ...]]]:
    return [(name, tuple(weight.shape)) for name, weight in root.named_parameters()]
