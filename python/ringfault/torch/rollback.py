"""Chooses the checkpoint that a stopped job resumes from, and reviews it after the restart.

`ringfault run` replays one interval after another until the risk is low enough. A guard can replay
only by a restart, so it goes back far enough at once, and seldom needs a second one.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import NamedTuple

from ringfault._native import guard as native
from ringfault.torch.checks import rules
from ringfault.torch.event_log import Entry, EventLog
from ringfault.torch.firings import Firings
from ringfault.torch.gradient_log import GROUPS, Comparison
from ringfault.torch.records import Alarm, CheckInfo, Checkpoint, say

# The first choice aims at this share of the limit. At most the same share of jobs then stop again.
_MARGIN = 0.1


class Choice(NamedTuple):
    """No state after `step` may be used. `checkpoint` is None if there is none to resume from."""

    step: int
    checkpoint: Checkpoint | None
    risk: float | None = None


class Rollback:
    """Only rank 0 uses it, since only rank 0 has read the ledger."""

    def __init__(self, settings: native.Settings, entries: EventLog, ranks: int) -> None:
        self._settings, self._event_log, self._ranks = settings, entries, ranks
        self._rules = rules.rules_of(settings)
        # Whether the ranks hold different parts of the optimizer's state.
        self.sharded_state = False
        self._oldest: Checkpoint | None = None
        self._has_warned = False

    def choose(
        self, alarm: Alarm, checks: Mapping[str, CheckInfo], checked_share: float
    ) -> tuple[Choice, Entry]:
        """Also returns what the alarm's entry in the ledger must hold for the review."""
        active = rules.of_checks(self._rules, checks)
        audits = [checks[rule.check] for rule in active if rule.needs & rules.RECOMPUTED]
        lasting = {rule.check for rule in active if rule.persistence is rules.Persistence.LASTS}
        must_pass = {alarm.check}
        if alarm.ranks or alarm.shown_on:
            # A device that one check has caught may have done earlier what only these checks see.
            must_pass |= lasting | {audit.name for audit in audits}
        clean = min(self._event_log.last_clean.get(check, 0) for check in must_pass)
        # The job's last step may have been recorded as clean before its last checks ran.
        clean = min(clean, alarm.step - 1)
        choice, facts = Choice(clean, self._event_log.newest(clean)), {}
        if alarm.ranks and self._settings.walks_back:
            if self._checks_see_every_firing(alarm, checks[alarm.check], lasting):
                # A checkpoint is saved after the checks of its own step.
                older = self._event_log.newest(clean - 1)
                choice = Choice(older.step, older, 0.0) if older else choice
            else:
                audit = min(audits, key=lambda check: check.every, default=None)
                # A device that errs in one operation errs in others, and only some are checked.
                is_sampled = rules.needs_of(rules.of_checks(active, [alarm.check])) & rules.OWN_PASS
                share = checked_share if is_sampled and checked_share else 1.0
                firings = Firings.of(
                    alarm, checks[alarm.check], audit, self._event_log.last_clean, share
                )
                facts = dataclasses.asdict(firings)
                if not self._event_log.checkpoints:
                    return self._without_checkpoints(firings, clean, share), facts
                choice = self._by_risk(firings, alarm.step, clean, needs_one=True) or choice
        say(f"the checks were last clean in step {clean}; {self._describe(choice)}")
        return choice, facts

    def review(self, alarm: Entry, found: Comparison) -> Choice | None:
        """Says what the comparison has found. Returns an older checkpoint if the job needs one."""
        suspects = alarm["ranks"]
        is_explained = set(found.groups) <= {rank % GROUPS for rank in suspects}
        say(self._describe_comparison(found, suspects, is_explained))
        firings, start = Firings.stored_in(alarm), alarm["resumed"]
        if firings is None or found.everywhere or not is_explained:
            self._event_log.add_review()
            return None
        first = min(found.step if found.groups else found.step + 1, alarm["step"])
        risk = firings.risk_after_replay(start, first)
        text = f"the risk that the fault fired before this job resumed is {_percent(risk)}"
        if risk <= self._settings.risk:
            if start > 0:
                say(f"{text}, so the state after step {start} was safe")
        elif older := self._by_risk(firings, first, start - 1, needs_one=False):
            say(f"{text}, so the job goes further back; {self._describe(older)}")
            self._event_log.add_further_rollback(older.step, first, risk)
            return older
        else:
            say(f"warning: {text}. The job goes on, since {self._none_is_safe()}")
        self._event_log.add_review(first_firing=first, risk=risk)
        return None

    def warn_of_short_retention(self, newest: Checkpoint) -> None:
        """Once, as soon as the script has deleted or overwritten its oldest checkpoint."""
        if self._has_warned or not (self._settings.walks_back and self._settings.checks):
            return
        before, self._oldest = self._oldest, self._event_log.oldest()
        if before is None or self._oldest is None or self._oldest.step <= before.step:
            return
        span, every = newest.step - before.step, max(row[1] for row in self._settings.checks)
        if warning := native.warn_of_short_retention(span, every, self._settings.risk):
            self._has_warned = True
            say(f"warning: {warning}")

    def _checks_see_every_firing(self, alarm: Alarm, check: CheckInfo, lasting: set[str]) -> bool:
        """A fault in one rank's copy of the state leaves that copy different from then on.

        The `lasting` checks see that difference. A fault in a rank's own gradient leaves none,
        since the all-reduce hands the error to every rank.
        """
        own = rules.of_checks(self._rules, [check.name])
        if check.name in lasting:
            return not alarm.work_of
        # After a replay, `work_of` tells which kind of fault it is. Without one, the stage does.
        is_before_all_reduce = all(rule.stage is rules.Stage.OWN_GRADIENT for rule in own)
        if alarm.work_of or (is_before_all_reduce and not rules.needs_of(own) & rules.REPLAYED):
            return False
        if rules.needs_of(own) & rules.SEALS and check.every == 1:
            return True
        return bool(lasting) and not self.sharded_state

    def _by_risk(
        self, firings: Firings, first: int, at_or_before: int, *, needs_one: bool
    ) -> Choice | None:
        """The newest checkpoint whose risk is low enough, or else the oldest within reach.

        `needs_one` is whether a checkpoint past `max_rollback` is better than none.
        """
        reach = firings.step - self._settings.max_rollback
        choice = None
        for checkpoint in self._event_log.kept(at_or_before):
            if checkpoint.step < reach and (choice or not needs_one):
                break
            risk = firings.risk_before_replay(checkpoint.step, first)
            choice = Choice(checkpoint.step, checkpoint, risk)
            if risk <= _MARGIN * self._settings.risk:
                return choice
        # Step 0 leaves no risk at all, which is worth as many steps again.
        oldest = choice.step if choice else at_or_before + 1
        may_start_over = (
            self._event_log.can_start_over and reach <= 0 and self._event_log.checkpoints
        )
        return Choice(0, None, 0.0) if may_start_over and 2 * oldest <= firings.step else choice

    def _without_checkpoints(self, firings: Firings, clean: int, share: float) -> Choice:
        """The guard cannot choose among the script's own checkpoints. It refuses those that a
        lasting fault may have reached unseen, and says how old a safe one is.
        """
        limit, text = clean, f"the checks were last clean in step {clean}"
        if share < 1:
            # By then a sampled check has seen one wrong operation in each step, but for the risk.
            limit = max(0, clean - int(math.log(self._settings.risk) / math.log1p(-share)))
            text += f", but they saw only {_percent(share)} of a step's arithmetic"
        text += ". No checkpoint is registered, so you must choose one of your own"
        oldest = max(0, min(limit, firings.step - self._settings.max_rollback))
        step, stride, allowed = limit, 1, self._settings.risk
        while step > oldest and firings.risk_before_replay(step, firings.step) > allowed:
            step, stride = max(oldest, step - stride), stride + stride // 4 + 1
        if step > 0:
            risk = _percent(firings.risk_before_replay(step, firings.step))
            advice = f"Resume from step {step} or older, where the risk of corruption is {risk}"
        else:
            advice = "The fault may be older than any of them"
        say(f"{text}. {advice}. The guard refuses any step after {limit}")
        return Choice(limit, None)

    def _describe(self, choice: Choice) -> str:
        if choice.checkpoint is None and not self._event_log.checkpoints:
            return (
                "no checkpoint is registered, so resume from one of your own that is no newer. A "
                "fault that those checks missed may be older"
            )
        if choice.checkpoint is None and choice.risk is None:
            return "no kept checkpoint is that old, so none is known to be safe"
        if choice.checkpoint is None:
            return "the fault may be older than every checkpoint, so the job starts over"
        which = f"{choice.checkpoint.path} (step {choice.checkpoint.step})"
        if choice.risk is None:
            return f"resume from {which}. A fault that those checks missed may be older"
        risk = f"the risk that the fault fired before it is {_percent(choice.risk)}"
        if choice.risk <= self._settings.risk:
            return f"{which} is safe to resume from: {risk}"
        return f"{self._none_is_safe()}. The oldest is {which}, and {risk}"

    def _none_is_safe(self) -> str:
        return (
            f"no kept checkpoint of the last {self._settings.max_rollback:,} steps "
            "(guard.max_rollback) is known to be safe"
        )

    def _describe_comparison(self, found: Comparison, suspects: list[int], explained: bool) -> str:
        if not found.groups:
            return f"the stopped run's gradients were right through step {found.step}"
        if found.everywhere:
            return (
                f"step {found.step} differs from the stopped run's on every rank: either the "
                "job does not resume exactly or repeat its bits, or the weights were wrong by then"
            )
        among = suspects if explained else range(self._ranks)
        ranks = [rank for rank in among if rank % GROUPS in found.groups]
        kind = "rank" if len(ranks) == 1 else "ranks"
        kind = kind if len(ranks) == len(found.groups) else "some of the ranks"
        verb = "first went wrong" if explained else "and this one first differ"
        named = ", ".join(map(str, ranks[:8])) + (", ..." if ranks[8:] else "")
        return (
            f"the stopped run {verb} in step {found.step}, in the gradient of {kind} {named}, "
            f"after {found.agreed} that agree"
        )


def _percent(risk: float) -> str:
    return "under 0.001%" if risk < 1e-5 else f"{float(f'{100 * risk:.2g}'):g}%"
