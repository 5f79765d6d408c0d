"""Scores the link doctor on simulated incidents. `make bench` runs this."""

import argparse
import json
import math
import statistics
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from link_incidents import OTHER_CAUSES, Incident, draw
from measure import BUILD, report

VIEWS = {"recording": ["recording.h5"], "corrected only": ["counters.csv", "train.log"]}
# The share of incidents in which the right port should come first.
LEAST_RIGHT = {"recording": 0.95, "corrected only": 0.90}
# Keep these for scoring, and tune on others.
FIRST_SEED = 100_000


@dataclass
class Answer:
    incident: Incident
    first: str | None
    blames: bool
    cause: str
    cost: dict[str, Any] | None
    # The ports that sorting by one counter would name.
    most_corrected: str
    most_lost: str | None


def corrections_of(port: dict[str, Any]) -> float:
    return float(port["pre_fec_ber"] or port["growth"]["corrected"]["increase"])


def ask(program: Path, folder: Path, files: list[str], incident: Incident) -> Answer:
    command = [str(program), "link", "doctor", "--json", *files]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        raise RuntimeError(done.stderr)
    result = json.loads(done.stdout)
    ports: list[dict[str, Any]] = result["ports"]
    if result["unread"] or not result["steps"]:
        raise RuntimeError(f"the doctor did not read it all: {done.stderr}")
    first = next(iter(result["suspects"]), None)
    cost = next((port["cost"] for port in ports if port["name"] == incident.port), None)
    lossy = [port for port in ports if port["crc_errors"]]
    return Answer(
        incident,
        first,
        blames=first is not None or done.returncode == 1,
        cause=result["cause"],
        cost=cost if cost and cost["basis"] == "fitted" else None,
        most_corrected=max(ports, key=corrections_of)["name"],
        most_lost=max(lossy, key=lambda port: port["crc_errors"])["name"] if lossy else None,
    )


def examine(
    program: Path, keep: Path | None, views: list[str], bad_link: bool, seed: int
) -> dict[str, Answer]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name) if keep is None else keep / f"{'bad' if bad_link else 'sound'}-{seed}"
        incident = draw(program, folder, seed, bad_link)
        return {view: ask(program, folder, VIEWS[view], incident) for view in views}


def share(outcomes: Iterable[bool]) -> tuple[float, str]:
    """The share that is true, and that in words with Wilson's 95% interval."""
    results = list(outcomes)
    hits, count, z = sum(results), len(results), 1.959964
    middle = (hits + z * z / 2) / (count + z * z)
    half = z * math.sqrt(hits * (count - hits) / count + z * z / 4) / (count + z * z)
    return hits / count, f"{hits} of {count} ({max(0, middle - half):.1%} to {middle + half:.1%})"


def report_incidents(view: str, answers: list[Answer]) -> None:
    right, words = share(one.first == one.incident.port for one in answers)
    report(f"first, {view}", words, f"at least {LEAST_RIGHT[view]:.0%}", right >= LEAST_RIGHT[view])
    _, wrong = share(one.first not in (None, one.incident.port) for one in answers)
    print(f"{'':<26}another port first: {wrong}")
    _, corrected = share(one.most_corrected == one.incident.port for one in answers)
    _, lost = share(one.most_lost == one.incident.port for one in answers)
    print(f"{'':<26}the port that corrects most: {corrected}; with most CRC errors: {lost}")
    fits = [(one.cost, one.incident.cost) for one in answers if one.cost is not None]
    if len(fits) > 1:
        ratios = [fit["slowdown"] / true for fit, true in fits]
        low, *_, high = statistics.quantiles(ratios, n=10)
        middle = statistics.median(ratios)
        print(f"{'':<26}fitted over true cost in {len(ratios)}: median {middle:.2f}, ", end="")
        print(f"and {low:.2f} to {high:.2f} in four of five")
        held, words = share(fit["interval"][0] <= true <= fit["interval"][1] for fit, true in fits)
        # Fewer incidents would often miss so narrow a target by chance.
        if len(answers) >= 2000:
            report(f"interval, {view}", words, "93% to 97%", 0.93 <= held <= 0.97)
        else:
            print(f"{'':<26}the interval holds the true cost: {words}")


def report_controls(view: str, answers: list[Answer]) -> None:
    blamed, words = share(one.blames for one in answers)
    report(f"blamed, {view}", words, "at most 1%", blamed <= 0.01)
    for cause in OTHER_CAUSES:
        said = Counter(one.cause for one in answers if one.incident.cause == cause)
        print(f"{'':<26}{cause}: said", ", ".join(f"{what} {n}" for what, n in said.most_common()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--incidents", type=int, default=200)
    parser.add_argument("--controls", type=int, default=200, help="runs without a bad link")
    parser.add_argument("--view", choices=VIEWS, action="append", help="by default, both")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--program", type=Path, default=BUILD / "ringfault")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the runs for the next call")
    options = parser.parse_args()
    views, first = options.view or list(VIEWS), options.first_seed
    print(f"Simulated, on 64 ranks, with seeds from {first} on.\n")
    parts = (True, options.incidents, report_incidents), (False, options.controls, report_controls)
    with ProcessPoolExecutor(options.jobs) as pool:
        for bad_link, count, summarize in parts:
            work = partial(examine, options.program.resolve(), options.keep, views, bad_link)
            answers = list(pool.map(work, range(first, first + count)))
            for view in views if answers else ():
                summarize(view, [by_view[view] for by_view in answers])


if __name__ == "__main__":
    main()
