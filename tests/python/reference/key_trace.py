"""Gives scenarios to the code that reads them, and reports the keys that this code asks for."""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[3]
PROGRAM = ROOT / "build/ringfault"
# Each scenario gets this unknown key, so its reader refuses it after the last key and runs nothing.
STOP = "stop_here"
GUARD = "import sys, ringfault._native as n; n.guard.Settings(sys.argv[1], None, [])"
# The second field of NCCL's table of functions is `init`, which reads the faults.
NCCL = f"""
import ctypes as c, os, sys
os.environ["RINGFAULT_FAULTS"] = sys.argv[1]
library = c.CDLL("{ROOT}/build/plugins/libnccl-net-ringfault.so")
init = (c.c_void_p * 2).in_dll(library, "ncclNetPlugin_v11")[1]
c.CFUNCTYPE(c.c_int, *[c.c_void_p] * 5)(init)(*[None] * 5)
"""
COMMANDS: dict[str, list[str | Path]] = {
    "run": [PROGRAM, "run", "--json"],
    "campaign": [PROGRAM, "campaign"],
    "plan": [PROGRAM, "plan"],
    "guard": [sys.executable, "-c", GUARD],
    "nccl": [sys.executable, "-c", NCCL],
}

Scenario = dict[str, Any]


@dataclass(frozen=True)
class Read:
    """One call of a `Table`'s method, as core/scenario/key_trace.hpp prints it."""

    type: str
    # False if the key had a value already. The fallback is then not used, and may be a dummy.
    is_default: bool
    fallback: str = ""
    # The least and the largest value, or the allowed names.
    limits: tuple[str, ...] = ()


@dataclass
class Trace:
    """What a reader did with one scenario. A key is named as in `faults.bit`."""

    # The first read of each key, which is the one that sets its default.
    reads: dict[str, Read] = field(default_factory=dict)
    # These include the keys of which the reader only asked whether they are given.
    asked: dict[str, None] = field(default_factory=dict)
    # True if the reader found nothing wrong before the key `STOP`.
    is_accepted: bool = False


def inline_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {inline_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline_toml, value)) + "]"
    return json.dumps(value)


def trace(reader: str, scenarios: list[Scenario]) -> list[Trace]:
    variables = os.environ | {"RINGFAULT_TRACE_KEYS": "1", "PYTHONPATH": str(ROOT / "python")}
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{number}.toml" for number in range(len(scenarios))]
        for name, scenario in zip(files, scenarios, strict=True):
            lines = (f"{key} = {inline_toml(value)}\n" for key, value in scenario.items())
            Path(folder, name).write_text("".join(lines) + f"{STOP} = 1\n")
        # Only `run` takes many scenarios in one process.
        batches = [files] if reader == "run" and files else [[name] for name in files]
        results = [
            subprocess.run(
                [*COMMANDS[reader], *batch],
                cwd=folder,
                env=variables,
                capture_output=True,
                text=True,
            )
            for batch in batches
        ]
    return parse("".join(result.stderr + result.stdout for result in results), len(scenarios))


def parse(output: str, count: int) -> list[Trace]:
    traces = [Trace() for _ in range(count)]
    for line in output.splitlines():
        # Other lines are messages, or are about a scenario that is stored in a results file.
        if not (number := re.match(r"key\t(\d+)\.toml", line)):
            continue
        current = traces[int(number[1])]
        _, _, table, key, state, kind, *details = line.split("\t")
        name = f"{table.replace('[0]', '')}.{key}".removeprefix(".")
        current.asked[name] = None
        if kind != "asked":
            read = Read(kind, state == "absent", "".join(details[:1]), tuple(details[1:]))
            current.reads.setdefault(name, read)
    if not all(each.asked for each in traces):
        raise RuntimeError(f"No key was read. Is the build up to date?\n{output}")
    for stopped in re.findall(rf"(\d+)\.toml:\d+: unknown key '{STOP}'", output):
        traces[int(stopped)].is_accepted = True
    return traces
