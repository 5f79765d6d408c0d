"""Runs stages one after another, and goes on after a failure."""

import signal
import tempfile
import time
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpu_kit.machine import Machine
from gpu_kit.report import Report
from gpu_kit.stage import Case, Context, Stage


def run_stages(stages: Sequence[Stage], machine: Machine, out: Path, time_factor: float) -> bool:
    """Whether all of them passed. Without a GPU, only the first stage runs, unless it rehearses."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="gpu-kit-", ignore_cleanup_errors=True) as name:
        logs, scratch = Path(name, "logs"), Path(name, "scratch")
        report = Report([stage.name for stage in stages], machine, out, logs)
        deadline = time.monotonic()
        for stage in stages:
            turns = max(1, machine.found_gpus) if stage.for_each_gpu else 1
            deadline += stage.budget * turns * time_factor
            context = Context(machine, logs / stage.name, scratch / stage.name, deadline)
            context.logs.mkdir(parents=True)
            context.scratch.mkdir(parents=True)
            if not _run_stage(stage, context, report):
                break
            if machine.found_gpus == 0 and not machine.rehearsal:
                break
        return report.finish()


def _run_stage(stage: Stage, context: Context, report: Report) -> bool:
    """False if the run was interrupted."""
    report.begin(stage.name)
    try:
        for case in _cases_of(stage, context):
            report.add(stage.name, case)
    except KeyboardInterrupt:
        report.add(stage.name, Case(stage.name, "the run was interrupted"))
        return False
    finally:
        report.end(stage.name)
    return True


def _cases_of(stage: Stage, context: Context) -> Iterator[Case]:
    count = 0
    try:
        for case in stage.action(context):
            count += 1
            yield case
    except Exception as error:
        # Output that was not understood, most likely. The later stages may still work.
        (context.logs / "runner.err").write_text(traceback.format_exc())
        yield Case(stage.name, f"the runner failed: {error!r}")
    else:
        if count == 0:
            yield Case(stage.name, "no test ran")
