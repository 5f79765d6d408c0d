"""The stages that run GoogleTest or pytest. A skipped test is a failed case."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpu_kit.machine import KIT
from gpu_kit.stage import Action, Case, Context

_GPU_TESTS = KIT / "tests/gpu_tests"


def gtests(pattern: str, *, names_device: bool = False, sanitizer: str = "") -> Action:
    """The tests of a --gtest_filter, in which {device} is `gpu`, or `emulator` in a rehearsal.

    With `names_device`, each test must record the property `device`, to show where it ran.
    `sanitizer` is a tool of compute-sanitizer, which a rehearsal leaves out.
    """

    def run_each(context: Context) -> Iterator[Case]:
        rehearsal = context.machine.rehearsal
        chosen = pattern.format(device="emulator" if rehearsal else "gpu")
        command: list[str | Path] = [_GPU_TESTS]
        listing = context.run("list", [*command, "--gtest_list_tests", f"--gtest_filter={chosen}"])
        if listing.failure:
            yield Case("the list of tests", listing.failure)
        if sanitizer and not rehearsal:
            command[:0] = ["compute-sanitizer", f"--tool={sanitizer}", "--error-exitcode=1"]
        names = _listed_tests(listing.stdout)
        for name in names:
            # A test that hangs leaves the later ones half of the time.
            share = 1 if name == names[-1] else 0.5
            yield _run_gtest(context, command, name, share, names_device)

    return run_each


def _listed_tests(listing: str) -> list[str]:
    suite, names = "", []
    for indent, word in re.findall(r"(?m)^( *)(\S+) *(?:#.*)?$", listing):
        if indent:
            names.append(suite + word)
        else:
            suite = word
    return names


def _run_gtest(
    context: Context, command: Sequence[str | Path], name: str, share: float, names_device: bool
) -> Case:
    """In a process of its own, since a process can load only one NCCL."""
    log = name.replace("/", "-")
    report = context.logs / f"{log}.json"
    flags = [f"--gtest_filter={name}", f"--gtest_output=json:{report}"]
    nccl = {"RINGFAULT_NCCL": context.machine.nccl} if context.machine.nccl else {}
    outcome = context.run(log, [*command, *flags], share, **nccl)
    if not report.exists():
        return Case(name, outcome.failure or "it left no report")
    (test,) = json.loads(report.read_text())["testsuites"][0]["testsuite"]
    device = test.get("device", "no known device" if names_device else context.machine.device)
    failure = outcome.failure
    if test.get("failures"):
        failure = test["failures"][0]["failure"]
    elif test["result"] != "COMPLETED":
        why = re.search(r": Skipped\n(.*)", outcome.stdout)
        failure = f"skipped: {why[1] if why else 'it is disabled'}"
    elif device != context.machine.device:
        failure = f"it ran on {device}"
    return Case(name, failure, details={"seconds": float(test["time"].removesuffix("s"))})


def pytests(*files: str) -> Action:
    """Those tests of these files under tests/python that are for a GPU."""

    def run_all(context: Context) -> Iterator[Case]:
        report = context.logs / "cases.jsonl"
        report.touch()
        flags = ["-p", "gpu_kit.pytest_cases", f"--kit-cases={report}", "-p", "no:cacheprovider"]
        flags += ["-v", f"--basetemp={context.logs / 'files'}", "--continue-on-collection-errors"]
        outcome = context.run(
            "pytest",
            [sys.executable, "-m", "pytest", *flags, *(KIT / "tests/python" / f for f in files)],
            PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
            RINGFAULT_TEST_DEVICE=context.machine.device,
        )
        cases = [Case(**json.loads(line)) for line in report.read_text().splitlines()]
        yield from cases
        explained = outcome.failure.startswith("exit") and any(case.failure for case in cases)
        if outcome.failure and not explained:
            yield Case("pytest", outcome.failure)

    return run_all
