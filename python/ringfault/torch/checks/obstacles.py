"""Leaves out the checks that do not work in a job, or refuses the job for them."""

import operator

from ringfault._native import InputError
from ringfault.torch.checks.measurer import Measurer
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.policy import Policy
from ringfault.torch.checks.rules import RECOMPUTED, Rule
from ringfault.torch.checks.schedule import Schedule


class Obstacles:
    def __init__(
        self, schedule: Schedule, measurer: Measurer, peers: Peers, policy: Policy
    ) -> None:
        self._schedule, self._peers, self._policy = schedule, peers, policy
        self._training, self._copies = measurer.training, measurer.copies
        # Until the guard prints its checks, that message can name those that are left out.
        self.has_told_the_checks = False

    def drop_unsupported(self) -> None:
        """All ranks leave out what does not work on one of them."""
        mine = {rule.label: why for rule in self._schedule.rules if (why := self._why_not(rule))}
        for label, obstacle in sorted(self._peers.all_reduce(mine, operator.or_).items()):
            # What the user can mend must not cost a Guard its replays unnoticed.
            can_mend = label == "replay" and self._training.is_data_parallel
            if not self._policy.lenient and (self._schedule.is_chosen or can_mend):
                raise InputError(f"checks.{label} does not work with {obstacle}")
            self.leave_out(label, obstacle)
        if not self._schedule.checks and not self._policy.has_micro_batches:
            reasons = "".join(
                f"; {label} does not work with {why}"
                for label, why in self._schedule.left_out.items()
            )
            raise InputError(f"no check is left for this job{reasons}")

    def leave_out(self, label: str, obstacle: str) -> None:
        self._schedule.leave_out(label, obstacle)
        if self.has_told_the_checks or self._schedule.is_chosen:
            self._policy.note(
                f"warning: leaves out checks.{label}, which does not work with {obstacle}"
            )

    def _why_not(self, rule: Rule) -> str | None:
        copies = self._copies
        if rule.needs & RECOMPUTED and not self._policy.has_micro_batches:
            return "a script that does not use rf.Guard"
        if (
            "weights_fingerprint" in rule.needs
            and copies
            and self._training.sharded
            and not copies.may_have_any
        ):
            return "FSDP2, where ranks hold different shards"
        return self._training.why_not(rule)
