"""Holds each gradient to the bits that autograd gave it, until it goes into the reduction.

The first fingerprint is taken before any other hook. The second comes with the summary of the
gradient's bucket, and so costs no pass of its own. Large models' gradients take turns, as the
products do.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import torch

from ringfault.torch import _compat, kernels
from ringfault.torch.checks.gradient_sums import GradientSums
from ringfault.torch.checks.own_pass.budget import Budget
from ringfault.torch.checks.readout import Reading, Readout
from ringfault.torch.checks.tensor_stats import TensorStats

# The types whose summary has the fingerprint of their own bytes.
_SEALED_TYPES = (torch.float32, torch.bfloat16)


class _Seal(NamedTuple):
    fingerprint: Reading
    tensor: int
    version: int

    def is_written_by_script(self, tensor: torch.Tensor) -> bool:
        """Whether a hook has replaced the tensor, or changed it in a way that PyTorch counts."""
        return (id(tensor), _compat.version_of(tensor)) != (self.tensor, self.version)


class GradientSeals:
    def __init__(
        self,
        names: list[str],
        readout: Readout,
        budget: Budget,
        stats: TensorStats,
        sums: GradientSums,
    ) -> None:
        self._budget, self._sums = budget, sums
        self._names, self._readout, self._stats = names, readout, stats
        self.is_due = False
        self._left_out: set[int] = set()
        # By index, of the pass that is under way.
        self._produced: dict[int, _Seal] = {}
        self._accumulated: dict[int, _Seal] = {}
        self._by_script: set[int] = set()
        # Keeps the tensor whose id a seal has, so that no other tensor gets that id.
        self._held: torch.Tensor | None = None
        # Each gives the indices of gradients that have changed, with whether the script did that.
        self._comparisons: list[Callable[[], list[tuple[int, bool]]]] = []

    def leave_out(self, names: Collection[str]) -> None:
        self._left_out |= {index for index, name in enumerate(self._names) if name in names}

    def forget(self) -> None:
        self._produced, self._accumulated, self._by_script, self._comparisons = {}, {}, set(), []

    def as_produced(self, index: int, gradient: torch.Tensor) -> None:
        if self.is_due and self._budget.gradients.take(1) and (seal := self._seal(index, gradient)):
            self._produced[index] = seal

    def as_accumulated(self, index: int, gradient: torch.Tensor) -> None:
        if index in self._produced and self._produced[index].is_written_by_script(gradient):
            self.note_write_by_script(index)
        self._held = None

    def note_write_by_script(self, index: int) -> None:
        self._by_script.add(index)

    def drop(self, index: int) -> None:
        self._produced.pop(index, None)

    def before_accumulation_hooks(self, index: int, weight: torch.Tensor) -> None:
        is_sampled = index in self._produced
        if is_sampled and weight.grad is not None and (seal := self._seal(index, weight.grad)):
            self._accumulated[index] = seal

    def after_accumulation_hooks(self, index: int, weight: torch.Tensor) -> None:
        seal, self._held = self._accumulated.pop(index, None), None
        if seal is not None and weight.grad is not None:
            now, entry = (
                self._fingerprint(weight.grad),
                (index, seal.is_written_by_script(weight.grad)),
            )
            self._comparisons.append(
                lambda: [entry] if now.data() != seal.fingerprint.data() else []
            )

    def close_pass(self, summaries: Reading) -> None:
        produced, by_script = self._produced, self._by_script
        self._produced, self._by_script = {}, set()

        def compare() -> list[tuple[int, bool]]:
            now = self._stats.fingerprints(summaries)
            return [
                (i, i in by_script)
                for i, seal in produced.items()
                if seal.fingerprint.words() != [now[i]]
            ]

        if produced:
            self._comparisons.append(compare)

    def take(self) -> Callable[[], dict[str, bool]]:
        """The result reads which gradients have changed, and for each whether the script did it."""
        wrong_sums, left_out = self._sums.take(), set(self._left_out)
        comparisons, self._comparisons = self._comparisons, []
        comparisons.insert(0, lambda: [(i, False) for i in wrong_sums() if i not in left_out])
        return lambda: {
            self._names[i]: by_script for each in comparisons for i, by_script in each()
        }

    def _seal(self, index: int, gradient: torch.Tensor) -> _Seal | None:
        is_plain = gradient.dtype in _SEALED_TYPES and gradient.layout is torch.strided
        if index in self._left_out or not is_plain or not kernels.local(gradient).numel():
            return None
        self._held = gradient
        return _Seal(self._fingerprint(gradient), id(gradient), _compat.version_of(gradient))

    def _fingerprint(self, gradient: torch.Tensor) -> Reading:
        with self._budget.timed(gradient.device):
            return self._readout.add(kernels.queue_fingerprints([gradient]))
