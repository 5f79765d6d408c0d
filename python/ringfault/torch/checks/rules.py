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
PRODUCTS, RECOMPUTED_BLOCKS, ATTENTION = (
    "product_checksums",
    "recomputed_activations",
    "attention_identities",
)
OWN_PASS = frozenset((PRODUCTS, RECOMPUTED_BLOCKS, ATTENTION))
# A rank's value is held against the other ranks', which must compute the same part of the model.
ACROSS_RANKS = frozenset(("recompute_on_spike", "weight_movement"))


class Stage(enum.IntEnum):
    OWN_GRADIENT = 0
    REDUCED_GRADIENT = 1
    UPDATED_WEIGHTS = 2


class Persistence(enum.IntEnum):
    """For how long a check can see a fault that has fired, as in CheckDefinition."""

    OWN_STEP = 0
    LASTS_WITHOUT_BLAME = 1
    LASTS = 2


class Rule(NamedTuple):
    """What one check does at one stage. `label` is the check, or the key that turns the rule on."""

    check: str
    stage: Stage
    needs: frozenset[str]
    needs_the_mean: bool
    label: str
    # These two are traits of the whole check.
    persistence: Persistence
    finds_nonfinite: bool


def rules_of(settings: native.Settings) -> list[Rule]:
    """By stage. The checks of a rank's own pass come first, since their blame needs no vote."""
    rows = settings.rules
    for_nonfinite = {check for check, _, needs, *_ in rows if "recompute_on_nonfinite" in needs}
    rules = []
    for check, stage, needs, mean, key, persistence in rows:
        label = f"{check}.{key}" if key else check
        traits = Persistence(persistence), check in for_nonfinite
        rules.append(Rule(check, Stage(stage), frozenset(needs), mean, label, *traits))
    return sorted(rules, key=lambda rule: (rule.stage, not rule.needs & OWN_PASS))


def needs_of(rules: Iterable[Rule]) -> frozenset[str]:
    return frozenset().union(*(rule.needs for rule in rules))


def checks_needing(rules: Iterable[Rule], measurements: frozenset[str]) -> set[str]:
    return {rule.check for rule in rules if rule.needs & measurements}


def of_checks(rules: Iterable[Rule], checks: Collection[str]) -> list[Rule]:
    return [rule for rule in rules if rule.check in checks]
