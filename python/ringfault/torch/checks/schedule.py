"""Which checks a job has, which of them are due in a step, and why others were left out."""

import dataclasses
from collections.abc import Mapping

from ringfault._native import guard as native
from ringfault.torch.checks.rules import RECOMPUTED, Rule, checks_needing, of_checks, rules_of
from ringfault.torch.records import CheckInfo


class Schedule:
    """All ranks change it alike, at the same point of the job."""

    def __init__(self, settings: native.Settings) -> None:
        self.checks = {row[0]: CheckInfo(*row) for row in settings.checks}
        self.rules = rules_of(settings)
        # False if the settings have no [checks], so that the guard has its defaults.
        self.is_chosen = settings.checks_are_chosen
        # By the rule's label: what it does not work with.
        self.left_out: dict[str, str] = {}

    def due_in(self, step: int) -> list[Rule]:
        return [rule for rule in self.rules if step % self.checks[rule.check].every == 0]

    def ever_needs(self, measurements: frozenset[str]) -> bool:
        return any(rule.needs & measurements for rule in self.rules)

    def limits(self, rules: list[Rule]) -> dict[str, float]:
        """By measurement, the threshold of a check that needs it."""
        return {need: self.checks[rule.check].threshold for rule in rules for need in rule.needs}

    def leave_out(self, label: str, obstacle: str) -> None:
        self.left_out[label] = obstacle
        self.restore({name: check for name, check in self.checks.items() if name != label})
        self.rules = [rule for rule in self.rules if rule.label != label]

    def restore(self, checks: Mapping[str, CheckInfo]) -> None:
        self.checks = dict(checks)
        self.rules = of_checks(self.rules, self.checks)

    def widen_replays(self, tolerance: float) -> float:
        """Returns the tolerance that holds from now on."""
        for name in checks_needing(self.rules, RECOMPUTED):
            tolerance = max(tolerance, self.checks[name].threshold)
            wider = dataclasses.replace(self.checks[name], threshold=tolerance, kind="statistical")
            self.checks = {**self.checks, name: wider}
        return tolerance
