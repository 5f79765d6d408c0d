"""What one rank has measured of a step's gradients, and the scores that need no other rank."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ringfault.torch.checks.after_update import StateReadings
from ringfault.torch.checks.own_pass.own_pass import PassReport
from ringfault.torch.checks.rounding import distance
from ringfault.torch.checks.rules import OWN_PASS, RECOMPUTED, SEALS, Rule, Stage
from ringfault.torch.checks.tensor_stats import Totals


class Report(NamedTuple):
    """What no check needs in the step is None. So is the loss in a pipeline's early stages."""

    loss: float | None
    # The mean of the finite losses, or 0. A micro-batch whose labels are all masked has NaN.
    finite_loss: float
    loss_scale: float
    passes: int
    own: Totals | None
    reduced: Totals | None
    broken_seals: int
    in_pass: PassReport
    # By name, with whether the script has written them.
    changed_gradients: dict[str, bool]
    # Whether the script has given the reduced gradient more or less than the step's passes.
    is_disturbed: bool
    # What the next node has computed for this rank's micro-batches.
    repeat: Totals | None = None
    # How far its reduced gradient is from the ranks' mean, in multiples of what rounding reaches.
    reduce_error: float = 0

    @property
    def loss_to_judge(self) -> float:
        """A loss that is not finite does no harm while the gradient is finite."""
        return self.loss if self.loss is not None and overflows([self.own]) else self.finite_loss

    def score(self, rule: Rule, threshold: float) -> float | None:
        """This rank's score, if it has measured one. The job's score is the ranks' highest."""
        if rule.needs & OWN_PASS:
            (measurement,) = rule.needs
            worst = self.in_pass.worst.get(measurement)
            return None if worst is None else worst.score
        if rule.finds_nonfinite:
            totals = self.own if rule.stage is Stage.OWN_GRADIENT else self.reduced
            return None if totals is None else totals.nans + totals.infinities
        if rule.needs & SEALS:
            return self.broken_seals.bit_count()
        if rule.needs & RECOMPUTED:
            if self.own is None or self.repeat is None:
                return math.inf
            return (
                distance(self.own, self.repeat)
                if threshold
                else self.own.fingerprint != self.repeat.fingerprint
            )
        return self.reduce_error if "reduced_sketch" in rule.needs and self.reduced else None


def score_of_state(state: StateReadings, rule: Rule) -> float | None:
    if "weights_fingerprint" in rule.needs:
        return None if state.weights is None else 0
    return state.moments if "moment_bounds" in rule.needs else None


def overflows(totals: Sequence[Totals | None]) -> bool:
    return any(each is not None and each.nonfinite for each in totals)
