"""A campaign on a user's model. Python trains, and C++ draws, judges and writes the results."""

import contextlib
import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from ringfault._native import InputError, RunError
from ringfault._native import faults as native
from ringfault._native.faults import Unit
from ringfault.torch import _compat
from ringfault.torch.checks.micro_batch import RandomState
from ringfault.torch.faults import ranks
from ringfault.torch.faults.injector import Injector
from ringfault.torch.faults.job import Job, weights_of
from ringfault.torch.faults.places import Place, Places, for_native
from ringfault.torch.faults.survey import Survey
from ringfault.torch.faults.training import Source, Training
from ringfault.torch.score_log import outlines_of

# NumPy takes no seed past 32 bits, and a job may add to its own.
_SEEDS = 2**31
_NOT_REPEATED = (
    "training does not repeat its bits, so damage is never `none`; "
    "see torch.use_deterministic_algorithms and the job's `state`"
)


def campaign(
    build: Callable[[int], Job],
    settings: str | os.PathLike[str] | None = None,
    *,
    text: str | None = None,
    changes: Iterable[str] = (),
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Runs a scenario's [campaign] on the job that `build(seed)` makes, and returns the summary.

    In a process group every rank calls it. Otherwise it starts the ranks of [cluster] itself.
    """
    source = Source(None if settings is None else os.fspath(settings), text, tuple(changes))
    _, nodes, gpus_per_node, _ = native.campaign_shape(source.native())
    if resume and out is None:
        raise InputError("resume needs the `out` of the campaign to go on with")
    path = None if out is None else Path(out).absolute()
    if not dist.is_initialized() and "TORCHELASTIC_RUN_ID" in os.environ:
        raise InputError("under torchrun, call init_process_group() before the campaign")
    journal = ranks.on_first(partial(_journal_of, path, resume, force))
    work = partial(_run, build, source, path, journal, force)
    if dist.is_initialized() or nodes * gpus_per_node == 1:
        return work()
    return ranks.launch(work, nodes * gpus_per_node)


def _journal_of(out: Path | None, resume: bool, force: bool) -> Path | None:
    if out is None:
        return None
    if out.exists() and not force:
        raise InputError(f"{out}: already exists; pass force=True to overwrite it")
    native.try_output(str(out))
    journal = out.with_name(f"{out.name}.journal")
    if journal.exists() and not resume:
        if not force:
            raise InputError(
                f"{journal}: holds an unfinished campaign; pass resume=True to go on, or "
                "force=True to start again"
            )
        journal.unlink()
    return journal


def _run(
    build: Callable[[int], Job], source: Source, out: Path | None, journal: Path | None, force: bool
) -> dict[str, Any]:
    device = torch.device(torch.cuda.current_device() if torch.cuda.is_available() else "cpu")
    with contextlib.ExitStack() as at_the_end:
        at_the_end.callback(RandomState(device).apply, device)
        run = _Campaign(build, source, at_the_end)
        # A traceback keeps `run` alive, and an open journal is locked against a resume.
        at_the_end.callback(run.scoring.close_journal)
        ranks.on_first(partial(run.scoring.open_journal, str(journal) if journal else None))
        ratios = run.time_checks()
        run.run_trials()
        run.run_clean()
        finish = partial(run.scoring.finish, run.facts, ratios, str(out) if out else None, force)
        summary: dict[str, Any] = json.loads(ranks.on_first(finish))
    if journal is not None:
        ranks.on_first(journal.unlink)
    return summary


def _common_places(places: Places) -> dict[str, list[Place]]:
    """Shards differ in size, and all ranks must draw the same trials. So the smallest counts."""
    by_rank = ranks.gather(places.by_site())
    return {
        site: [min(each) for each in zip(*(own[site] for own in by_rank), strict=True)]
        for site in by_rank[0]
    }


class _Campaign:
    def __init__(
        self, build: Callable[[int], Job], source: Source, at_the_end: contextlib.ExitStack
    ) -> None:
        self._seed, _, _, self._steps = native.campaign_shape(source.native())
        self._start = partial(Training, build, source=source)
        self._training = training = self._start(self._seed)
        places = for_native(_common_places(training.places))
        sites = native.campaign_sites(source.native(), places)
        # Damage is held against reruns with a rounding error in an activation, or else a gradient.
        survey = Survey(
            training.places, sites if training.places.compiled else [*sites, "activation"]
        )
        self._hooks = at_the_end.enter_context(contextlib.ExitStack())
        self._hooks.callback(survey.hold_hooks())
        reached = training.warm_up(self._steps, survey)
        with training.guarded() as guard:
            self._checks, self._gpus_per_node = list(guard.checks), guard.gpus_per_node
            checks_toml = guard.checks_toml
        job, device = training.job, training.places.device
        bare = training.places.ddp.module if training.places.ddp else job.model
        model = type(_compat.without_compile(bare)).__name__
        optimizer = ", ".join(type(each).__name__ for each in training.places.optimizers)
        about = [
            f"cluster.nodes={ranks.count() // self._gpus_per_node}",
            f"cluster.gpus_per_node={self._gpus_per_node}",
            f"pytorch.model={json.dumps(model)}",
            f"pytorch.optimizer={json.dumps(optimizer)}",
            f"pytorch.version={json.dumps(str(torch.__version__))}",
        ]
        size = sum(p.numel() for p in job.model.parameters())
        self.scoring = native.Campaign(
            source.native(),
            places,
            reached,
            outlines_of(self._checks),
            checks_toml,
            size,
            about,
        )
        self._design = self.scoring.design
        self.facts = native.Facts()
        self.facts.device = device.type
        self._hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
        self.facts.notes = [f"this campaign ran on the PyTorch model {model}"]
        self._said_at = time.monotonic()

    def time_checks(self) -> list[list[float]]:
        ratios: list[list[float]] = []
        for check in self._checks if self._design.cost_steps else ():
            self._say("timing the checks", len(ratios), len(self._checks))
            pair = partial(self._training.time_with_and_without, self.scoring.alone(check.name))
            measured = [pair(with_first=n % 2 == 1) for n in range(self._design.cost_steps)]
            ratios.append([1 + (ratio - 1) / check.every for ratio in measured])
        return ratios

    def run_trials(self) -> None:
        began, training, design = time.monotonic(), self._training, self._design
        by_step: dict[int, list[tuple[Unit, int]]] = {}
        for unit, nth in ((Unit.trial, 1), (Unit.repeat, design.repeat_every)):
            for number in self._missing(unit, range(0, design.trials, nth)):
                by_step.setdefault(design.step_of(number), []).append((unit, number))
        total, done = sum(map(len, by_step.values())), 0
        with training.guarded():
            to_the_start = training.bookmark()
            self._run_baseline({step + design.horizon for step in by_step})
            to_the_start()
            for step in range(1, self._steps + 1):
                if step in by_step:
                    go_back = training.bookmark()
                    for unit, number in by_step[step]:
                        self._say("trials", done, total)
                        self._run_trial(unit, number, go_back)
                        done += 1
                        go_back()
                training.advance()
        if ranks.gather(weights_of(training.job)) != self._final_weights:
            self.facts.exact, self.facts.notes = False, [*self.facts.notes, _NOT_REPEATED]
        if trials := sum(unit == Unit.trial for units in by_step.values() for unit, _ in units):
            self.facts.trials_per_second = trials / (time.monotonic() - began)

    def run_clean(self) -> None:
        self._hooks.close()
        del self._training
        numbers = self._missing(Unit.clean_run, range(self._design.clean_runs()))
        for done, number in enumerate(numbers):
            training = self._start(self._design.clean_seed(number) % _SEEDS)
            with training.guarded():
                for _ in range(self._design.clean_length(number)):
                    self._say("fault-free runs", done, len(numbers))
                    training.advance()
                stretch = training.take_stretch()
            ranks.on_first(partial(self.scoring.add_clean, number, stretch, self._hardware))

    def _run_baseline(self, ends: set[int]) -> None:
        training = self._training
        self._ends: dict[int, list[tuple[int, bool, float]]] = {}

        def after_step() -> None:
            self._say("fault-free run", training.done, self._steps)
            if training.done not in ends:
                return
            self._ends[training.done] = training.ending()
            for _, finite, loss in self._ends[training.done]:
                if not (finite and 0 < loss < math.inf):
                    raise RunError(
                        f"without a fault, the held-out loss after step {training.done} is {loss}; "
                        "damage is judged by finite weights and a positive loss"
                    )

        self._norms = training.advance_with_norms(self._steps, after_step)
        self._final_weights = ranks.gather(weights_of(training.job))
        fingerprint = f"{self._final_weights[0][0]:016x}"
        stretch = training.take_stretch()
        # The self-test may have given replay a tolerance.
        latest = {check.name: check for check in training.guard.checks}
        self.scoring.set_checks(outlines_of(latest.get(c.name, c) for c in self._checks))
        self.facts.notes += [
            f"the guard has left out {check.name}, which does not work with this job"
            for check in self._checks
            if check.name not in latest
        ]
        ranks.on_first(partial(self.scoring.add_baseline, stretch, fingerprint, self._hardware))

    def _run_trial(self, unit: Unit, number: int, go_back: Callable[[], None]) -> None:
        training, trial = self._training, self.scoring.draw(number)
        before = training.done
        try:
            with self._injector(trial.fault) as injector:
                norms = training.advance_with_norms(self._design.horizon + 1)
                loss = training.first_loss()
                stretch = training.take_stretch()
            end = training.ending()
        except Exception as error:
            error.add_note(f"in trial {number}, whose fault is {trial.fault}")
            raise
        tallies = ranks.gather(injector.tallies[0])
        trial.changed = sum(tally.changed for tally in tallies)
        trial.device = self._hardware
        node, healthy = trial.rank // self._gpus_per_node, self._ends[training.done]
        self.scoring.judge(trial, end, healthy, partial(self._rerun, go_back))
        if self._design.first_firing:
            finite = math.isfinite(loss) and all(math.isfinite(sum(each)) for each in norms[0])
            shift = tallies[trial.rank].first_shift
            self.scoring.score_first_firing(trial, node, stretch, shift, finite)
        usual = self._norms[before : training.done]
        ranks.on_first(partial(self.scoring.add_trial, unit, trial, node, stretch, norms, usual))

    def _rerun(self, go_back: Callable[[], None], fault: str) -> list[tuple[int, bool, float]]:
        go_back()
        with self._injector(fault):
            for _ in range(self._design.horizon + 1):
                self._training.advance()
            self._training.take_stretch()
        return self._training.ending()

    def _injector(self, fault: str) -> Injector:
        job, scenario = self._training.job, f"seed = {self._seed}\nfaults = [{fault}]"
        return Injector(job.model, job.optimizer, text=scenario, step=self._training.done)

    def _missing(self, unit: Unit, numbers: range) -> list[int]:
        return ranks.on_first(lambda: [n for n in numbers if not self.scoring.has(unit, n)])

    def _say(self, task: str, done: int, total: int) -> None:
        if ranks.rank() == 0 and time.monotonic() - self._said_at >= 10:
            self._said_at = time.monotonic()
            print(f"ringfault: {task}: {done:,} of {total:,}", file=sys.stderr, flush=True)
