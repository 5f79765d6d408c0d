"""result.json, the archive of logs and the table. Both files are whole at every moment."""

import dataclasses
import json
import socket
import tarfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gpu_kit.machine import Machine
from gpu_kit.stage import Case

_VERSION = 1
_FAILURES_SHOWN = 4
_FAILURE_CHARACTERS = 200


class Report:
    """Each row of the table is printed when its stage ends."""

    def __init__(self, stages: Sequence[str], machine: Machine, out: Path, logs: Path) -> None:
        self._machine, self._out, self._logs = machine, out, logs
        self._success = "rehearsed" if machine.rehearsal else "passed"
        self._started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        self._run_began = self._stage_began = time.monotonic()
        self._stages: dict[str, dict[str, Any]] = {
            name: {"name": name, "status": "not run", "seconds": 0, "cases": []} for name in stages
        }
        out.mkdir(parents=True, exist_ok=True)
        (out / "logs.tar.gz").unlink(missing_ok=True)
        self._write("running")
        if machine.rehearsal:
            print("REHEARSAL on the CPU. It tests the kit, and no GPU.\n")
        print(f"{'stage':<12}{'result':<11}{'cases':>7}{'seconds':>9}", flush=True)

    def begin(self, stage: str) -> None:
        self._stage_began = time.monotonic()
        self._stages[stage]["status"] = "running"
        self._write("running")

    def add(self, stage: str, case: Case) -> None:
        self._stages[stage]["cases"].append(dataclasses.asdict(case))
        self._write("running")

    def end(self, stage: str) -> None:
        entry = self._stages[stage]
        failed = not entry["cases"] or any(case["failure"] for case in entry["cases"])
        entry["status"] = "failed" if failed else self._success
        entry["seconds"] = round(time.monotonic() - self._stage_began, 1)
        self._write("running")
        partial = self._out / "logs.partial"
        with tarfile.open(partial, "w:gz", compresslevel=6) as archive:
            archive.add(self._logs, "logs")
        partial.replace(self._out / "logs.tar.gz")
        _print_row(entry)

    def finish(self) -> bool:
        """Whether every stage succeeded."""
        for entry in self._stages.values():
            if entry["status"] == "not run":
                _print_row(entry)
        good = sum(entry["status"] == self._success for entry in self._stages.values())
        succeeded = good == len(self._stages)
        self._write(self._success if succeeded else "failed")
        where = "in a rehearsal without a GPU"
        if not self._machine.rehearsal:
            where = f"on {self._machine.found_gpus} GPU{'s' * (self._machine.found_gpus != 1)}"
        verdict = self._success if succeeded else "FAILED"
        print(f"\n{verdict}: {good} of {len(self._stages)} stages succeeded {where}.")
        print(f"result.json and logs.tar.gz are in {self._out}")
        return succeeded

    def _write(self, status: str) -> None:
        result = {
            "version": _VERSION,
            "status": status,
            "passed": status == "passed",
            "rehearsal": self._machine.rehearsal,
            "host": socket.gethostname(),
            "gpus": self._machine.found_gpus,
            "started": self._started,
            "seconds": round(time.monotonic() - self._run_began, 1),
            "stages": list(self._stages.values()),
        }
        partial = self._out / "result.partial"
        partial.write_text(json.dumps(result, indent=1) + "\n")
        partial.replace(self._out / "result.json")


def _print_row(entry: dict[str, Any]) -> None:
    cases = entry["cases"]
    failures = [
        f"{case['name']}: {' '.join(case['failure'].split())[:_FAILURE_CHARACTERS]}"
        for case in cases
        if case["failure"]
    ]
    status = "FAILED" if entry["status"] == "failed" else entry["status"]
    counts = f"{len(cases) - len(failures)}/{len(cases)}"
    lines = [f"{entry['name']:<12}{status:<11}{counts:>7}{entry['seconds']:>9.1f}"]
    lines += [f"{case['name']}: {case['note']}" for case in cases if case["note"]]
    lines += failures[:_FAILURES_SHOWN]
    if len(failures) > _FAILURES_SHOWN:
        lines.append(f"and {len(failures) - _FAILURES_SHOWN} more failures")
    print("\n    ".join(lines), flush=True)
