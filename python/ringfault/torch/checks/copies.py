"""Which ranks hold copies of this rank's weights, and whether those copies agree.

DDP and HSDP say who their replicas are. Nothing says which tensors stay alike under tensor
parallelism, or where a script averages its gradients itself. So those count as copies on the ranks
on which an update has changed them to the same bits.
"""

import bisect
import dataclasses
import hashlib
import math
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from ringfault._native import guard as native
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.readout import Reading, Readout
from ringfault.torch.checks.training import Training


@dataclasses.dataclass
class _Tensors:
    """Weights that the same ranks hold. `key` is equal on those ranks."""

    weights: dict[str, torch.Tensor]
    key: bytes
    # None while they are not known.
    holders: list[int] | None = None
    # The fingerprint before the first update, while the holders are not known.
    at_first: Reading | None = None


class Mismatch(NamedTuple):
    """One set of copies that differ. The fingerprints are by rank."""

    fingerprints: dict[int, int]
    tensors: list[str]


class Copies:
    def __init__(self, training: Training, readout: Readout) -> None:
        self._training, self._readout = training, readout
        self._rank = dist.get_rank() if dist.is_initialized() else 0
        certain: dict[tuple[int, ...], dict[str, torch.Tensor]] = {}
        possible: dict[object, dict[str, torch.Tensor]] = {}
        replicas = self._replicas_by_mesh()
        for name, weight in training.weights.items():
            holders = replicas(weight)
            certain.setdefault(holders, {})[name] = weight
            if (shard := self._shard_if_uncertain(weight, len(holders))) is not None:
                possible.setdefault(shard, {})[name] = weight
        # The lowest rank that holds a copy of all of this rank's weights.
        self.first_holder = next(iter(certain))[0] if len(certain) == 1 else self._rank
        self.replicas = max(map(len, certain))
        self._sets = [
            _Tensors(weights, _key(weights, None), list(holders))
            for holders, weights in certain.items()
            if len(holders) > 1
        ]
        self._certain = len(self._sets)
        for shard, weights in possible.items():
            at_first = readout.fingerprints(list(weights.values()))
            self._sets.append(_Tensors(weights, _key(weights, shard), None, at_first))

    @property
    def may_have_any(self) -> bool:
        return bool(self._sets)

    def measure(self) -> Callable[[], list[int]]:
        """Queues the fingerprint of each set of weights, which the result reads."""
        readings = [self._readout.fingerprints(list(each.weights.values())) for each in self._sets]
        return lambda: [native.join_fingerprints(reading.data()) for reading in readings]

    def balance(self, fingerprints: list[int]) -> int:
        """This rank's term of a sum over all ranks, modulo 2^64, that is 0 if all copies agree.

        Each holder adds a hash of its fingerprint with its own rank, and takes away that with the
        next holder's rank. So any number of sets of copies is compared in eight bytes.
        """
        total = 0
        for each, fingerprint in zip(self._sets, fingerprints, strict=True):
            if holders := each.holders:
                following = holders[bisect.bisect_right(holders, self._rank) % len(holders)]
                total += _hash(fingerprint, self._rank) - _hash(fingerprint, following)
        return total % 2**64

    def can_learn_from(self, fingerprints: list[int]) -> bool:
        return bool(self._changed(fingerprints))

    def learn(self, fingerprints: list[int], peers: Peers) -> int:
        """Collective. Returns the most tensors for which a rank has found copies."""
        changed = self._changed(fingerprints)
        by_rank = peers.gather_some({(each.key, now) for each, now in changed} or None)
        for each, now in changed:
            each.holders = [rank for rank, keys in by_rank.items() if (each.key, now) in keys]
            each.at_first = None
            if len(each.holders) <= self.replicas:
                each.holders = []
        # The sets keep their places, since a step that is under way may have measured them.
        found = sum(len(each.weights) for each, _ in changed if each.holders)
        for each, _ in changed:
            each.weights = each.weights if each.holders else {}
        return peers.all_reduce(found, max)

    def mismatch(self, fingerprints: list[int], peers: Peers) -> Mismatch | None:
        """Collective. Of the sets whose copies differ, the one with the most copies."""
        pairs = list(zip(self._sets, fingerprints, strict=True))
        pairs[self._certain :] = sorted(pairs[self._certain :], key=lambda pair: pair[0].key)
        found = []
        for each, fingerprint in pairs:
            by_rank = peers.gather_some(fingerprint, each.holders) if each.holders else {}
            if len(set(by_rank.values())) > 1:
                mine = self._readout.fingerprints(list(each.weights.values())).words()
                # A tensor's copies agree if their lowest and highest fingerprints do.
                ranges = peers.all_reduce([(word, word) for word in mine], _widest, each.holders)
                names = [
                    n for n, (low, high) in zip(each.weights, ranges, strict=True) if low != high
                ]
                found += [Mismatch(by_rank, names)] if self._rank == min(by_rank) else []
        everywhere = [each for some in peers.gather_some(found or None).values() for each in some]
        return max(everywhere, key=lambda each: len(each.fingerprints), default=None)

    def _changed(self, fingerprints: list[int]) -> list[tuple[_Tensors, int]]:
        return [
            (each, now)
            for each, now in zip(self._sets, fingerprints, strict=True)
            if each.at_first is not None
            and (
                native.join_fingerprints(each.at_first.data()) != now
                or not any(weight.requires_grad for weight in each.weights.values())
            )
        ]

    def _replicas_by_mesh(self) -> Callable[[Any], tuple[int, ...]]:
        ddp, known = self._training.ddp, {}
        of_ddp = (
            (self._rank,)
            if ddp is None
            else tuple(sorted(dist.get_process_group_ranks(ddp.process_group)))
        )

        def replicas(weight: Any) -> tuple[int, ...]:
            if not self._training.is_hybrid_sharded(weight):
                return of_ddp
            mesh = weight.device_mesh
            if mesh not in known:
                known[mesh] = tuple(sorted(dist.get_process_group_ranks(mesh.get_group(0))))
            return known[mesh]

        return replicas

    def _shard_if_uncertain(self, weight: Any, replicas: int) -> object:
        """What tells this rank's shard from others, if more ranks than the replicas may hold it."""
        if not hasattr(weight, "device_mesh"):
            # A script's own tensor parallelism splits matrices, and replicates gains and biases.
            return (weight.dim() > 1,) if replicas < self._training.ranks else None
        mesh = weight.device_mesh
        axes = zip(weight.placements, mesh.get_coordinate() or (), mesh.shape, strict=False)
        shard = [None if kind.is_replicate() else (place, size) for kind, place, size in axes]
        shards = math.prod(size for _, size in filter(None, shard))
        return (weight.dim() > 1, *shard) if shards * replicas < self._training.ranks else None


def _key(weights: dict[str, torch.Tensor], shard: object) -> bytes:
    return hashlib.blake2b(repr((list(weights), shard)).encode(), digest_size=8).digest()


def _hash(fingerprint: int, rank: int) -> int:
    return int.from_bytes(
        hashlib.blake2b(struct.pack("QQ", fingerprint, rank), digest_size=8).digest()
    )


def _widest(one: list[tuple[int, int]], other: list[tuple[int, int]]) -> list[tuple[int, int]]:
    return [(min(a[0], b[0]), max(a[1], b[1])) for a, b in zip(one, other, strict=True)]
