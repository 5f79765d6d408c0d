"""What `fingerprint`, `moments` and `update` measure once the optimizer has stepped."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.optim import Optimizer

from ringfault._native import guard as native
from ringfault.torch import kernels
from ringfault.torch.checks.readout import Reading, Readout
from ringfault.torch.checks.tensor_stats import TensorStats
from ringfault.torch.checks.training import Training


class StateReadings(NamedTuple):
    """One rank's results, for the checks that were due."""

    # Of Copies.measure().
    weights: list[int] | None = None
    moments: float | None = None
    distances: list[float] | None = None


class Moments:
    def __init__(self, training: Training, readout: Readout, clip_norm: float) -> None:
        self._training, self._readout = training, readout
        # The moments of a parameter that sits out a step do not decay.
        sit_out = training.ddp is not None and training.ddp.find_unused_parameters
        self._clip_norm = 0.0 if sit_out else clip_norm
        self._lowest_beta1 = 1.0

    def measure(self) -> Callable[[], float]:
        scores = [self._measure_group(*each) for each in self._training.adam_groups()]
        return lambda: max((score() for score in scores), default=0.0)

    def _measure_group(self, optimizer: Optimizer, group: dict[str, Any]) -> Callable[[], float]:
        states = [optimizer.state[w] for w in group["params"] if optimizer.state.get(w)]
        if not states:
            return lambda: 0.0
        means, squares = ([kernels.local(s[k]) for s in states] for k in ("exp_avg", "exp_avg_sq"))
        stats = TensorStats(means, self._readout, random_signs=False)
        first, second = stats.of(means, sketched=False), stats.of(squares, sketched=True)
        beta1, beta2 = (self._readout.number(beta) for beta in group["betas"])
        updates = self._readout.number(torch.stack([s["step"] for s in states]).max())
        # Weight decay that is not decoupled is added to the gradient after clipping.
        decoupled = isinstance(optimizer, torch.optim.AdamW) or group.get("decoupled_weight_decay")
        clip_norm = self._clip_norm if decoupled or not group["weight_decay"] else 0.0

        def score() -> float:
            # A schedule may change beta1, and its lowest value gives the widest bounds.
            self._lowest_beta1 = min(self._lowest_beta1, beta1.number())
            limits = self._lowest_beta1, beta2.number(), clip_norm, int(updates.number())
            sketch = stats.totals([second]).sketch
            return native.score_moments(*limits, stats.totals([first]).norm, sketch)

        return score


class Movement:
    """How far each tensor moves in a step. It keeps a copy of the weights for that."""

    def __init__(self, training: Training, readout: Readout) -> None:
        self._training, self._readout = training, readout
        stepped = self._groups()
        self.weights = {name: w for name, w in training.trained.items() if id(w) in stepped}
        self._before: list[torch.Tensor] = []

    def begin(self) -> None:
        self._before = [kernels.local(weight).clone() for weight in self.weights.values()]

    def measure(self) -> Callable[[], list[float] | None]:
        """While the gradients and the step's learning rates are still there."""
        weights, groups = list(self.weights.values()), self._groups()
        pairs = zip(self._before, weights, strict=True)
        changes = self._readout.summaries([old.sub_(kernels.local(new)) for old, new in pairs])
        self._before = []
        nothing = torch.empty(0, device=self._training.device)
        pushes = self._readout.summaries([nothing if w.grad is None else w.grad for w in weights])
        sizes = self._readout.summaries(weights)
        distinct = {id(group): group for group in groups.values()}
        by_group = {key: self._readout.number(group["lr"]) for key, group in distinct.items()}
        rates = [by_group[id(groups[id(weight)])] for weight in weights]
        return lambda: self._distances(changes, pushes, sizes, [rate.number() for rate in rates])

    def _distances(
        self, changes: Reading, pushes: Reading, sizes: Reading, rates: list[float]
    ) -> list[float] | None:
        if not any(rates):
            return None
        distances = []
        rows = zip(changes.summaries(), pushes.summaries(), sizes.summaries(), rates, strict=True)
        for change, push, size, rate in rows:
            moved = change.sum_of_squares, change.nonfinite
            scale = push.largest_magnitude, size.largest_magnitude, self._training.roundoff
            distances.append(native.distance_moved(*moved, rate, *scale) if rate else 0.0)
        return distances

    def _groups(self) -> dict[int, dict[str, Any]]:
        # Looked up anew, since load_state_dict replaces the groups.
        return {
            id(weight): group
            for optimizer in self._training.optimizers
            for group in optimizer.param_groups
            for weight in group["params"]
        }
