"""Holds the tolerance of a job's replays, and reviews each vote on them before it counts."""

from collections.abc import Callable

from ringfault._native import guard as native
from ringfault.torch import _compat
from ringfault.torch.checks import self_test
from ringfault.torch.checks.diagnosis import Cause, Diagnoser, Diagnosis
from ringfault.torch.checks.findings import Finding, Verdict, blames_most_nodes
from ringfault.torch.checks.peers import Peers
from ringfault.torch.checks.recomputer import Dispute, Recomputer
from ringfault.torch.checks.replay import Replayer
from ringfault.torch.checks.retest import Retest
from ringfault.torch.checks.rounding import Rounding, epsilon_of, epsilon_of_convolutions
from ringfault.torch.checks.tensor_stats import Totals
from ringfault.torch.checks.training import Training

# A node's GPUs. No more ranks are blamed on one alarm, since each diagnosis takes several passes.
_MOST_DIAGNOSES = 8


class Audits:
    """All methods but `restore` and `begin` are collective."""

    def __init__(
        self,
        training: Training,
        peers: Peers,
        scorer: native.Scorer,
        replayer: Replayer,
        on_tolerance: Callable[[float, float], None],
    ) -> None:
        """`on_tolerance` gets each new tolerance, and the distance that has called for it."""
        self._training, self._peers, self._scorer, self.replayer = training, peers, scorer, replayer
        self._on_tolerance = on_tolerance
        elements = sum(weight.numel() for weight in training.trained.values())
        self._diagnoser = Diagnoser(training, peers, replayer, Rounding(0, max(1, elements)))
        # 0 where the bits repeat, and None before the self-test.
        self.tolerance: float | None = None
        self._graphs = 0
        # By rank. A job that trains on does not pay for the same diagnosis in every audit.
        self._lasting_faults: dict[int, Diagnosis] = {}

    def restore(self, tolerance: float | None) -> None:
        self.tolerance, self._lasting_faults = tolerance, {}

    def begin(self) -> None:
        self._graphs = _compat.compiled_graphs()

    def test_self(self, own: Totals) -> None:
        """Raises ObstacleError if the job cannot be replayed."""
        first = self_test.first_repeat(self.replayer, self._peers)
        if not self._peers.any(not own.nonfinite):
            return
        epsilon = self._peers.all_reduce(self._own_epsilon(), max)
        self._diagnoser.rounding = self._diagnoser.rounding._replace(epsilon=epsilon)
        noise = self_test.measure_noise(own, first, self.replayer, self._diagnoser, self._peers)
        self.tolerance = 0.0
        if noise is not None:
            self._widen(noise)

    def replay(
        self, judge: Callable[[], Verdict | None], least_tolerance: float, recomputer: Recomputer
    ) -> Verdict:
        """The check `replay`. A vote that has shown rounding is held again with a tolerance."""
        while True:
            tolerance = max(least_tolerance, self.tolerance or 0)
            verdict = judge()
            assert verdict is not None
            verdict = self.reviewed(verdict, tolerance, recomputer)
            blames = verdict.finding is not None and verdict.finding.ranks
            if blames or (self.tolerance or 0) <= tolerance:
                return verdict

    def reviewed(self, verdict: Verdict, tolerance: float, recomputer: Recomputer) -> Verdict:
        """An outvoted rank stays blamed only if its reruns show a fault in its device."""
        finding = verdict.finding
        if finding is None or finding.cleared or recomputer.weights_differ:
            return verdict
        disputes = recomputer.disputes(finding.ranks, tolerance)
        if not finding.ranks or blames_most_nodes(self._scorer, finding.ranks, self._peers.size):
            disputes = recomputer.disputes([], tolerance)
            del disputes[1:-1]
            finding = self._without_vote(finding, self._diagnose(disputes, tolerance))
        else:
            finding = self._after_vote(finding, self._diagnose(disputes, tolerance))
        return verdict._replace(finding=finding)

    def retested(
        self, verdict: Verdict, rounds: int, least_tolerance: float, recomputer: Recomputer
    ) -> Verdict:
        """Only blame for a wrong gradient can be retested, and not blame for stored state."""
        finding, ranks = verdict.finding, self._peers.size
        if finding is None or not finding.ranks or recomputer.weights_differ:
            return verdict
        tolerance = max(least_tolerance, self.tolerance or 0)
        disputes = recomputer.disputes(finding.ranks, tolerance)
        if not disputes or blames_most_nodes(self._scorer, finding.ranks, ranks):
            return verdict
        retest = Retest(self.replayer, self._peers, rounds, tolerance, self._diagnoser.rounding)
        return verdict._replace(finding=retest.run(finding, disputes))

    def _diagnose(self, disputes: list[Dispute], tolerance: float) -> dict[int, Diagnosis]:
        """By suspect. It ends at the first that is rounding, since the rest are smaller."""
        diagnoses: dict[int, Diagnosis] = {}
        has_compiled = _compat.compiled_graphs() != self._graphs
        for dispute in disputes[:_MOST_DIAGNOSES]:
            known = self._lasting_faults.get(dispute.suspect)
            diagnosis = known or self._diagnoser.diagnose(dispute, tolerance, has_compiled)
            if diagnosis.cause is Cause.ROUNDING:
                self._widen(diagnosis.noise)
                if dispute.distance > (wider := self.tolerance or 0) > tolerance:
                    # Other kernels may hide a fault that is larger than their rounding.
                    diagnosis = self._diagnoser.diagnose(dispute, wider, has_compiled)
            diagnoses[dispute.suspect] = diagnosis
            if diagnosis.cause is Cause.PERSISTENT:
                self._lasting_faults[dispute.suspect] = diagnosis
            if diagnosis.cause is Cause.ROUNDING:
                break
        return diagnoses

    def _after_vote(self, finding: Finding, diagnoses: dict[int, Diagnosis]) -> Finding:
        faults = (Cause.TRANSIENT, Cause.PERSISTENT)
        if faulty := {rank: each for rank, each in diagnoses.items() if each.cause in faults}:
            reasons = dict.fromkeys(each.reason for each in faulty.values())
            return finding._replace(
                ranks=sorted(faulty),
                reason="; ".join((finding.reason, *reasons)),
                reproducible=any(each.cause is Cause.PERSISTENT for each in faulty.values()),
            )
        unknown = (each.reason for each in diagnoses.values() if each.cause is Cause.UNKNOWN)
        unblamed = finding._replace(ranks=[], reason=next(unknown, finding.reason))
        return self._without_vote(unblamed, diagnoses)

    def _without_vote(self, finding: Finding, diagnoses: dict[int, Diagnosis]) -> Finding:
        harmless = (Cause.ROUNDING, Cause.HARMLESS)
        if not diagnoses or any(each.cause not in harmless for each in diagnoses.values()):
            return finding
        return finding._replace(ranks=[], reason=[*diagnoses.values()][-1].reason, cleared=True)

    def _widen(self, noise: float) -> None:
        tolerance = self._diagnoser.rounding.tolerance_for(noise)
        if tolerance > (self.tolerance or 0):
            self.tolerance = tolerance
            self._on_tolerance(tolerance, noise)

    def _own_epsilon(self) -> float:
        training = self._training
        types = [weight.dtype for weight in training.pass_weights() if weight is not None]
        casts = (kept.autocast for each in self.replayer.passes for _, kept in each)
        types += [dtype for enabled, dtype, _ in casts if enabled]
        in_products = epsilon_of(types, training.device)
        return max(in_products, epsilon_of_convolutions(training.module, training.device))
