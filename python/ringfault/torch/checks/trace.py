"""Finds the first tensor of a pass in which two ranks differ, and describes the difference.

Later tensors say little, since a pass spreads one wrong element over all of them.
"""

import collections
import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import torch

from ringfault.torch import _compat, kernels
from ringfault.torch.checks import autotuning
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.replay import Replayer
from ringfault.torch.checks.rounding import Rounding, epsilon_of
from ringfault.torch.checks.tensor_stats import Totals
from ringfault.torch.checks.training import Training
from ringfault.torch.checks.transfer import exchange, is_plain_tensor
from ringfault.torch.taps import floats_in

Answer = TypeVar("Answer")

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class Point(NamedTuple):
    """A tensor of a pass. `call` counts the earlier tensors of that name."""

    name: str
    call: int
    is_weight_gradient: bool


class Trace(NamedTuple):
    """One rank's pass. `fingerprints` are in the order of the pass, and `kept` is on the host."""

    gradient: Totals
    epsilon: float
    fingerprints: dict[Point, int]
    kept: torch.Tensor | None


class Difference(NamedTuple):
    """Between two ranks' values of one tensor."""

    # The reference's elements that are not zero, and the elements that differ.
    nonzero: int
    changed: int
    beyond_rounding: bool
    # The bits that differ, if they are the same in all changed elements, and otherwise 0.
    bits: int
    # A fingerprint of which elements differ.
    places: int


class Tracer:
    """Every method is collective, and gives None where a rank has no room for the pass."""

    def __init__(
        self, training: Training, peers: Peers, replayer: Replayer, suspect: int, reference: int
    ) -> None:
        self._training, self._peers, self._replayer = training, peers, replayer
        self._suspect, self._reference = suspect, reference

    def first_difference(self, owner: int) -> tuple[Point | None, Totals, Totals, float] | None:
        """With both ranks' gradients, and the epsilon of the narrowest type in the pass."""

        def compare(ours: Trace, theirs: Trace) -> tuple[Point | None, Totals, Totals, float]:
            pairs = ours.fingerprints.items()
            points = (point for point, bits in pairs if theirs.fingerprints.get(point) != bits)
            return next(points, None), ours.gradient, theirs.gradient, ours.epsilon

        return self._compare(owner, None, compare)

    def difference_at(self, point: Point, owner: int, rounding: Rounding) -> Difference | None:
        def compare(ours: Trace, theirs: Trace) -> Difference | None:
            if ours.kept is None or theirs.kept is None or ours.kept.shape != theirs.kept.shape:
                return None
            # A weight's gradient may be zero but for rounding, as that of a bias before a norm is.
            usual = theirs.gradient.norm / math.sqrt(rounding.elements)
            least_size = usual if point.is_weight_gradient and math.isfinite(usual) else 0
            return difference(ours.kept, theirs.kept, rounding.largest_error, least_size)

        return self._compare(owner, point, compare)

    def _compare(
        self, owner: int, wanted: Point | None, compare: Callable[[Trace, Trace], Answer]
    ) -> Answer | None:
        peers, ours = self._peers, None
        for rank in (self._suspect, self._reference):
            distance = self._replayer.ring_of(owner).index(rank)
            ours = self._trace(distance, owner, wanted) or ours
        sent = ours if peers.rank == self._reference else None
        target = self._suspect if peers.rank == self._reference else -1
        source = self._reference if peers.rank == self._suspect else None
        theirs = exchange(peers, sent, target, source, torch.device("cpu"))
        return peers.gather_some(compare(ours, theirs) if ours and theirs else None).get(
            self._suspect
        )

    def _trace(self, distance: int, owner: int, wanted: Point | None) -> Trace | None:
        recorder, training = _Recorder(wanted), self._training
        # A pass that is not compiled needs more memory than the job's own.
        with (
            contextlib.suppress(torch.OutOfMemoryError),
            autotuning.switched_off(),
            recorder.attached(training),
        ):
            if readings := self._replayer.start(distance, [owner], sketched=True):
                fingerprints = {point: int(bits) for point, bits in recorder.fingerprints.items()}
                epsilon = epsilon_of(recorder.types, training.device)
                gradient = self._replayer.stats.totals(readings)
                return Trace(gradient, epsilon, fingerprints, recorder.kept)
        return None


def difference(
    values: torch.Tensor, reference: torch.Tensor, largest_error: float, least_size: float
) -> Difference:
    values, reference = values.flatten(), reference.to(values.dtype).flatten()
    integers = _INTEGERS[values.element_size()]
    flipped = values.view(integers) ^ reference.view(integers)
    places = flipped.nonzero().flatten()
    finite = reference.float().nan_to_num(0, 0, 0)
    nonzero = int(finite.count_nonzero())
    size = max(kernels.summarize(finite).norm / math.sqrt(max(1, nonzero)), least_size)
    ours, theirs = values[places].double(), reference[places].double()
    close = torch.allclose(ours, theirs, largest_error, largest_error * size, equal_nan=True)
    masks = torch.unique(flipped[places])
    bits = int(masks[0]) if len(masks) == 1 else 0
    return Difference(nonzero, len(places), not close, bits, kernels.fingerprint(places))


class _Recorder:
    """Sees each module's outputs, and the gradients of its outputs, inputs and weights."""

    def __init__(self, wanted: Point | None) -> None:
        self._wanted = wanted
        self._calls: collections.Counter[str] = collections.Counter()
        self.fingerprints: dict[Point, torch.Tensor] = {}
        self.types: set[torch.dtype] = set()
        self.kept: torch.Tensor | None = None

    @contextlib.contextmanager
    def attached(self, training: Training) -> Iterator[None]:
        with contextlib.ExitStack() as hooks:
            for name, part in training.module.named_modules():
                label = _compat.name_without_compile(name) or "the model"
                before = functools.partial(self._see_inputs, f"the input of {label}")
                after = functools.partial(self._see_outputs, f"the output of {label}")
                hooks.enter_context(part.register_forward_pre_hook(before, with_kwargs=True))
                hooks.enter_context(part.register_forward_hook(after))
            for name, weight in zip(training.trained, training.pass_weights(), strict=True):
                if weight is not None and weight.requires_grad:
                    hook = functools.partial(self._see, f"the gradient of {name}", True)
                    hooks.enter_context(weight.register_hook(hook))
            yield

    def _see_inputs(self, name: str, _part: object, args: Any, kwargs: Any) -> None:
        for tensor in floats_in((args, kwargs)):
            self._see_gradient_later(name, tensor)

    def _see_outputs(self, name: str, _part: object, _inputs: object, output: Any) -> None:
        for tensor in floats_in(output):
            self._see(name, False, tensor)
            self._see_gradient_later(name, tensor)

    def _see_gradient_later(self, name: str, tensor: torch.Tensor) -> None:
        if tensor.grad_fn is not None:
            hook = functools.partial(self._see, f"the gradient of {name}", False)
            tensor.register_hook(hook)  # type: ignore[no-untyped-call]

    def _see(self, name: str, is_weight_gradient: bool, tensor: torch.Tensor | None) -> None:
        if tensor is None or not (is_plain_tensor(tensor) and tensor.is_floating_point()):
            return
        point = Point(name, self._calls[name], is_weight_gradient)
        self._calls[name] += 1
        self.types.add(tensor.dtype)
        if self._wanted is None:
            self.fingerprints[point] = kernels.queue_fingerprints([tensor])
        elif point == self._wanted:
            self.kept = tensor.detach().to("cpu", copy=True).contiguous()
