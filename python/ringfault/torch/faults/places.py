"""Where in a model a fault can strike, and under which names."""

from collections.abc import Iterator, Mapping

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ringfault._native import faults as native
from ringfault.torch import _compat
from ringfault.torch.kernels import local

_TABLES = (nn.Embedding, nn.EmbeddingBag)


class Places:
    """Names are those of the model without DDP's, torch.compile's or checkpointing's wrapper."""

    def __init__(self, model: nn.Module, optimizer: torch.optim.Optimizer | None) -> None:
        self.compiled = any(map(_compat.is_compiled, model.modules()))
        self.ddp = next(
            (m for m in model.modules() if isinstance(m, DistributedDataParallel)), None
        )
        bare = model if self.ddp is None else self.ddp.module
        self.parameters = {
            _plain(name): parameter
            for name, parameter in bare.named_parameters(remove_duplicate=False)
        }
        self.modules = {_plain(name) or "model": module for name, module in bare.named_modules()}
        # ZeroRedundancyOptimizer keeps this rank's share of the state in an inner one.
        self.optimizer = getattr(optimizer, "optim", optimizer)
        groups = optimizer.param_groups if optimizer else []
        self._optimized = {id(parameter) for group in groups for parameter in group["params"]}
        self.device = next((p.device for p in self.parameters.values()), torch.device("cpu"))

    def by_site(self) -> dict[str, list[native.Place]]:
        # A tied parameter answers to each of its names, but is drawn under its first.
        first = {id(p): name for name, p in reversed(self.parameters.items())}
        floats = {name: p for name, p in self.parameters.items() if p.is_floating_point()}
        trained = {name: p for name, p in floats.items() if p.requires_grad}

        def of(parameters: Mapping[str, torch.Tensor]) -> list[native.Place]:
            return [
                native.Place(name, local(p).numel(), first[id(p)] == name)
                for name, p in parameters.items()
            ]

        products = set(self._products())
        # The first module with parameters takes the data, and the data has no gradient.
        opening = next(
            (name for name, m in self.modules.items() if _compat.own_parameters(m)), None
        )
        return {
            "activation": [native.Place(name, 0, name in products) for name in self.modules],
            "backward": [
                native.Place(name, 0, name in products and name != opening) for name in self.modules
            ],
            "gradient": of(trained),
            "reduced": of(trained),
            "weight": of(floats),
            "optimizer": of({name: p for name, p in trained.items() if id(p) in self._optimized}),
        }

    def states_of(self, name: str) -> dict[str, torch.Tensor]:
        """The optimizer's tensors that have an element for each of the parameter's."""
        parameter = self.parameters[name]
        state = self.optimizer.state.get(parameter, {}) if self.optimizer else {}
        return {
            key.lower(): value
            for key, value in state.items()
            if key != "step" and torch.is_tensor(value) and value.shape == parameter.shape
        }

    def _products(self) -> Iterator[str]:
        # MultiheadAttention uses its projection's weight, and never calls that module.
        uncalled = [
            m.out_proj for m in self.modules.values() if isinstance(m, nn.MultiheadAttention)
        ]
        for name, module in self.modules.items():
            has_matrix = any(p.dim() > 1 for p in module.parameters(recurse=False))
            if has_matrix and not isinstance(module, _TABLES) and module not in uncalled:
                yield name


def _plain(name: str) -> str:
    return _compat.WRAPPERS.sub("", name).rstrip(".")
