"""Time and memory of each command at one size and at ten times that, on one thread."""

import shlex
import tempfile
from pathlib import Path

from measure import BUILD, report, timed

TINY = "--threads=1 --set model={layers=1,width=16,heads=2,context=8}"
CAMPAIGN = "--set campaign.clean_steps=1000 --set campaign.cost_steps=0"
# Room for noise above ten times.
MOST_GROWTH = 13
# A ring of N ranks sends 2N(N - 1) messages, and each is really sent.
MOST_GROWTH_WITH_RANKS = 100

# What grows, its smaller size, and the commands, in which N is the size.
JOBS = [
    ("ranks", 16, [f"run bad-gpu {TINY} --set cluster.nodes=N --out N.h5"]),
    (
        "steps",
        2000,
        [f"run bad-gpu {TINY} --set train.steps=N --out N.h5", "report N.h5 -o N.html"],
    ),
    (
        "trials",
        300,
        [
            f"campaign quick {TINY} {CAMPAIGN} --set campaign.trials=N --out N.h5",
            "thresholds N.h5",
            "report N.h5 -o N.html",
        ],
    ),
    (
        "nodes",
        1250,
        ["sim 100000-gpus --set cluster.nodes=N --set links.0.from=3"],
    ),
    (
        "ports",
        64,
        [
            "sim slow-steps --threads=1 --set cluster.nodes=N --record N.h5",
            "link doctor N.h5",
            "report N.h5 -o N.html",
        ],
    ),
]


def cost_of(command: str, size: int, folder: Path) -> tuple[float, float]:
    words = shlex.split(command.replace("N", str(size)))
    _, seconds, megabytes = timed([str(BUILD / "ringfault"), *words], folder)
    return seconds, megabytes


def main() -> None:
    for what, size, commands in JOBS:
        most = MOST_GROWTH_WITH_RANKS if what == "ranks" else MOST_GROWTH
        with tempfile.TemporaryDirectory() as name:
            for command in commands:
                short, low = cost_of(command, size, Path(name))
                long, high = cost_of(command, 10 * size, Path(name))
                figures = f"{size:,} in {short:.2f} s and {low:.0f} MB, "
                figures += f"{10 * size:,} in {long:.2f} s and {high:.0f} MB"
                # `time` counts hundredths of a second.
                met = long <= most * (short + 0.01) and high <= MOST_GROWTH * low
                title = f"{what}: {command.split(' ')[0]}"
                report(
                    title, figures, f"{most} times as long, in {MOST_GROWTH} times the memory", met
                )


if __name__ == "__main__":
    main()
