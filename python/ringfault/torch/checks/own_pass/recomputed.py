"""Compares the two forward passes of each block under activation checkpointing.

Under tensor parallelism an error spreads to the other ranks within its block. So what a rank sends
is compared too, and the rank whose passes differ first is the one that has erred.
"""

import collections
from collections.abc import Mapping
from typing import Any

import torch

from ringfault.torch import kernels
from ringfault.torch.checks.own_pass import labels
from ringfault.torch.checks.readout import Reading

_RESULT = "result"


class Pass:
    """The fingerprints of one forward pass of one block, in its order."""

    def __init__(self, block: dict[str, Any]) -> None:
        self.block = block
        self.fingerprints: dict[tuple[str, int], Reading] = {}
        self._counts: collections.Counter[str] = collections.Counter()

    def add(self, kind: str, fingerprint: Reading) -> None:
        # By kind, since selective checkpointing does not repeat the collectives that it has saved.
        self.fingerprints[kind, self._counts[kind]] = fingerprint
        self._counts[kind] += 1


class Recomputed:
    def __init__(self) -> None:
        # The passes that are under way, since checkpoints can be nested.
        self.open: list[Pass] = []
        self.pairs: list[tuple[dict[tuple[str, int], Reading], Pass]] = []

    def begin_pass(self, block: dict[str, Any]) -> Pass:
        if "module" not in block:
            block["module"] = labels.current_module()
        self.open.append(Pass(block))
        return self.open[-1]

    def end_pass(self, done: Pass, fingerprints: list[Reading]) -> None:
        self.open = [each for each in self.open if each is not done]
        for fingerprint in fingerprints:
            done.add(_RESULT, fingerprint)
        first = done.block.setdefault("first", done.fingerprints)
        if first is not done.fingerprints and first.keys() & done.fingerprints.keys():
            self.pairs.append((first, done))

    def read(self, names: Mapping[int, str]) -> labels.Worst | None:
        """The score is the number of blocks whose passes differ. None if none was recomputed."""
        differing = []
        for index, (first, second) in enumerate(self.pairs):
            for place, (key, fingerprint) in enumerate(first.items()):
                if (
                    key in second.fingerprints
                    and second.fingerprints[key].data() != fingerprint.data()
                ):
                    differing.append((index, place))
                    break
        if not differing:
            return labels.Worst(0) if self.pairs else None
        module = self.pairs[differing[0][0]][1].block["module"]
        label = labels.Label(module, labels.Role.RECOMPUTED, "a checkpointed block")
        return labels.Worst(len(differing), label.name(names), label.role, differing[0])


def plain(tensor: torch.Tensor) -> torch.Tensor | None:
    """This rank's own memory of a tensor, if it has any."""
    tensor = kernels.local(tensor)
    is_dense = (
        type(tensor) is torch.Tensor and tensor.layout is torch.strided and not tensor.is_meta
    )
    return (
        tensor if is_dense and not tensor.is_nested and tensor.untyped_storage().nbytes() else None
    )
