"""What the benchmarks share."""

import json
import math
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

# The GPU kit has the programs in a folder of its own.
BUILD = Path(os.environ.get("RINGFAULT_BUILD") or Path(__file__).resolve().parent.parent / "build")


def json_from(command: list[str]) -> Any:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} ended with status {done.returncode}: {done.stderr}")
    return json.loads(done.stdout)


def peak_megabytes_of(command: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        # A child of this process would count PyTorch's pages as its own.
        peak = Path(folder) / "peak"
        json_from(["time", "--format=%M", f"--output={peak}", *command])
        return int(peak.read_text()) * 1024 / 1e6


def timed(command: list[str], folder: Path) -> tuple[str, float, float]:
    """Its output, its seconds and its peak megabytes. The link doctor's status 1 is no failure."""
    usage = folder / "usage"
    command = ["time", "--quiet", "--format=%e %M", f"--output={usage}", *command]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode > 1:
        raise RuntimeError(done.stderr)
    seconds, kibibytes = map(float, usage.read_text().split())
    return done.stdout, seconds, kibibytes * 1024 / 1e6


def ratio_of(above: list[float], below: list[float]) -> tuple[float, str]:
    """The median of the rounds' ratios, and that with their range in words."""
    ratios = sorted(one / other for one, other in zip(above, below, strict=True))
    ratio = statistics.median(ratios)
    return ratio, f"{ratio:.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f} in {len(ratios)} rounds)"


def share_of(hits: int, trials: int) -> str:
    """The count, with Wilson's 95% interval."""
    z = 1.96
    middle = (hits + z * z / 2) / (trials + z * z)
    half = z * math.sqrt(hits * (trials - hits) / trials + z * z / 4) / (trials + z * z)
    return f"{hits} of {trials} ({100 * (middle - half):.1f} to {100 * (middle + half):.1f}%)"


def report(name: str, figures: str, target: str, met: bool | None) -> None:
    verdict = "not judged" if met is None else "met" if met else "MISSED"
    print(f"{name:<26}{figures}\n{'':<26}target {target}: {verdict}", flush=True)
