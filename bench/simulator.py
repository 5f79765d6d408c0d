"""Measures the simulator's running time and memory. `make bench` runs this."""

import os
import time

from measure import BUILD, json_from, peak_megabytes_of, report

AT_SCALE = ["cluster.nodes=100000", "sim.steps=100000"]
BAD_LINKS = "links=[{{from=[1, 20000, 40000, 60000, 80000], post_fec_ber={}}}]"


def sim_command(*changes: str) -> list[str]:
    sets = [f"--set={change}" for change in changes]
    return [str(BUILD / "ringfault"), "sim", os.devnull, "--json", *sets]


def measure_fast_engine() -> None:
    runs = []
    for ber in (1e-12, 1e-10, 1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-2, 0.5):
        start = time.perf_counter()
        megabytes = peak_megabytes_of(sim_command(*AT_SCALE, BAD_LINKS.format(ber)))
        runs.append((time.perf_counter() - start, ber, megabytes))
    (seconds, ber, _), megabytes = max(runs), max(run[2] for run in runs)
    figures = f"{min(runs)[0]:.1f} to {seconds:.1f} s (BER {ber:g}), at most {megabytes:.0f} MB"
    report("100,000 ranks and steps", figures, "10 s and 500 MB", seconds < 10 and megabytes < 500)


def compare_engines() -> None:
    changes = ["cluster.nodes=256", "sim.steps=4", "network.timeout=1ms"]
    changes.append("links=[{from=[1, 50, 100, 150, 200], post_fec_ber=1e-8}]")
    start = time.perf_counter()
    simgrid = json_from(sim_command(*changes, "sim.engine=simgrid"))
    # It also times the clean all-reduce.
    seconds = (time.perf_counter() - start) / 5
    fast = json_from(sim_command(*changes, "sim.engine=fast"))
    gap = abs(fast["slowdown"] / simgrid["slowdown"] - 1)
    figures = f"{seconds:.2f} s an all-reduce; the fast engine's slowdown differs by {gap:.0e}"
    report("SimGrid, 256 ranks", figures, "2 s, and 2%", seconds < 2 and gap < 0.02)


if __name__ == "__main__":
    measure_fast_engine()
    compare_engines()
