"""The user's models and optimizers as the checks see them, and which checks they allow."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from ringfault._native import InputError
from ringfault.torch import _compat, kernels
from ringfault.torch.checks.rules import ACROSS_RANKS, OWN_PASS, RECOMPUTED, Rule

_LOOKUP_TABLES = (nn.Embedding, nn.EmbeddingBag, _compat.CONVOLUTION)


def is_a(thing: object, name: str) -> bool:
    # By name, since importing these classes takes seconds.
    return any(kind.__name__ == name for kind in type(thing).__mro__)


class Training:
    """A rank has several models where it holds several stages of a pipeline."""

    def __init__(self, models: Sequence[nn.Module], optimizers: Sequence[Optimizer]) -> None:
        self.models, self.optimizers = list(models), list(optimizers)
        wrapped = [_compat.without_compile(model) for model in models]
        bare = [
            each.module if isinstance(each, DistributedDataParallel) else each for each in wrapped
        ]
        is_one_ddp = len(wrapped) == 1 and isinstance(wrapped[0], DistributedDataParallel)
        self.ddp = (
            wrapped[0] if is_one_ddp and isinstance(wrapped[0], DistributedDataParallel) else None
        )
        self.module: nn.Module = bare[0] if len(bare) == 1 else nn.ModuleList(bare)
        self.ranks = dist.get_world_size() if dist.is_initialized() else 1
        # By the id of the parameter that the optimizer updates.
        self._fsdp = {
            id(_compat.sharded(each)): each for each in _compat.fsdp_parameters(self.module)
        }
        self.sharded = bool(self._fsdp)
        self.weights = self._find_weights()
        self.trained = {name: w for name, w in self.weights.items() if w.requires_grad}
        if not self.trained:
            raise InputError("the model has no parameter that is trained")
        distributed = any(hasattr(weight, "device_mesh") for weight in self.weights.values())
        zero = any(is_a(each, "ZeroRedundancyOptimizer") for each in self.optimizers)
        self.data_parallel, self.tensor_parallel = self._degrees()
        # Whether every rank computes the whole model, on data of its own.
        self.is_data_parallel = (
            self.data_parallel == self.ranks and not self._has_tensor_parallelism()
        )
        self.is_pipeline = self.data_parallel * self.tensor_parallel < self.ranks
        self.sharded_state = distributed or zero or not self.is_data_parallel
        # What the first step has shown to rule replays out.
        self.found_obstacle: str | None = None
        used = [*self.weights.values(), *(each for each in self.pass_weights() if each is not None)]
        self._devices = {kernels.local(weight).device for weight in used}
        self.device = max(self._devices, key=str)
        self.roundoff = max(2**-24, *(torch.finfo(w.dtype).eps / 2 for w in self.trained.values()))
        self.smallest_normal = max(torch.finfo(w.dtype).tiny for w in self.trained.values())

    def pass_weights(self) -> list[Any]:
        """What a pass uses for each trained weight. FSDP2 makes that in the first forward pass."""
        lent = [self._fsdp.get(id(weight)) for weight in self.trained.values()]
        pairs = zip(self.trained.values(), lent, strict=True)
        return [weight if each is None else _compat.unsharded(each) for weight, each in pairs]

    def pass_shape(self, weight: torch.Tensor) -> torch.Size:
        """Of this rank's part of a weight while a pass uses it."""
        lent = self._fsdp.get(id(weight))
        return kernels.local(weight).shape if lent is None else _compat.unsharded_shape(lent)

    def is_hybrid_sharded(self, weight: Any) -> bool:
        """Whether FSDP2 keeps copies of the weight's shard along its mesh's first dimension."""
        return id(weight) in self._fsdp and weight.placements[0].is_replicate()

    def matrices(self) -> dict[str, torch.Size]:
        """The weights whose gradient should have come from products, with their shapes in a pass."""
        tables = [m.weight for m in self.module.modules() if isinstance(m, _LOOKUP_TABLES)]
        lent = {id(_compat.unsharded(each)): key for key, each in self._fsdp.items()}
        others = {lent.get(id(table), id(table)) for table in tables}
        shapes = {
            n: self.pass_shape(w)
            for n, w in self.trained.items()
            if id(w) not in others and w.grad is not None
        }
        return {
            name: shape for name, shape in shapes.items() if len(shape) > 1 and min(shape[-2:]) > 1
        }

    def names_by_id(self) -> dict[int, str]:
        """Of the modules, and of the weights as a pass uses them."""
        names = {
            id(part): _plain(name) or "the model" for name, part in self.module.named_modules()
        }
        pairs = zip(self.trained, self.pass_weights(), strict=True)
        return names | {id(weight): name for name, weight in pairs}

    def groups(self) -> Iterator[tuple[Optimizer, dict[str, Any]]]:
        """The parameter groups whose state this rank holds."""
        for outer in self.optimizers:
            optimizer = getattr(outer, "optim", outer)
            for group in optimizer.param_groups:
                yield optimizer, group

    def optimizer_state(self) -> list[torch.Tensor]:
        return [
            value
            for optimizer, group in self.groups()
            for weight in group["params"]
            for value in optimizer.state.get(weight, {}).values()
            if isinstance(value, torch.Tensor) and kernels.local(value).device == self.device
        ]

    def adam_groups(self) -> list[tuple[Optimizer, dict[str, Any]]]:
        kinds = (torch.optim.Adam, torch.optim.AdamW)
        return [(owner, group) for owner, group in self.groups() if isinstance(owner, kinds)]

    def hides_its_gradients(self) -> str | None:
        """What leaves a job only the checks of its own pass, if it has that."""
        ddp = self.ddp
        found = {
            "FullyShardedDataParallel (FSDP1)": is_a(self.module, "FullyShardedDataParallel"),
            "a model that lies on several devices of one rank": len(self._devices) > 1,
            "DDP's mixed_precision": ddp is not None and ddp.mixed_precision is not None,
            "DDP's Python reducer": _compat.uses_python_reducer(ddp),
            "LBFGS": any(is_a(each, "LBFGS") for each in self.optimizers),
            "ZeroRedundancyOptimizer with overlap_with_ddp": any(
                _compat.overlaps_with_ddp(each) for each in self.optimizers
            ),
        }
        return next((name for name, present in found.items() if present), None)

    def refuse_if_unsupported(self) -> None:
        """For a Guard, to which every rank must give its loss."""
        obstacle = self.hides_its_gradients()
        if self.is_pipeline and self.ddp is None and not self.sharded:
            obstacle = obstacle or (
                "a model that is neither DistributedDataParallel nor FSDP2, on several ranks, as "
                "with pipeline parallelism,"
            )
        elif self.is_pipeline:
            kind = "FSDP2" if self.sharded else "DDP"
            obstacle = (
                obstacle
                or f"{kind} over only some of the job's ranks, as with pipeline parallelism,"
            )
        if obstacle:
            raise InputError(f"{obstacle} is not supported by Guard. Use rf.attach() instead")

    def refuse_join(self) -> None:
        """A rank that has run out of data would never send its part of a step's result."""
        if self.ddp is not None and _compat.uses_join(self.ddp):
            raise InputError("Join is not supported")

    def why_no_replay(self) -> str | None:
        if not self.is_data_parallel:
            return self._model_parallelism()
        if any(isinstance(part, nn.SyncBatchNorm) for part in self.module.modules()):
            return "SyncBatchNorm, where no rank can compute a micro-batch alone"
        if any(is_a(part, "ScriptModule") for part in self.module.modules()):
            return "TorchScript modules, whose state an auditor cannot take on"
        return self.found_obstacle

    def why_not(self, rule: Rule) -> str | None:
        """What the rule does not work with, if this job has it."""
        if rule.needs & OWN_PASS:
            return None
        if hidden := self.hides_its_gradients():
            return hidden
        if rule.needs & RECOMPUTED:
            return self.why_no_replay()
        if (
            rule.needs_the_mean or (self.is_pipeline and rule.needs & ACROSS_RANKS)
        ) and not self.is_data_parallel:
            return self._model_parallelism()
        if rule.needs_the_mean:
            return (
                "FSDP2, where ranks hold different shards" if self.sharded else self._inexact_hook()
            )
        if "moment_bounds" in rule.needs and not any(self.adam_groups()):
            names = ", ".join(type(each).__name__ for each in self.optimizers)
            return f"{names}, since it needs Adam or AdamW"
        if "moment_bounds" in rule.needs and self.roundoff > 2**-24:
            return "parameters that are narrower than fp32"
        return None

    def describe(self) -> str:
        """The job's layout."""
        hybrid = any(map(self.is_hybrid_sharded, self.weights.values()))
        kind = "HSDP" if hybrid else "FSDP2" if self.sharded else "DDP"
        parts = (
            [f"{kind} over {self.data_parallel}"] if self.sharded or self.ddp is not None else []
        )
        if self.tensor_parallel > 1:
            parts.append(f"tensor parallelism over {self.tensor_parallel}")
        if self.is_pipeline:
            rest = self.ranks // (self.data_parallel * self.tensor_parallel)
            parts.append(f"{rest} pipeline stages or other groups")
        return ", ".join(parts) or "one model"

    def _find_weights(self) -> dict[str, nn.Parameter]:
        # Between the forward and the backward pass, a module may hold FSDP2's unsharded parameter.
        sharded = {
            id(_compat.unsharded(each)): _compat.sharded(each) for each in self._fsdp.values()
        }
        ignored = self.ddp.parameters_to_ignore if self.ddp is not None else ()
        named = [(name, sharded.get(id(w), w)) for name, w in self.module.named_parameters()]
        once = {
            id(weight): (name, weight) for name, weight in reversed(named) if name not in ignored
        }
        return {_plain(name): weight for name, weight in reversed(once.values())}

    def _degrees(self) -> tuple[int, int]:
        """The ranks that compute this part of the model on other data, and on the same data."""
        data = max((_compat.data_parallel_size(each) for each in self._fsdp.values()), default=1)
        meshes = [w.device_mesh.size() for w in self.weights.values() if hasattr(w, "device_mesh")]
        tensor = math.ceil(max(meshes, default=1) / data)
        if self.ddp is not None:
            data = dist.get_world_size(self.ddp.process_group)
            tensor = self.ranks // data if _compat.rebuilds_distributed_tensors(self.module) else 1
        return data, tensor

    def _has_tensor_parallelism(self) -> bool:
        """Also where experts are divided among the ranks that are data parallel for the rest."""
        for weight in self.weights.values():
            lent = self._fsdp.get(id(weight))
            spread = weight.device_mesh.size() if hasattr(weight, "device_mesh") else 1
            if spread > (1 if lent is None else _compat.data_parallel_size(lent)):
                return True
        return False

    def _model_parallelism(self) -> str:
        kind = "pipeline" if self.is_pipeline else "tensor or expert"
        return f"{kind} parallelism, where ranks compute different parts of the model"

    def _inexact_hook(self) -> str | None:
        for hook in _compat.communication_hooks(self.ddp) if self.ddp is not None else ():
            name = getattr(hook, "__name__", type(hook).__name__)
            if not getattr(hook, "ringfault_exact", name == "allreduce_hook"):
                return f"the communication hook {name}, whose result need not be the ranks' mean"
        return None


def _plain(name: str) -> str:
    return _compat.WRAPPERS.sub("", name).rstrip(".")
