"""What the catalog says of the enabled checks: when each judges, and from which measurements.

The names of the measurements are those of detect/catalog/measurements.hpp.
"""

import enum
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ringfault._native import guard as native

# Every micro-batch is computed again on the next node.
RECOMPUTED = frozenset(("recomputed_summary", "recomputed_sketch"))
# A recomputed gradient is compared with its owner's.
COMPARED = RECOMPUTED | {"recompute_on_spike"}
# The micro-batches must be kept, since they may be computed again.
REPLAYED = COMPARED | {"recompute_on_nonfinite"}
REDUCED = frozenset(("reduced_summary", "reduced_sketch"))
SEALS = frozenset(("weights_seal", "optimizer_seal", "gradient_seal"))


class Stage(enum.IntEnum):
    OWN_GRADIENT = 0
    REDUCED_GRADIENT = 1
    UPDATED_WEIGHTS = 2


class Rule(NamedTuple):
    """What one check does at one stage. `label` is the check, or the key that turns the rule on."""

    check: str
    stage: Stage
    needs: frozenset[str]
    needs_the_mean: bool
    label: str


def rules_of(settings: native.Settings) -> list[Rule]:
    """In the order in which `ringfault run` judges them."""
    rules = [
        Rule(check, Stage(stage), frozenset(needs), mean, f"{check}.{key}" if key else check)
        for check, stage, needs, mean, key in settings.rules
    ]
    return sorted(rules, key=lambda rule: rule.stage)


def needs_of(rules: Iterable[Rule]) -> frozenset[str]:
    return frozenset().union(*(rule.needs for rule in rules))


def of_checks(rules: Iterable[Rule], checks: Collection[str]) -> list[Rule]:
    return [rule for rule in rules if rule.check in checks]
