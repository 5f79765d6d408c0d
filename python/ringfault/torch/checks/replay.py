"""Keeps a step's micro-batches, and has other ranks compute them again."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from ringfault._native import InputError
from ringfault._native import guard as native
from ringfault.torch import _compat, taps
from ringfault.torch.checks.micro_batch import (
    Frozen,
    MicroBatch,
    RandomState,
    autocast_state,
    loss_in,
    overriding,
)
from ringfault.torch.checks.module_state import ModuleState
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.readout import Reading
from ringfault.torch.checks.repeatable import repeatable_attention
from ringfault.torch.checks.tensor_stats import StatsTable, TensorStats, Totals
from ringfault.torch.checks.training import Training
from ringfault.torch.checks.transfer import exchange

Function = Callable[..., Any]
# The micro-batches of one backward pass, with their places in the step.
Pass = list[tuple[int, MicroBatch]]


class ObstacleError(InputError):
    """The job has something that rules replays out."""

    def __init__(self, obstacle: str) -> None:
        super().__init__(f"a replay does not work with {obstacle}")
        self.obstacle = obstacle


def _outside_graphs(function: Function) -> object:
    return torch.compiler.disable(function, recursive=False)  # type: ignore[no-untyped-call]


class Replayer:
    def __init__(
        self, training: Training, stats: TensorStats, peers: Peers, scorer: native.Scorer
    ) -> None:
        self._training, self.stats, self._peers, self._scorer = training, stats, peers, scorer
        self._device = training.device
        self._state = ModuleState(training.module, self._device)
        parts = (training.ddp or training.module).modules()
        self._local: list[object] = [*parts, *training.weights.values()]
        self._places = {id(thing): place for place, thing in enumerate(self._local)}
        # A function cannot be sent, so an auditor uses its own.
        self._functions: list[Function] = []
        # They are kept until the next step begins, since this step may be the job's last.
        self.passes: list[Pass] = []
        # Whether the user's function has called a collective in a replay.
        self.communicates = False

    def forget(self) -> None:
        self._functions, self.passes = [], []

    def keep(self, function: Function, args: Any, kwargs: Any) -> tuple[int, MicroBatch]:
        kept = MicroBatch(
            Frozen((args, kwargs), self._places, self._device),
            RandomState(self._device),
            autocast_state(self._device),
            self._device.index,
            self._state.attributes(),
            None if self._training.ddp else self._state.buffers(),
        )
        self._functions.append(function)
        return len(self._functions) - 1, kept

    @contextlib.contextmanager
    def noting_buffers(self, kept: MicroBatch) -> Iterator[None]:
        """DDP broadcasts rank 0's buffers inside its forward pass, so they are copied then."""
        ddp = self._training.ddp
        if ddp is None or next(ddp.buffers(), None) is None:
            kept.buffers = kept.buffers or self._state.buffers()
            yield
            return
        run = getattr(ddp, _compat.DDP_FORWARD)

        def copy_and_run(*args: Any, **kwargs: Any) -> Any:
            kept.buffers = kept.buffers or self._state.buffers()
            return run(*args, **kwargs)

        with overriding(ddp, _compat.DDP_FORWARD, _outside_graphs(copy_and_run)):
            yield

    def auditor(self, owner: int, distance: int) -> int:
        return self._scorer.recomputer_of(owner, distance)

    def ring_of(self, rank: int) -> list[int]:
        """The ranks that can compute its work, by their distance from it. It comes first itself."""
        nodes = len(self._scorer.nodes_of(range(self._peers.size)))
        return [self.auditor(rank, distance) for distance in range(nodes)]

    def start(self, distance: int, owners: Sequence[int], sketched: bool) -> list[Reading]:
        """Collective. Computes the work of the rank `distance` nodes back, if that is an owner.

        Under FSDP2 a pass gathers weights from all ranks, so all compute, whoever the owners are.
        """
        peers = self._peers
        source, target = (self.auditor(peers.rank, way * distance) for way in (-1, 1))
        sent = self.passes if peers.rank in owners or self._training.sharded else None
        passes = exchange(peers, sent, target, source, self._device)
        if passes is None:
            return []
        before = _compat.collectives_so_far()
        with taps.recomputing(source), self._aside():
            readings = [self._compute(each, sketched) for each in passes]
        self.communicates |= _compat.collectives_so_far() != before and not self._training.sharded
        return readings if source in owners else []

    def compute(self, distance: int) -> Totals:
        """Collective. This rank's result for the work of the rank `distance` nodes back."""
        return self.stats.totals(self.start(distance, range(self._peers.size), sketched=True))

    def audit(self) -> Totals:
        """Collective. The next node's result for this rank's work."""
        owner, auditor = (self.auditor(self._peers.rank, way) for way in (-1, 1))
        result = self._peers.swap(self.compute(1), owner, auditor)
        assert result is not None
        return result

    def ask(self, distance: int, owners: Sequence[int]) -> dict[int, Totals]:
        """Collective. By owner, the result of the rank `distance` nodes further on."""
        readings = self.start(distance, owners, sketched=True)
        is_asked = self.auditor(self._peers.rank, -distance) in owners
        by_auditor = self._peers.gather_some(self.stats.totals(readings) if is_asked else None)
        return {owner: by_auditor[self.auditor(owner, distance)] for owner in owners}

    def ask_rank(self, auditor: int, owner: int) -> Totals:
        """Collective. The auditor's result for one owner's work."""
        return self.ask(self.ring_of(owner).index(auditor), [owner])[owner]

    @contextlib.contextmanager
    def _aside(self) -> Iterator[None]:
        """Inside it, a pass changes nothing that training will see, and DDP does not notice it."""
        with contextlib.ExitStack() as stack:
            stack.callback(RandomState(self._device).apply, self._device)
            stack.enter_context(self._state.preserved())
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            stack.enter_context(repeatable_attention(self._device))
            if (ddp := self._training.ddp) is not None:
                alone = _outside_graphs(self._forward_alone)
                stack.enter_context(overriding(ddp, "forward", alone))
            yield

    def _forward_alone(self, *args: Any, **kwargs: Any) -> Any:
        ddp = self._training.ddp
        assert ddp is not None
        return _compat.forward_without_reducer(ddp, self._device, args, kwargs)

    def _compute(self, batches: Pass, sketched: bool) -> Reading:
        losses, seeds = [], []
        for place, kept in batches:
            args, kwargs = kept.arguments.thaw(self._local, self._device)
            self._state.take_on(kept.attributes, kept.buffers or self._state.buffers(), kept.gpu)
            kept.random_state.apply(self._device)
            enabled, dtype, cached = kept.autocast
            function = self._functions[min(place, len(self._functions) - 1)]
            with torch.autocast(self._device.type, dtype, enabled, cached):
                losses.append(loss_in(function(*args, **kwargs)))
            assert kept.seed is not None
            seeds.append(kept.seed)
        table = StatsTable(self.stats, sketched)
        # No gradient is accumulated, so FSDP2 finds nothing to reduce.
        used = enumerate(self._training.pass_weights())
        weights = {index: w for index, w in used if w is not None and w.requires_grad}
        with contextlib.ExitStack() as hooks:
            for index, weight in weights.items():
                hook = functools.partial(_measure_and_free, table, index)
                hooks.enter_context(weight.register_hook(hook))
            try:
                torch.autograd.grad(losses, list(weights.values()), seeds, allow_unused=True)
            except RuntimeError as error:
                if "use_reentrant" not in str(error):
                    raise
                raise ObstacleError("checkpoint(use_reentrant=True); pass False") from error
        return table.finish()


def _measure_and_free(
    table: StatsTable, index: int, gradient: torch.Tensor | None
) -> torch.Tensor | None:
    """Autograd keeps what this returns, a broadcast zero, so a replay holds no set of gradients."""
    if gradient is None:
        return None
    table.measure([(index, gradient)])
    return gradient.new_zeros(()).expand_as(gradient) if gradient.layout == torch.strided else None
