"""Finds out why two ranks get different gradients from one micro-batch, before either is blamed.

The suspect and a reference rank compute the work again. A suspect that then gets the reference's
result has erred. A suspect that keeps its result has either a lasting fault or other kernels.
Other kernels change many elements by a rounding's worth, and other elements for other data. A
fault changes elements by more, or the same few elements every time.
"""

import enum
from typing import NamedTuple

from ringfault.torch.checks import autotuning
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.recomputer import Dispute
from ringfault.torch.checks.replay import Replayer
from ringfault.torch.checks.rounding import Rounding, agree, distance
from ringfault.torch.checks.tensor_stats import Totals
from ringfault.torch.checks.trace import Difference, Point, Tracer
from ringfault.torch.checks.training import Training

_RERUNS, _CONTROLS = 3, 2
# The most ranks whose work the suspect and the reference are compared on.
_MOST_OWNERS = 4
# At this distance a segment of the gradient is another one altogether.
_UNRELATED = 0.5


class Cause(enum.Enum):
    # The suspect has erred, and then computed the work right.
    TRANSIENT = enum.auto()
    # The suspect errs again.
    PERSISTENT = enum.auto()
    # The job does not repeat its bits, and needs a tolerance.
    ROUNDING = enum.auto()
    # No device has erred, and the tolerance can stay.
    HARMLESS = enum.auto()
    # Something is wrong, but not only with the suspect.
    UNKNOWN = enum.auto()


class Diagnosis(NamedTuple):
    cause: Cause
    reason: str
    # For ROUNDING: the distance that the tolerance must cover.
    noise: float = 0


class Diagnoser:
    """Every method is collective, and all ranks come to the same diagnosis."""

    def __init__(
        self, training: Training, peers: Peers, replayer: Replayer, rounding: Rounding
    ) -> None:
        self._training, self._peers, self._replayer = training, peers, replayer
        self.rounding = rounding
        # The largest distance that rounding has caused in one micro-batch of a narrow type.
        self._largest_outlier = 0.0

    def diagnose(self, dispute: Dispute, tolerance: float, has_compiled: bool) -> Diagnosis:
        """`has_compiled` is whether torch.compile has made a new graph here in this step."""
        owner, suspect, reference, result, expected = dispute
        reruns = [self._replayer.ask_rank(suspect, owner) for _ in range(_RERUNS)]
        controls = [self._replayer.ask_rank(reference, owner) for _ in range(_CONTROLS)]
        compiled = self._peers.any(has_compiled and self._peers.rank in (suspect, reference))
        if compiled and self._is_near(result, expected):
            result, expected = reruns[0], controls[0]
            if agree(result, expected, tolerance):
                return Diagnosis(Cause.HARMLESS, "torch.compile has changed kernels in this step")
        if not all(agree(control, expected, tolerance) for control in controls):
            reason = f"rank {reference} does not repeat its result for that work either"
            erred_once = all(agree(control, result, tolerance) for control in controls)
            near = all(self._is_near(each, expected) for each in (result, *controls))
            cause = Cause.ROUNDING if near and not erred_once else Cause.UNKNOWN
            return Diagnosis(cause, reason, dispute.distance)
        if any(agree(rerun, expected, tolerance) for rerun in reruns):
            return Diagnosis(Cause.TRANSIENT, "a rerun on the same device gives the right result")
        if suspect == reference:
            return Diagnosis(Cause.UNKNOWN, "there is no other node to compare with")
        if tolerance > 0 and not all(agree(rerun, result, tolerance) for rerun in reruns):
            return Diagnosis(Cause.PERSISTENT, "each of its reruns is wrong in another way")
        is_noisy = not all(agree(control, expected, 0) for control in controls)
        dispute = dispute._replace(result=result, expected=expected)
        return self._lasting(dispute, tolerance, is_noisy)

    def _lasting(self, dispute: Dispute, tolerance: float, is_noisy: bool) -> Diagnosis:
        """`is_noisy` is whether the reference's own bits change from one pass to the next."""
        owner, suspect, reference, _, _ = dispute
        tracer = Tracer(self._training, self._peers, self._replayer, suspect, reference)
        agree_untuned = False
        if (traced := tracer.first_difference(owner)) is not None:
            point, result, expected, epsilon = traced
            self.rounding = self.rounding._replace(epsilon=max(epsilon, self.rounding.epsilon))
            agree_untuned = agree(result, expected, tolerance)
            if agree_untuned and not self._peers.any(autotuning.is_on()):
                return Diagnosis(Cause.TRANSIENT, "one of its reruns gives the right result")
            if point and not agree_untuned and (sign := self._sign_of_fault(tracer, point, owner)):
                return Diagnosis(Cause.PERSISTENT, sign)
        return self._by_other_work(dispute, tolerance, may_be_kernels=agree_untuned or not is_noisy)

    def _by_other_work(self, dispute: Dispute, tolerance: float, may_be_kernels: bool) -> Diagnosis:
        """Rounding can tip a ReLU or a router over, which moves the gradient of one micro-batch.

        A fault that the first differing tensor does not show moves that of most micro-batches.
        """
        ask = self._replayer.ask_rank
        owners = self._replayer.ring_of(dispute.owner)[1:_MOST_OWNERS]
        others = [distance(ask(dispute.suspect, o), ask(dispute.reference, o)) for o in owners]
        largest = self.rounding.largest_error
        if tolerance == 0 or (may_be_kernels and dispute.distance <= largest):
            noise = max((far for far in (dispute.distance, *others) if far <= largest), default=0)
            return Diagnosis(Cause.ROUNDING, "the ranks' kernels round differently", noise)
        if dispute.distance >= _UNRELATED:
            return Diagnosis(Cause.PERSISTENT, "its reruns are far off too")
        limit = max(tolerance, self._largest_outlier)
        if 2 * sum(far > limit for far in others) > len(others):
            return Diagnosis(Cause.PERSISTENT, "it gets other micro-batches wrong too")
        if self.rounding.is_narrow:
            self._largest_outlier = max(self._largest_outlier, dispute.distance)
        reason = "most other micro-batches agree, as when rounding tips a ReLU or a router over"
        return Diagnosis(Cause.HARMLESS, reason)

    def _sign_of_fault(self, tracer: Tracer, point: Point, first_owner: int) -> str | None:
        differences: list[Difference] = []
        for owner in self._replayer.ring_of(first_owner)[:_MOST_OWNERS]:
            found = tracer.difference_at(point, owner, self.rounding)
            if found is None or (found.changed == 0 and owner != first_owner):
                continue
            if found.changed == 0:
                return f"{point.name} is wrong in only some of its reruns"
            if found.beyond_rounding:
                return f"{point.name} is off by more than rounding can be"
            differences.append(found)
            if _have_one_wrong_bit(differences):
                changed = sum(each.changed for each in differences)
                return f"the same bit is wrong in {changed} elements of {point.name}"
        if differences and self._are_isolated(differences):
            return f"its reruns are wrong in isolated elements of {point.name}"
        return None

    def _are_isolated(self, differences: list[Difference]) -> bool:
        """In fp32 another order of a sum changes many elements. In bf16 it may change just one."""
        if not self.rounding.is_narrow and all(
            each.changed == 1 and each.nonzero >= 64 for each in differences
        ):
            return True
        few = all(4 * each.changed <= each.nonzero for each in differences)
        return few and len(differences) >= 3 and len({each.places for each in differences}) == 1

    def _is_near(self, one: Totals, other: Totals) -> bool:
        return distance(one, other) <= self.rounding.largest_distance


def _have_one_wrong_bit(differences: list[Difference]) -> bool:
    """Rounding mostly moves a value to its neighbour, which flips a run of the lowest bits.

    That run has a different length in half of the elements.
    """
    masks = {each.bits for each in differences}
    if len(masks) > 1 or (mask := masks.pop()) == 0:
        return False
    is_lowest_run = mask & (mask + 1) == 0
    many = sum(each.changed for each in differences) >= 20
    return many or (len(differences) >= 3 and not is_lowest_run)
