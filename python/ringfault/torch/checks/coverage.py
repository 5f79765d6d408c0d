"""Says what a job's checks cover and what not, and counts the arithmetic that they check."""

import operator
from collections.abc import Iterator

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
        text = f"has checked {_counted(self.steps, 'step')}"
        share = f"{100 * self.checked_share:.3g}% of the arithmetic of the products and attention"
        return f"{text}, and in them {share}" if self._total else text

    def describe(self, schedule: Schedule, waits: bool) -> str:
        job = f"{_counted(self._ranks, 'rank')} ({self._measurer.training.describe()})"
        when = "before its update" if waits else "during the next step"
        lines = [f"guards {job}, and judges each step {when}"]
        lines += [f"{name}: {self._covered_by(check)}" for name, check in schedule.checks.items()]
        for label, obstacle in schedule.left_out.items():
            lines.append(f"not on: {label}, which does not work with {obstacle}")
        lines += [f"not covered: {gap}" for gap in self._gaps(schedule)]
        return "\n  ".join(lines)

    def _covered_by(self, check: CheckInfo) -> str:
        often = "in every step" if check.every == 1 else f"every {check.every:,} steps"
        text, copies = f"sees {native.what_it_sees(check.name)}, {often}", self._measurer.copies
        if check.name == "matmul":
            return f"{text}, in {self._sampled_products()}"
        if check.name == "recompute" and not self._has_blocks:
            but = " outside torch.compile" if _compat.compiled_graphs() else ""
            return f"has nothing to compare, since the job recomputes no block{but}"
        if check.name == "attention" and not self._has_attention:
            return "has nothing to check, since no fused attention that it can check has run"
        if check.name != "fingerprint" or copies is None or copies.replicas >= 3:
            return text
        if copies.replicas == 2:
            return f"{text}. Of two copies, it cannot tell which is wrong"
        if copies.may_have_any:
            return f"{text}, but only in tensors that an update leaves alike on several ranks"
        return "has no copies to compare"

    def _sampled_products(self) -> str:
        sample, budget = self._settings.sample, self._settings.budget
        if sample is None and budget < 1:
            return f"as many products as the budget of {100 * budget:g}% of the time allows"
        return "all products" if sample in (None, 1) else f"{100 * (sample or 0):g}% of them"

    def _gaps(self, schedule: Schedule) -> Iterator[str]:
        checks, copies = schedule.checks, self._measurer.copies
        yield from (f"{name}, for which there is no check" for name in sorted(self._uncovered))
        if "matmul" not in checks and "replay" not in checks:
            yield "matrix products, since your [checks] replaces the defaults and lacks `matmul`"
        if "matmul" in checks and self._unseen:
            more = f" and {len(self._unseen) - 1} more weights" if self._unseen[1:] else ""
            yield f"the products with {self._unseen[0]}{more}, which bypass PyTorch's operators"
        if "matmul" in checks:
            yield "any products and attention in Triton, in a library's own kernels or a CUDA graph"
        if "replay" not in checks and self._has_blocks and "recompute" in checks:
            yield "norms, activation functions and the loss, except in a block's two forward passes"
        elif "replay" not in checks:
            yield "norms, activation functions and the loss, since nothing computes them twice"
        if self._measurer.training.sharded and self._measurer.passes > 1:
            yield "the sums over micro-batches that FSDP2 keeps, in a shard or in another type"
        if "reduce" not in checks and self._ranks > 1:
            yield "a collective whose wrong result is finite, and the same in all copies"
        has_copies = "fingerprint" in checks and copies is not None and copies.replicas > 1
        if not has_copies and "seal" not in checks:
            yield "stored weights and optimizer state without a copy, unless you add `seal`"


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
