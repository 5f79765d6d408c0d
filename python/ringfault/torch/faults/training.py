"""A job under a guard that only records, in stretches that can be run again."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ringfault._native import InputError
from ringfault._native import faults as native
from ringfault.torch.faults import ranks
from ringfault.torch.faults.gradient_norms import Meter, Norms
from ringfault.torch.faults.job import Job, Snapshot, evaluate, seed_everything, weights_of
from ringfault.torch.faults.places import Places
from ringfault.torch.faults.survey import Reached, Survey
from ringfault.torch.guard import Guard
from ringfault.torch.records import StepRecord

# DDP lays its buckets out anew after its first step, which changes the order of its sums.
_WARM_UP_STEPS = 2
# A smaller budget would sample by the measured time, and a campaign must repeat.
_ONLY_RECORDS = ("recovery.enabled=false", "guard.budget=1")


@dataclass(frozen=True)
class Source:
    """A scenario, as a guard takes it."""

    path: str | None
    text: str | None
    changes: tuple[str, ...]

    def native(self) -> native.Settings:
        return native.Settings(self.path, self.text, self.changes)


class _NoGuard:
    def loss(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)


class Training:
    """All methods are collective."""

    def __init__(self, build: Callable[[int], Job], seed: int, source: Source) -> None:
        seed_everything(seed)
        self.job, self._seed, self._source = build(seed), seed, source
        if not isinstance(self.job, Job):
            raise InputError(f"the function that builds the job gave {type(self.job)}, and no Job")
        self.places = Places(self.job.model, self.job.optimizer)
        is_sharded = any(hasattr(p, "to_local") for p in self.places.parameters.values())
        if self.places.ddp is None and not is_sharded and ranks.count() > 1:
            raise InputError(
                "with several ranks, the job's model must be DistributedDataParallel or sharded "
                "by FSDP2"
            )
        if len(set(ranks.gather(tuple(self.places.parameters)))) > 1:
            raise InputError("a campaign needs the same model on all ranks, and so no pipeline")
        self.done = 0
        self._records: list[StepRecord] = []

    def warm_up(self, most_steps: int, survey: Survey) -> Reached:
        """Trains until the survey has seen an update, and then goes back to the start."""
        start = Snapshot(self.job, self.places)
        try:
            self._train_until_an_update(most_steps)
        finally:
            survey.stop()
        reached = survey.finish()
        start.restore()
        return reached

    @contextlib.contextmanager
    def guarded(self, *changes: str) -> Iterator[Guard]:
        self.guard = Guard(
            self.job.model,
            self.job.optimizer,
            self._source.path,
            text=self._source.text,
            changes=[*self._source.changes, *_ONLY_RECORDS, *changes],
            scaler=self.job.scaler,
            step=self.done,
            on_record=self._records.append,
        )
        # Closing is collective, which after an error on one rank would hang.
        yield self.guard
        self.guard.close()
        self._records.clear()

    def advance(self) -> None:
        self.done += 1
        self._step(self.done, self.guard)
        self.guard.step()

    def advance_with_norms(
        self, steps: int, after: Callable[[], None] = lambda: None
    ) -> list[Sequence[Norms]]:
        """Returns the gradients' norms, by step and then by rank."""
        norms = []
        with contextlib.closing(Meter(self.places)) as meter:
            for _ in range(steps):
                self.advance()
                norms.append(meter.take())
                after()
        return list(zip(*ranks.gather(norms), strict=True))

    def first_loss(self) -> float:
        """The ranks' mean loss in the first step since the last stretch was taken."""
        self.guard.flush()
        return self._records[0].loss

    def take_stretch(self) -> native.Stretch:
        """What the checks said since this was last called."""
        self.guard.flush()
        alarms = [(a.step, a.check, a.nodes, a.cleared) for r in self._records for a in r.alarms]
        stretch = native.Stretch([record.scores for record in self._records], alarms)
        self._records.clear()
        return stretch

    def bookmark(self) -> Callable[[], None]:
        """Returns what sets training and its checks back to here."""
        self.take_stretch()
        done, snapshot, memory = self.done, Snapshot(self.job, self.places), self.guard.memory()

        def go_back() -> None:
            self.take_stretch()
            snapshot.restore()
            self.guard.restore(memory, done)
            self.done = done

        return go_back

    def ending(self) -> list[tuple[int, bool, float]]:
        seed_everything(self._seed)
        return ranks.gather((*weights_of(self.job), evaluate(self.job, self.places)))

    def time_with_and_without(self, checks: str, with_first: bool) -> float:
        """The ratio of one step's time under these checks to that under none, on rank 0.

        Both have a guard, whose own work in every step is no check's.
        """
        start = Snapshot(self.job, self.places)
        seconds = {}
        for checked in (with_first, not with_first):
            with self.guarded(checks if checked else "checks={}"):
                # The first step has the self-test, and the second the first's last checks.
                for _ in range(2):
                    ranks.barrier(self.places.device)
                    began = time.perf_counter()
                    self.advance()
                    ranks.barrier(self.places.device)
                    seconds[checked] = time.perf_counter() - began
            start.restore()
            self.done = 0
        return seconds[True] / seconds[False]

    def _train_until_an_update(self, most_steps: int) -> None:
        """GradScaler skips the first updates, and before one the optimizer has no state."""
        waiting = set(self.places.optimizers)
        with contextlib.ExitStack() as stack:
            for optimizer in self.places.optimizers:
                hook = optimizer.register_step_post_hook(lambda done, *_: waiting.discard(done))
                stack.enter_context(hook)
            for number in range(1, most_steps + 1):
                self._step(number, _NoGuard())
                if number >= _WARM_UP_STEPS and not waiting:
                    return

    def _step(self, number: int, guard: Guard | _NoGuard) -> None:
        seed_everything(self._seed, number, ranks.rank())
        self.job.step(number, guard)
