"""A pytest plug-in: chooses the tests for the kit's device, and writes each result as it comes."""

import json
import os
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--kit-cases", type=Path, help="the file that gets a line for each test")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Writer(config.getoption("kit_cases")))


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    device = os.environ["RINGFAULT_TEST_DEVICE"]
    items[:] = [item for item in items if _device_of(item) == device]


def _device_of(item: pytest.Item) -> object:
    """`cuda` for a test that is skipped without a GPU, and else its parameter `device`."""
    if any("no GPU" in mark.kwargs.get("reason", "") for mark in item.iter_markers("skipif")):
        return "cuda"
    return item.callspec.params.get("device") if hasattr(item, "callspec") else None


class _Writer:
    def __init__(self, path: Path) -> None:
        self._path = path

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._write(report, 0)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self._write(report, report.duration)

    def _write(self, report: pytest.CollectReport | pytest.TestReport, seconds: float) -> None:
        failure = ""
        if isinstance(report.longrepr, tuple):
            failure = f"skipped: {report.longrepr[2].removeprefix('Skipped: ')}"
        elif not report.passed:
            lines = report.longreprtext.splitlines()
            errors = [line[1:].strip() for line in lines if line.startswith("E ")] or lines
            failure = "\n".join(errors[:20]) or report.outcome
        case = {
            "name": report.nodeid.rpartition("::")[2],
            "failure": failure,
            "details": {"seconds": round(seconds, 1)},
        }
        with self._path.open("a") as file:
            file.write(json.dumps(case) + "\n")
