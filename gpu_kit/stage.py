"""A stage is a function that yields cases. A case is one test or one measurement."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpu_kit import process
from gpu_kit.machine import Machine


@dataclass(frozen=True)
class Case:
    """`failure` is empty if the case passed. `note` is for people, and `details` for programs."""

    name: str
    failure: str = ""
    note: str = ""
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Context:
    """What a stage works with. Files in `logs` are archived, and those in `scratch` are not."""

    machine: Machine
    logs: Path
    scratch: Path
    deadline: float

    def run(
        self, name: str, command: Sequence[str | Path], share: float = 1, **variables: str
    ) -> process.Outcome:
        """The command may take that share of the time that the stage has left."""
        environment = self.machine.environment() | {"TMPDIR": str(self.scratch)} | variables
        seconds = share * (self.deadline - time.monotonic())
        return process.run(command, environment, self.scratch, self.logs / name, seconds)


Action = Callable[[Context], Iterator[Case]]


@dataclass(frozen=True)
class Stage:
    """`budget` is in seconds. A stage also gets the time that the stages before it left unused."""

    name: str
    budget: float
    action: Action
    purpose: str
    # Whether it tests one GPU after the other, and so gets its budget for each.
    for_each_gpu: bool = False
