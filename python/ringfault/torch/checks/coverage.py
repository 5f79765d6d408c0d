"""Says what a job's checks cover and what they do not, and counts the arithmetic that they check."""

import operator

from ringfault._native import guard as native
from ringfault.torch import _compat
from ringfault.torch.checks.measurer import Measurer
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.schedule import Schedule
from ringfault.torch.records import CheckInfo, StepRecord


class Coverage:
    """Make it after the first step's passes. That is collective."""

    def __init__(self, settings: native.Settings, measurer: Measurer, peers: Peers) -> None:
        self._settings, self._measurer, self._ranks = settings, measurer, peers.size
        arithmetic, matrices = measurer.own_pass.arithmetic, measurer.training.matrices()
        unseen = arithmetic.unseen(matrices)
        sizes = [sum(matrices[name].numel() for name in names) for names in (unseen, matrices)]
        missed, whole = peers.all_reduce(sizes, lambda a, b: list(map(operator.add, a, b)))
        # The arithmetic that bypasses the operators is taken to be in proportion to its weights.
        self._seen_share = 1 - missed / max(1, whole)
        self._unseen = peers.all_reduce(unseen, lambda a, b: max(a, b, key=len))
        self._uncovered = peers.all_reduce(set(arithmetic.uncovered), operator.or_)
        self._has_blocks = peers.any(measurer.own_pass.has_recomputed)
        self._has_attention = peers.any(measurer.own_pass.has_attention)
        self._checked = self._total = 0.0
        self.steps = 0
        # The mean share of a step, without the first, which checks everything.
        self.usual_share = 0.0

    def add(self, record: StepRecord) -> None:
        self._checked += record.checked_arithmetic
        self._total += record.arithmetic
        self.steps += 1
        if self.steps > 1 and record.arithmetic:
            share = self._seen_share * record.checked_arithmetic / record.arithmetic
            self.usual_share += (share - self.usual_share) / (self.steps - 1)

    @property
    def checked_share(self) -> float:
        return self._seen_share * self._checked / self._total if self._total else 0.0

    def progress(self) -> str:
        steps = f"{self.steps:,} step{'' if self.steps == 1 else 's'}"
        if not self._total:
            return f"has checked {steps}"
        return f"has checked {steps}, and {100 * self.checked_share:.3g}% of the arithmetic of their products and attention"

    def describe(self, schedule: Schedule, waits: bool) -> str:
        training = self._measurer.training
        when = "before its update" if waits else "during the next step"
        lines = [
            f"guards {self._ranks:,} rank{'s' * (self._ranks > 1)} ({training.describe()}), and judges each step {when}"
        ]
        lines += [
            f"  {name}: {self._what_it_covers(check)}" for name, check in schedule.checks.items()
        ]
        lines += [
            f"  not on: {label}, which does not work with {why}"
            for label, why in schedule.left_out.items()
        ]
        return "\n".join([*lines, *(f"  not covered: {gap}" for gap in self._gaps(schedule))])

    def _what_it_covers(self, check: CheckInfo) -> str:
        often = "in every step" if check.every == 1 else f"every {check.every:,} steps"
        text, copies, sample = (
            f"sees {native.what_it_sees(check.name)}, {often}",
            self._measurer.copies,
            self._settings.sample,
        )
        if check.name == "matmul":
            share = (
                "all"
                if sample == 1 or (sample is None and self._settings.budget == 1)
                else f"{100 * (sample or 0):g}%"
            )
            if sample is None and self._settings.budget < 1:
                return f"{text}, in as many products as {100 * self._settings.budget:g}% of the time allows"
            return f"{text}, in {share} of the products"
        if check.name == "recompute" and not self._has_blocks:
            where = (
                "inside torch.compile, or not at all" if _compat.compiled_graphs() else "no block"
            )
            return f"has nothing to compare, since the job recomputes {where}"
        if check.name == "attention" and not self._has_attention:
            return "has nothing to check, since no fused attention that it can check has run"
        if check.name == "fingerprint" and copies is not None and copies.replicas < 3:
            if copies.replicas == 2:
                return f"{text}. With two copies of a shard it cannot tell which is wrong"
            return (
                f"{text}, in tensors that an update shows to be alike on several ranks"
                if copies.may_have_any
                else "has no copies to compare"
            )
        return text

    def _gaps(self, schedule: Schedule) -> list[str]:
        checks, copies = schedule.checks, self._measurer.copies
        gaps = [f"{name}, for which there is no check" for name in sorted(self._uncovered)]
        if "matmul" in checks and self._unseen:
            more = f" and {len(self._unseen) - 1} more weights" if self._unseen[1:] else ""
            gaps.append(
                f"the products with {self._unseen[0]}{more}, which did not pass through PyTorch's operators"
            )
        if "matmul" in checks:
            gaps.append(
                "products and attention in other kernels than PyTorch's, such as Triton's, or in a CUDA graph"
            )
        if "replay" not in checks:
            outside = (
                "outside recomputed blocks, and their backward passes"
                if self._has_blocks and "recompute" in checks
                else "which only a second computation would show"
            )
            gaps.append(f"norms, activation functions and the loss, {outside}")
        if "reduce" not in checks and self._ranks > 1:
            gaps.append(
                "the collectives themselves, where their result is finite and the same in all copies"
            )
        has_copies = "fingerprint" in checks and copies is not None and copies.replicas > 1
        if not has_copies and "seal" not in checks:
            gaps.append(
                "stored weights and optimizer state that have no copy; the check `seal` would cover them"
            )
        return gaps
