"""Keeps a step's micro-batches, and has other ranks compute them again."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.distributed.utils import _to_kwargs

from ringfault._native import InputError
from ringfault._native import guard as native
from ringfault.torch import taps
from ringfault.torch.checks.micro_batch import (
    Frozen,
    MicroBatch,
    RandomState,
    autocast_state,
    loss_in,
    overriding,
    pack,
    unpack,
)
from ringfault.torch.checks.peers import Peers, collectives_so_far
from ringfault.torch.checks.readout import Reading, Survey, Totals
from ringfault.torch.checks.training import Training

Function = Callable[..., Any]


def _outside_graphs(function: Function) -> object:
    return torch.compiler.disable(function, recursive=False)  # type: ignore[no-untyped-call]


class Replayer:
    def __init__(
        self, training: Training, survey: Survey, peers: Peers, judge: native.Judge
    ) -> None:
        self._training, self._survey, self._peers, self._judge = training, survey, peers, judge
        self._device = training.device
        parts = list((training.ddp or training.module).modules())
        self._buffers = [(part._buffers, name) for part in parts for name in part._buffers]
        self._attributes = [vars(part) for part in training.module.modules()]
        self._local: list[object] = [*parts, *training.weights.values()]
        self._places = {id(thing): place for place, thing in enumerate(self._local)}
        # A function cannot be sent, so an auditor uses its own.
        self._functions: list[Function] = []
        # The micro-batches of each backward pass, with their places in the step.
        self.passes: list[list[tuple[int, MicroBatch]]] = []
        # Whether the user's function has called a collective in a replay.
        self.communicates = False

    def forget(self) -> None:
        self._functions, self.passes = [], []

    def keep(self, function: Function, args: Any, kwargs: Any) -> tuple[int, MicroBatch]:
        arguments = Frozen((args, kwargs), self._places, self._device)
        self._functions.append(function)
        buffers = [] if self._training.ddp else self._copy_buffers()
        kept = MicroBatch(
            arguments, RandomState(self._device), autocast_state(self._device), buffers
        )
        return len(self._functions) - 1, kept

    def noting_buffers(self, kept: MicroBatch) -> contextlib.AbstractContextManager[None]:
        """DDP broadcasts rank 0's buffers inside its forward pass, so they are copied then."""
        ddp = self._training.ddp
        if ddp is None or not self._buffers:
            return contextlib.nullcontext()
        run = ddp._run_ddp_forward

        def copy_and_run(*args: Any, **kwargs: Any) -> Any:
            kept.buffers = kept.buffers or self._copy_buffers()
            return run(*args, **kwargs)  # type: ignore[no-untyped-call]

        return overriding(ddp, "_run_ddp_forward", _outside_graphs(copy_and_run))

    def start(self, distance: int, owners: Sequence[int], sketched: bool) -> list[Reading]:
        """Collective. Computes the work of the rank `distance` nodes back, if that is an owner."""
        peers = self._peers
        source, target = (self._judge.along_ring(peers.rank, way * distance) for way in (-1, 1))
        sent = pack(self.passes, self._device) if peers.rank in owners else None
        received = sent
        if source != peers.rank:
            sizes = peers.gather(sent and [part.numel() for part in sent])[source]
            received = None
            if sizes is not None:
                header = torch.empty(sizes[0], dtype=torch.uint8, device="cpu")
                received = header, torch.empty(sizes[1], dtype=torch.uint8, device=self._device)
            # A rank that had no room says so here, before another waits for it.
            peers.meet()
            for part in (0, 1):
                peers.pass_on(sent and sent[part], target, received and received[part], source)
        if received is None:
            return []
        before = collectives_so_far()
        with taps.recomputing(source), self._aside():
            readings = [self._compute(each, sketched) for each in unpack(*received)]
        self.communicates |= collectives_so_far() != before
        return readings

    def by_owner(self, by_auditor: list[Totals], distance: int) -> list[Totals]:
        ranks = range(self._peers.size)
        return [by_auditor[self._judge.along_ring(owner, distance)] for owner in ranks]

    def ask(self, distance: int, owners: Sequence[int], sketched: bool) -> list[Totals]:
        """Collective. Only the owners' entries mean anything."""
        totals = self._survey.totals(self.start(distance, owners, sketched))
        return self.by_owner(self._peers.gather(totals), distance)

    def _copy_buffers(self) -> list[torch.Tensor | None]:
        buffers = [holder[name] for holder, name in self._buffers]
        return [None if buffer is None else buffer.detach().clone() for buffer in buffers]

    def _set_buffers(self, buffers: Sequence[torch.Tensor | None]) -> None:
        for (holder, name), buffer in zip(self._buffers, buffers, strict=True):
            holder[name] = buffer

    def _set_attributes(self, saved: Sequence[dict[str, Any]]) -> None:
        for attributes, old in zip(self._attributes, saved, strict=True):
            attributes.update(old)
            for name in attributes.keys() - old.keys():
                del attributes[name]

    @contextlib.contextmanager
    def _aside(self) -> Iterator[None]:
        """Inside it, a pass changes nothing that training will see, and DDP does not notice it."""
        ddp = self._training.ddp
        buffers = [holder[name] for holder, name in self._buffers]
        with contextlib.ExitStack() as stack:
            stack.callback(self._set_buffers, buffers)
            stack.callback(self._set_attributes, [dict(each) for each in self._attributes])
            stack.callback(RandomState(self._device).apply, self._device)
            stack.enter_context(torch.enable_grad())
            if ddp is not None:
                alone = _outside_graphs(self._forward_alone)
                stack.enter_context(overriding(ddp, "forward", alone))
            yield

    def _forward_alone(self, *args: Any, **kwargs: Any) -> Any:
        ddp = self._training.ddp
        assert ddp is not None
        if ddp.device_ids:
            (args,), (kwargs,) = _to_kwargs(args, kwargs, self._device, False)
        return ddp._run_ddp_forward(*args, **kwargs)  # type: ignore[no-untyped-call]

    def _compute(self, batches: list[tuple[int, MicroBatch]], sketched: bool) -> Reading:
        losses, seeds = [], []
        for place, kept in batches:
            args, kwargs = kept.arguments.thaw(self._local, self._device)
            self._set_buffers(kept.buffers or self._copy_buffers())
            kept.random_state.apply(self._device)
            enabled, dtype, cached = kept.autocast
            function = self._functions[min(place, len(self._functions) - 1)]
            with torch.autocast(self._device.type, dtype, enabled, cached):
                losses.append(loss_in(function(*args, **kwargs)))
            assert kept.seed is not None
            seeds.append(kept.seed)
        weights = [weight for weight in self._training.trained.values() if weight.requires_grad]
        try:
            found = iter(torch.autograd.grad(losses, weights, seeds, allow_unused=True))
        except RuntimeError as error:
            if "use_reentrant" not in str(error):
                raise
            raise InputError(
                "replay does not work with checkpoint(use_reentrant=True); pass False"
            ) from error
        trained = self._training.trained.values()
        return self._survey.of(
            (next(found) if w.requires_grad else None for w in trained), sketched
        )
