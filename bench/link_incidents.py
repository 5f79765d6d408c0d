"""Simulated incidents on 64 ranks, and the files that an operator would have of each."""

import json
import math
import random
import subprocess
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import h5py

RANKS = 64
LEAST_COST, MOST_COST = 0.02, 0.10
OTHER_CAUSES = ("congestion", "compute", "host", "traffic", "none")
START = datetime(2026, 3, 2, 9, tzinfo=UTC).timestamp()

Table = dict[str, Any]


def toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml_value(one)}" for key, one in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(toml_value(one) for one in value) + "]"
    return json.dumps(value)


def toml_table(table: Table) -> str:
    return "".join(f"{key} = {toml_value(value)}\n" for key, value in table.items())


@dataclass
class Incident:
    """The truth, which the doctor never sees."""

    cause: str
    port: str | None = None
    cost: float = 0


class Drawer:
    def __init__(self, program: Path, folder: Path, seed: int) -> None:
        self.program, self.folder, self.random = program, folder, random.Random(seed)
        self.compute = self.between(0.5, 3)
        self.steps = round(self.random.uniform(1800, 3600) / self.compute)
        self.links: list[Table] = [self.harmless(rank, 1e-11, 1e-8) for rank in range(RANKS)]
        self.scenario: Table = {
            "seed": seed,
            "cluster": {"nodes": RANKS},
            "network": {"timeout": self.random.choice(["10ms", "268ms", "4.29s"])},
            "sim": {
                "engine": "fast",
                "mapping": "random",
                "steps": self.steps,
                "compute_time": f"{self.compute}s",
                "gradient_size": f"{round(self.compute * self.between(2000, 8000))}MB",
                "jitter": self.random.uniform(0.02, 0.15),
            },
        }
        # A step of twice the length now and then, as evaluation or a checkpoint makes it.
        if self.random.random() < 0.5:
            self.scenario["checks"] = {"replay": {"every": self.random.randint(40, 400)}}

    def between(self, low: float, high: float) -> float:
        return math.exp(self.random.uniform(math.log(low), math.log(high)))

    def spells(self) -> Table:
        episode = f"{self.between(10, 120)}s"
        return {"probability": self.random.uniform(0.1, 0.5), "episode": episode}

    def harmless(self, rank: int, low: float, high: float) -> Table:
        return {"from": rank, "pre_fec_ber": self.between(low, high)}

    def some_ranks(self, least: int, most: int) -> list[int]:
        return self.random.sample(range(RANKS), self.random.randint(least, most))

    def add_busy_spells(self, ranks: list[int]) -> None:
        self.scenario["sim"]["busy"] = self.spells() | {"all_reduces": self.random.randint(2, 3)}
        self.links += [self.harmless(rank, 1e-8, 4e-8) | {"when_busy": True} for rank in ranks]

    def add_slow_gpu(self) -> None:
        first = round(self.steps * self.random.uniform(0.2, 0.8))
        factor = self.random.uniform(1.05, 1.15) + 2 * self.scenario["sim"]["jitter"]
        rank = self.random.randrange(RANKS)
        self.scenario["slow_gpus"] = [{"rank": rank, "factor": factor, "from_step": first}]

    def simulate(self, links: list[Table], *flags: str) -> Any:
        text = toml_table(self.scenario) + "".join(f"[[links]]\n{toml_table(one)}" for one in links)
        command = [str(self.program), "sim", "/dev/stdin", "--json", *flags]
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return json.loads(done.stdout)

    def record(self) -> None:
        self.simulate(self.links, f"--record={self.folder / 'recording.h5'}")
        export(self.folder, self.random)

    def with_bad_link(self) -> Incident:
        """Several harmless ports correct more than the bad one, and up to two lose some frames."""
        sender, *decoys = self.some_ranks(6, 8)
        for rank in decoys[:4]:
            spells = self.spells() if self.random.random() < 0.6 else {}
            self.links.append(self.harmless(rank, 1e-7, 2e-5) | spells)
        bursts = {"burst_length": self.random.choice([100, 200, 400])}
        self.links += [self.harmless(rank, 1e-10, 1e-8) | bursts for rank in decoys[4:6]]
        if self.random.random() < 0.4:
            self.add_busy_spells(self.some_ranks(2, 8))
        if self.random.random() < 0.25:
            self.add_slow_gpu()
        lossy = [link for link in self.links if "burst_length" in link]
        sound = self.simulate(lossy)["mean_step_seconds"]
        wanted = self.between(LEAST_COST, MOST_COST / 2)
        bad, cost = {"from": sender, "pre_fec_ber": 1e-6} | bursts | self.spells(), 0.0
        while not LEAST_COST <= cost <= MOST_COST:
            cost = self.simulate([*lossy, bad])["mean_step_seconds"] / sound - 1
            if cost == 0:
                bad |= self.spells()
            elif not LEAST_COST <= cost <= min(MOST_COST, 1.5 * wanted):
                bad["pre_fec_ber"] = min(1e-3, bad["pre_fec_ber"] * (wanted / cost) ** 0.9)
                wanted, cost = self.between(LEAST_COST, MOST_COST / 2), 0
        # Before the others, since a link's draws follow from its place among its port's entries.
        self.links = [*lossy, bad, *(link for link in self.links if link not in lossy)]
        self.record()
        with h5py.File(self.folder / "recording.h5") as file:
            ranks = list(file["ports/rank"])
            receiver = ranks.index(file["ports/sends_to"][ranks.index(sender)])
            return Incident("link", file["ports/name"].asstr()[receiver], cost)

    def without_bad_link(self, cause: str) -> Incident:
        """Every port stays at or under a BER of 1e-7, and some have spells of more errors."""
        for rank in self.some_ranks(2, 10):
            self.links.append(self.harmless(rank, 1e-8, 5e-8) | self.spells())
        drops: Table = {"from": self.some_ranks(1, 4), "drop_ratio": self.between(3e-4, 2e-3)}
        if cause == "congestion" and self.random.random() < 0.5:
            pauses = {"stall": f"{self.between(2, 10)}ms", "every": "20ms", "cause": "switch"}
            self.links.append({"from": drops["from"]} | pauses | self.spells())
        elif cause == "congestion":
            self.links.append(drops | self.spells())
        elif cause == "host":
            self.links.append(drops | {"from": drops["from"][0], "cause": "host"} | self.spells())
        elif cause == "compute":
            self.add_slow_gpu()
        elif cause == "traffic":
            self.add_busy_spells(self.some_ranks(1, self.random.choice([3, RANKS])))
        self.record()
        return Incident(cause)


def export(folder: Path, draws: random.Random) -> None:
    """What a poorer monitor keeps: no count of losses, a restart, gaps, and a clock that is off."""
    with h5py.File(folder / "recording.h5") as file:
        names, times = file["ports/name"].asstr()[:], file["samples/time"][:]
        corrected, traffic = file["counters/corrected_bits"][:], file["counters/rx_bytes"][:]
        steps = zip(
            *(file[f"steps/{key}"][:] for key in ("step", "end_time", "seconds")), strict=True
        )
    for port in draws.sample(range(RANKS), 4):
        restart = draws.randrange(len(times))
        for counter in (corrected, traffic):
            counter[restart:, port] -= counter[restart, port]
    rows = [
        f"{START + time:.3f},{name},{bits:.0f},{received:.0f}\n"
        for time, *columns in zip(times, corrected.tolist(), traffic.tolist(), strict=True)
        if draws.random() > 0.02
        for name, bits, received in zip(names, *columns, strict=True)
    ]
    (folder / "counters.csv").write_text("time,port,corrected_bits,rx_bytes\n" + "".join(rows))
    offset = draws.uniform(-60, 60)
    with (folder / "train.log").open("w") as log:
        for step, end, seconds in steps:
            when = datetime.fromtimestamp(START + end + offset, UTC)
            log.write(
                f" [{when:%Y-%m-%d %H:%M:%S}] iteration {step:8}/  100000 | "
                f"elapsed time per iteration (ms): {1e3 * seconds:.1f} | lm loss: 2.5E+00 |\n"
            )


def draw(program: Path, folder: Path, seed: int, bad_link: bool) -> Incident:
    """Leaves recording.h5, counters.csv and train.log in `folder`, unless it has them already."""
    truth = folder / "truth.json"
    if truth.exists():
        return Incident(**json.loads(truth.read_text()))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "recording.h5").unlink(missing_ok=True)
    drawer = Drawer(program, folder, 2 * seed + bad_link)
    cause = OTHER_CAUSES[seed % len(OTHER_CAUSES)]
    incident = drawer.with_bad_link() if bad_link else drawer.without_bad_link(cause)
    truth.write_text(json.dumps(asdict(incident)))
    return incident
