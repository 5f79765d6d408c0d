"""The user's model and optimizers as the checks see them, and which checks they allow."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from ringfault._native import InputError
from ringfault.torch import _compat, kernels
from ringfault.torch.checks.rules import RECOMPUTED, Rule


def _is_a(thing: object, name: str) -> bool:
    # By name, since importing these classes takes seconds.
    return any(kind.__name__ == name for kind in type(thing).__mro__)


class Training:
    def __init__(self, model: nn.Module, optimizers: Sequence[Optimizer]) -> None:
        model = _compat.without_compile(model)
        self.ddp = model if isinstance(model, DistributedDataParallel) else None
        self.module: nn.Module = self.ddp.module if self.ddp is not None else model
        self.optimizers = list(optimizers)
        self.sharded = any(_is_a(part, "FSDPModule") for part in self.module.modules())
        zero = any(_is_a(each, "ZeroRedundancyOptimizer") for each in self.optimizers)
        self.sharded_state = self.sharded or zero
        # What the first step has shown to rule replays out.
        self.found_obstacle: str | None = None

        ignored = self.ddp.parameters_to_ignore if self.ddp is not None else ()
        self.weights = {
            _compat.name_without_compile(name): weight
            for name, weight in self.module.named_parameters()
            if name not in ignored
        }
        self.trained = {name: w for name, w in self.weights.items() if w.requires_grad}
        devices = {kernels.local(weight).device for weight in self.weights.values()}
        if not self.trained:
            raise InputError("the model has no parameter that is trained")
        if len(devices) > 1:
            raise InputError("a model that lies on several devices of one rank is not supported")
        self.device = devices.pop()
        self.roundoff = max(2**-24, *(torch.finfo(w.dtype).eps / 2 for w in self.trained.values()))
        self.smallest_normal = max(torch.finfo(w.dtype).tiny for w in self.trained.values())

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

    def refuse_if_unsupported(self) -> None:
        ranks = dist.get_world_size() if dist.is_initialized() else 1
        ddp = self.ddp
        unsupported = {
            "FullyShardedDataParallel (FSDP1)": _is_a(self.module, "FullyShardedDataParallel"),
            "tensor parallelism or expert parallelism": self._has_tensor_parallelism(),
            "a model that is neither DistributedDataParallel nor FSDP2, on several ranks, as with "
            "pipeline parallelism,": ranks > 1 and ddp is None and not self.sharded,
            "DDP over only some of the job's ranks, as with pipeline parallelism,": (
                ddp is not None and dist.get_world_size(ddp.process_group) != ranks
            ),
            "FSDP2 over only some of the job's ranks, as with pipeline parallelism,": any(
                weight.device_mesh.size() != ranks for weight in self._distributed_weights()
            ),
            "DDP's mixed_precision": ddp is not None and ddp.mixed_precision is not None,
            "DDP's Python reducer": _compat.uses_python_reducer(ddp),
            "LBFGS": any(_is_a(each, "LBFGS") for each in self.optimizers),
            "ZeroRedundancyOptimizer with overlap_with_ddp": any(
                _compat.overlaps_with_ddp(each) for each in self.optimizers
            ),
        }
        for name, present in unsupported.items():
            if present:
                raise InputError(f"{name} is not supported")

    def refuse_join(self) -> None:
        """A rank that has run out of data would never join the step's all-gather."""
        if self.ddp is not None and _compat.uses_join(self.ddp):
            raise InputError("Join is not supported")

    def why_no_replay(self) -> str | None:
        if self.sharded:
            return "FSDP2, where no rank can compute a micro-batch alone"
        if any(isinstance(part, nn.SyncBatchNorm) for part in self.module.modules()):
            return "SyncBatchNorm, where no rank can compute a micro-batch alone"
        if any(_is_a(part, "ScriptModule") for part in self.module.modules()):
            return "TorchScript modules, whose state an auditor cannot take on"
        return self.found_obstacle

    def why_not(self, rule: Rule) -> str | None:
        """What the rule does not work with, if this job has it."""
        if rule.needs & RECOMPUTED:
            return self.why_no_replay()
        if self.sharded and (rule.needs_the_mean or "weights_fingerprint" in rule.needs):
            return "FSDP2, where ranks hold different shards"
        if rule.needs_the_mean:
            return self._inexact_hook()
        if "moment_bounds" in rule.needs and not any(self.adam_groups()):
            names = ", ".join(type(each).__name__ for each in self.optimizers)
            return f"{names}, since it needs Adam or AdamW"
        if "moment_bounds" in rule.needs and self.roundoff > 2**-24:
            return "parameters that are narrower than fp32"
        return None

    def adam_groups(self) -> list[tuple[Optimizer, dict[str, Any]]]:
        kinds = (torch.optim.Adam, torch.optim.AdamW)
        return [(owner, group) for owner, group in self.groups() if isinstance(owner, kinds)]

    def _distributed_weights(self) -> list[Any]:
        return [weight for weight in self.weights.values() if hasattr(weight, "device_mesh")]

    def _has_tensor_parallelism(self) -> bool:
        """FSDP2 alone shards over a mesh's last dimension, and may replicate over one before it."""
        if not self.sharded:
            converts = _compat.rebuilds_distributed_tensors(self.module)
            return converts or bool(self._distributed_weights())
        layouts = [weight.placements for weight in self._distributed_weights()]
        return any(len(each) > 1 + each[0].is_replicate() for each in layouts)

    def _inexact_hook(self) -> str | None:
        for hook in _compat.communication_hooks(self.ddp) if self.ddp is not None else ():
            name = getattr(hook, "__name__", type(hook).__name__)
            if not getattr(hook, "ringfault_exact", name == "allreduce_hook"):
                return f"the communication hook {name}, whose result need not be the ranks' mean"
        return None
