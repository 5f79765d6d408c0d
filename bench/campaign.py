"""Measures `ringfault campaign` beside two PyTorch scripts, on one core. `make bench` runs this."""

import os
import statistics
import tempfile
import time

import torch
import torch_trials
from main import EXAMPLE
from measure import BUILD, json_from, peak_megabytes_of, ratio_of, report

ROUNDS, STEPS, HORIZON, TRIALS = 3, 200, 20, 150


def campaign_command(trials: int, *changes: str) -> list[str]:
    """By default: the example model, three checks, and single flips in gradients and weights."""
    keys = f"campaign={{trials={trials}, horizon={HORIZON}, clean_steps=0, cost_steps=0}}"
    sets = [f"--set={change}" for change in (keys, "cluster.device=cpu", *changes)]
    return [str(BUILD / "ringfault"), "campaign", os.devnull, "--json", "--threads=1", *sets]


def compare_rates() -> None:
    bare, checked, from_zero, forked = [], [], [], []
    for _ in range(ROUNDS):
        bare.append(json_from(campaign_command(TRIALS, "checks={}"))["trials_per_second"])
        from_zero.append(torch_trials.rate_from_step_zero(EXAMPLE, STEPS, HORIZON, timed=2))
        forked.append(torch_trials.rate_from_snapshots(EXAMPLE, STEPS, HORIZON, TRIALS, timed=12))
        checked.append(json_from(campaign_command(TRIALS))["trials_per_second"])
    for name, theirs, target in (("from step 0", from_zero, 15), ("from snapshots", forked, 2)):
        for label, ours in (("no checks", bare), ("3 checks", checked)):
            ratio, words = ratio_of(ours, theirs)
            figures = (
                f"ringfault {statistics.median(ours):.2f} trials/s, "
                f"PyTorch without checks {statistics.median(theirs):.3f}: {words}"
            )
            report(f"{label}, {name}", figures, f"{target}x", ratio >= target)


def seconds_and_megabytes(trials: int) -> tuple[float, float]:
    """On a model so small that any cost of the bookkeeping shows."""
    tiny = ("model={layers=1, width=12, heads=2, context=8}", "data.held_out_sequences=8")
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        peak = peak_megabytes_of([*campaign_command(trials, *tiny), f"--out={folder}/c.h5"])
        return time.perf_counter() - start, peak


def compare_growth() -> None:
    (short, low), (long, high) = seconds_and_megabytes(500), seconds_and_megabytes(5000)
    figures = f"500 in {short:.1f} s and {low:.1f} MB, 5,000 in {long:.1f} s and {high:.1f} MB"
    met = long <= 11 * short and high <= 1.1 * low
    report("ten times the trials", figures, "11 times as long, in flat memory", met)


def main() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    print(f"Measured on one core, beside PyTorch {torch.__version__}.\n")
    compare_rates()
    compare_growth()


if __name__ == "__main__":
    main()
