"""Guards a training script as it is: torchrun ... -m ringfault.torch [OPTIONS] SCRIPT [ARGS]"""

import argparse
import re
import runpy
import sys
from pathlib import Path

from ringfault.torch import AttachedGuard, InputError, RunError, Stopped, attach
from ringfault.torch.faults.drill import Drill


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "torchrun ... -m ringfault.torch",
        description="Runs a PyTorch training script under ringfault's checks, without editing it.\n"
        "These options go before SCRIPT, since everything after SCRIPT is for the script.",
        epilog="example:\n"
        "  torchrun --nproc-per-node 8 -m ringfault.torch --observe train.py --lr 3e-4\n\n"
        "A rank exits with the script's own status, with 2 for bad input, and with 3 if an alarm\n"
        "has stopped the job or the job must not run.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--settings",
        metavar="FILE",
        help="read the settings from this TOML file, and inject any [[faults]] in it",
    )
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="change a key of the settings, as in guard.budget=0.05; may be repeated",
    )
    parser.add_argument(
        "--observe", action="store_true", help="print and record alarms, and train on"
    )
    parser.add_argument(
        "--node-actions",
        choices=("dry_run", "execute", "drill"),
        default="dry_run",
        help="whether a blamed node is really taken out, as [nodes] says",
    )
    parser.add_argument(
        "-m", "--module", action="store_true", help="SCRIPT is the name of a module"
    )
    parser.add_argument("script", metavar="SCRIPT", help="the training script")
    parser.add_argument(
        "arguments", metavar="ARGS", nargs=argparse.REMAINDER, help="for the script"
    )
    return parser


def _misplaced_option(arguments: list[str]) -> str | None:
    """A job that was meant only to observe would be stopped by an alarm."""
    ours = re.search(
        r"(^| )(--observe|--node-actions|--set[ =](guard|checks)\.)", " ".join(arguments)
    )
    return ours[2].split()[0].partition("=")[0] if ours else None


def _run(script: str, is_module: bool, guard: AttachedGuard) -> None:
    try:
        if is_module:
            runpy.run_module(script, run_name="__main__", alter_sys=True)
        else:
            sys.path[0] = str(Path(script).resolve().parent)
            runpy.run_path(script, run_name="__main__")
    except SystemExit as ending:
        if ending.code not in (None, 0):
            guard.finish_early()
            raise
    guard.finish()


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if not options.module and not Path(options.script).exists():
        parser.error(f"{options.script}: there is no such script")
    try:
        guard = attach(
            options.settings,
            observe=options.observe,
            node_actions=options.node_actions,
            changes=options.set,
        )
    except InputError as error:
        parser.exit(2, f"ringfault: {error}\n")
    if option := _misplaced_option(options.arguments):
        guard.note(
            f"warning: {option} stands after the script's name, so it goes to the script and not "
            "to the guard"
        )
    drill = None
    if guard.has_faults:
        drill = Drill(
            options.settings, options.set, guard.state_dir / "faults", guard.optimizers_made
        )
    # As Python sets them up for the script, which may pass them on to parse its arguments.
    sys.argv = [options.script, *sys.argv[len(sys.argv) - len(options.arguments) :]]
    try:
        _run(options.script, options.module, guard)
    except Stopped:
        if drill is not None:
            drill.report()
        raise
    except (InputError, RunError) as error:
        guard.detach()
        parser.exit(2 if isinstance(error, InputError) else 3, f"ringfault: {error}\n")
    if drill is not None:
        drill.report()


if __name__ == "__main__":
    main()
