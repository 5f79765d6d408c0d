"""Whether recovery blames the right node, and whether the risk that it reports is calibrated."""

import math
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from measure import BUILD, json_from, report, share_of

TINY = """
model = { layers = 1, width = 16, heads = 2, context = 8 }
cluster = { device = "cpu" }
data = { held_out_sequences = 4 }
"""
# The fault's site and the check that sees it. A race at either looks like a GPU's fault at first.
SYMPTOMS = {
    "gradient": "replay = { every = 1 }",
    "reduced": "fingerprint = { every = 1 }",
}


def runs_of(scenario: str, seeds: Iterable[int]) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        path = Path(folder) / "scenario.toml"
        path.write_text(TINY + scenario)
        command = [str(BUILD / "ringfault"), "run", str(path), "--json", "--threads=1", "--set"]
        return list(pool.map(lambda seed: json_from([*command, f"seed={seed}"]), seeds))


def measure_blame(site: str, seeds: range) -> None:
    def runs_with(where: str) -> list[Any]:
        return runs_of(
            f"""train = {{ steps = 150, micro_batch = 2 }}
            checks = {{ {SYMPTOMS[site]} }}
            [[faults]]
            site = "{site}"
            tensor = "ln_f.bias"
            bit = 22
            lifetime = "intermittent"
            {where}""",
            seeds,
        )

    def firings(run: Any) -> int:
        return sum(fault["firings"] for fault in run["faults"])

    for name, where in {
        "one rank": "rank = 2\nprobability = 0.03",
        "all ranks": "probability = 0.0075",
    }.items():
        races = [run for run in runs_with(f"scope = 'race'\n{where}") if firings(run) >= 3]
        good = sum(not run["stopped"] and not run["lost_nodes"] for run in races)
        figures = f"{share_of(good, len(races))} finish with no node out"
        report(f"race, {site}, {name}", figures, "95%", good >= 0.95 * len(races))
    gpus = [run for run in runs_with("rank = 2\nprobability = 0.03") if firings(run) >= 1]
    good = sum(not run["stopped"] and run["lost_nodes"] == [2] for run in gpus)
    figures = f"{share_of(good, len(gpus))} lose exactly that node"
    report(f"bad GPU, {site}", figures, "95%", good >= 0.95 * len(gpus))


def measure_risk(probability: float, kept: int, seeds: range) -> None:
    """Few checkpoints are kept, so that many walks end with a risk that is worth counting."""
    start = 20 * kept
    runs = runs_of(
        f"""checks = {{ replay = {{ every = 10 }} }}
        [train]
        steps = {start + round(20 / probability)}
        micro_batch = 1
        keep_checkpoints = {kept}
        [[faults]]
        rank = 2
        step = {start}
        tensor = "ln_f.bias"
        bit = 22
        lifetime = "intermittent"
        probability = {probability}""",
        seeds,
    )
    expected, missed, walks = 0.0, 0, 0
    for run in runs:
        if not run["recoveries"]:
            continue
        rollback = run["recoveries"][0]
        own_work = [hit["step"] for hit in run["injections"] if hit["audit_of"] is None]
        walks += 1
        expected += rollback["remaining_risk"]
        missed += any(step <= rollback["walk"]["reached"] for step in own_work)
    report(
        f"risk at p = {probability}",
        f"{share_of(missed, walks)} fired before the walk's end; the risks sum to {expected:.1f}",
        "within two standard deviations",
        abs(missed - expected) <= 2 * math.sqrt(max(expected, 1)),
    )


if __name__ == "__main__":
    first_seed = int(sys.argv[1]) if len(sys.argv) > 1 else 1001
    hundred = range(first_seed, first_seed + 100)
    for fault_site in SYMPTOMS:
        measure_blame(fault_site, hundred)
    measure_risk(0.1, 5, hundred)
    measure_risk(0.01, 25, hundred)
