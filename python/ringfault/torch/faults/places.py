"""Where in a model a fault can strike, and under which names."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from ringfault._native import faults as native
from ringfault.torch import _compat
from ringfault.torch.kernels import local

Optimizers = Optimizer | Sequence[Optimizer] | None

_TABLES = (nn.Embedding, nn.EmbeddingBag)
_LISTS = (nn.ModuleList, nn.ModuleDict)
# It is searched for in a class's full name, as in "transformers.activations.SiLUActivation".
_NONLINEAR = re.compile(r"\.activations?\.|(Norm|[GR]?[Ee]LU|SiLU|Swish|Activation)[^.]*$")


class Place(NamedTuple):
    """`size` is 0 for a module. A fault that names no tensor draws among the `usual` places."""

    name: str
    size: int
    usual: bool


class Places:
    """Names are those of the model without DDP's, torch.compile's or checkpointing's wrapper.

    `stages` are the modules that a script calls: the model, or the members of a ModuleList.
    `modules` has each module inside its wrappers, and `outermost` has the wrappers. Under FSDP2,
    `parameters` has the shards.
    """

    def __init__(self, model: nn.Module, optimizer: Optimizers) -> None:
        self.compiled = any(map(_compat.is_compiled, model.modules()))
        self.ddp = ddp_in(model)
        stages = dict(model.named_children()) if isinstance(model, _LISTS) else {"": model}
        self.stages = list(stages.values())
        managed = _compat.fsdp_parameters(model)
        self._fsdp = {id(_compat.sharded(each)): each for each in managed}
        # During a pass, FSDP2 puts the unsharded parameters into the modules.
        shards = {id(_compat.unsharded(each)): _compat.sharded(each) for each in managed}
        self.parameters: dict[str, nn.Parameter] = {}
        self.modules: dict[str, nn.Module] = {}
        outermost: dict[str, nn.Module] = {}
        for prefix, stage in stages.items():
            bare = stage if (ddp := ddp_in(stage)) is None else ddp.module
            for name, parameter in bare.named_parameters(prefix, remove_duplicate=False):
                self.parameters[_plain(name)] = shards.get(id(parameter), parameter)
            for name, module in bare.named_modules(prefix=prefix):
                self.modules[_plain(name) or "model"] = module
                outermost.setdefault(_plain(name), module)
        self.outermost = {name or "model": module for name, module in outermost.items()}
        given = optimizer if isinstance(optimizer, Sequence) else [optimizer]
        self.optimizers: list[Optimizer] = [each for each in given if each is not None]
        # ZeroRedundancyOptimizer keeps this rank's share of the state in an inner one.
        self.inner_optimizers = [getattr(each, "optim", each) for each in self.optimizers]
        self.device = next((p.device for p in self.parameters.values()), torch.device("cpu"))

    def by_site(self) -> dict[str, list[Place]]:
        # A tied parameter answers to each of its names, but is drawn under its first.
        first = {id(p): name for name, p in reversed(self.parameters.items())}
        floats = [name for name, p in self.parameters.items() if p.is_floating_point()]
        trained = [name for name in floats if self.parameters[name].requires_grad]
        groups = [group for optimizer in self.optimizers for group in optimizer.param_groups]
        optimized = {id(parameter) for group in groups for parameter in group["params"]}

        def of(names: Iterable[str], is_stored: bool = True) -> list[Place]:
            places = []
            for name in names:
                parameter = self.parameters[name]
                shape = local(parameter).shape if is_stored else self._shape_in_pass(parameter)
                places.append(Place(name, shape.numel(), first[id(parameter)] == name))
            return places

        def among(names: Iterable[str], usual: Collection[str]) -> list[Place]:
            return [Place(name, 0, name in usual) for name in names]

        products = set(self._products())
        # The first module with parameters takes the data, and the data has no gradient.
        opening = next(
            (name for name, m in self.modules.items() if _compat.own_parameters(m)), None
        )
        return {
            "unit": among(self.modules, self.modules),
            "activation": among(self.modules, products),
            "nonlinear": among((n for n in self.modules if n not in products), self.nonlinear()),
            "saved": among(self.modules, self.blocks()),
            "backward": among(self.modules, products - {opening}),
            "gradient": of(trained, is_stored=False),
            "reduced": of(trained),
            "weight": of(floats),
            "optimizer": of(name for name in trained if id(self.parameters[name]) in optimized),
        }

    def in_pass(self, name: str) -> torch.Tensor | None:
        """The parameter as a pass uses it. Under FSDP2 there is none before the first pass."""
        parameter = self.parameters[name]
        managed = self._fsdp.get(id(parameter))
        return parameter if managed is None else _compat.unsharded(managed)

    def matrix_shapes(self, module: str) -> list[torch.Size]:
        """The shapes that the module's own weight matrices have in this rank's passes."""
        return [self._shape_in_pass(weight) for weight in matrices_of(self.modules[module])]

    def states_of(self, name: str) -> dict[str, torch.Tensor]:
        """The optimizers' tensors that have an element for each of the parameter's."""
        parameter = self.parameters[name]
        return {
            key.lower(): value
            for optimizer in self.inner_optimizers
            for key, value in optimizer.state.get(parameter, {}).items()
            if key != "step" and torch.is_tensor(value) and value.shape == parameter.shape
        }

    def nonlinear(self) -> list[str]:
        """The norms and the activation functions, which are known by the names of their classes."""
        return [
            name
            for name, module in self.modules.items()
            if next(module.children(), None) is None
            and not matrices_of(module)
            and any(_NONLINEAR.search(f"{c.__module__}.{c.__name__}") for c in type(module).mro())
        ]

    def blocks(self) -> list[str]:
        """The outermost members of a list or a Sequential that have modules and parameters inside.

        In a model that has none, each module with a weight matrix counts as a block.
        """
        blocks: list[str] = []
        for name, module in self.modules.items():
            parent = self.modules.get(name.rpartition(".")[0] or "model")
            is_member = parent is not module and isinstance(parent, (*_LISTS, nn.Sequential))
            has_parts = any(True for child in module.children() for _ in child.parameters())
            is_inside = bool(blocks) and name.startswith(f"{blocks[-1]}.")
            if is_member and has_parts and not is_inside and not isinstance(module, _LISTS):
                blocks.append(name)
        return blocks or list(self._products())

    def _shape_in_pass(self, parameter: torch.Tensor) -> torch.Size:
        managed = self._fsdp.get(id(parameter))
        return local(parameter).shape if managed is None else _compat.unsharded_shape(managed)

    def _products(self) -> Iterator[str]:
        # MultiheadAttention uses its projection's weight, and never calls that module.
        uncalled = [
            m.out_proj for m in self.modules.values() if isinstance(m, nn.MultiheadAttention)
        ]
        for name, module in self.modules.items():
            has_matrix = any(p.dim() > 1 for p in module.parameters(recurse=False))
            if has_matrix and not isinstance(module, _TABLES) and module not in uncalled:
                yield name


def for_native(by_site: dict[str, list[Place]]) -> dict[str, list[native.Place]]:
    return {site: [native.Place(*place) for place in places] for site, places in by_site.items()}


def ddp_in(model: nn.Module) -> DistributedDataParallel | None:
    return next((m for m in model.modules() if isinstance(m, DistributedDataParallel)), None)


def matrices_of(module: nn.Module) -> list[nn.Parameter]:
    """The module's own weights that can be factors of a matrix product."""
    if isinstance(module, (*_TABLES, _compat.CONVOLUTION)):
        return []
    return [p for p in module.parameters(recurse=False) if p.dim() > 1]


def _plain(name: str) -> str:
    return _compat.WRAPPERS.sub("", name).rstrip(".")
