"""Tests this machine's GPUs with ringfault, and writes result.json and logs.tar.gz into the folder
$OUT, or else the current one. The exit status is 0 only if every chosen stage passes."""

import argparse
import os
import sys
from pathlib import Path

from gpu_kit.machine import Machine
from gpu_kit.runner import run_stages
from gpu_kit.stage import Stage
from gpu_kit.stages import PARTS, VERSIONS

# The emulator and the CPU need longer than a GPU.
REHEARSAL_TIME_FACTOR = 10


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="stages or parts to run (default: the part main)")
    add("--without", action="append", default=[], metavar="STAGE", help="leave this stage out")
    add("--list", action="store_true", help="list the parts and their stages")
    add("--gpus", type=int, metavar="N", help="fail unless N GPUs are tested (default: all found)")
    add("--time-factor", type=float, metavar="F", help="multiply every stage's budget by F")
    add("--rehearse", action="store_true", help="try the kit on the CPU; this tests no GPU")
    arguments = parser.parse_args()
    stages = {stage.name for part in PARTS.values() for stage in part}
    for name in set(arguments.names) - {*stages, *PARTS, VERSIONS.name}:
        parser.error(f"there is no stage or part '{name}'; --list shows them")
    for name in set(arguments.without) - stages:
        parser.error(f"there is no stage '{name}' that can be left out; --list shows the stages")
    if arguments.gpus is not None and (arguments.gpus < 1 or arguments.rehearse):
        parser.error("--gpus must be 1 or more, and does not go with --rehearse")
    if arguments.time_factor is None:
        arguments.time_factor = REHEARSAL_TIME_FACTOR if arguments.rehearse else 1
    if not 0 < arguments.time_factor <= 1000:
        parser.error("--time-factor must be above 0, and at most 1000")
    return arguments


def chosen_stages(names: list[str]) -> list[Stage]:
    chosen = [
        stage
        for part, stages in PARTS.items()
        for stage in stages
        if part in names or stage.name in names
    ]
    return [VERSIONS, *chosen]


def list_stages() -> None:
    for part in PARTS:
        stages = chosen_stages([part])
        print(f"part {part}, at most {sum(stage.budget for stage in stages):.0f} s")
        for stage in stages:
            print(f"  {stage.name:<16}{stage.budget:>4.0f} s  {stage.purpose}")


def main() -> int:
    arguments = parse_arguments()
    if arguments.list:
        list_stages()
        return 0
    machine = Machine(arguments.rehearse, arguments.gpus)
    stages = chosen_stages(arguments.names or ["main"])
    stages = [stage for stage in stages if stage.name not in arguments.without]
    out = Path(os.environ.get("OUT") or ".").absolute()
    try:
        return 0 if run_stages(stages, machine, out, arguments.time_factor) else 1
    except OSError as error:
        print(f"run: cannot write the results or the logs: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
