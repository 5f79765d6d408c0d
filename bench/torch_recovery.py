"""Whether the PyTorch guard resumes from a sound checkpoint, and whom it blames for a race.

PYTHONPATH=python torchrun --standalone --nproc-per-node=3 bench/torch_recovery.py
"""

import argparse
import math
import shutil
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import measure
import torch
import torch.distributed as dist
from measure import share_of
from torch_restarts import Job, Life, entries_of

# The steps that the long job has done without a fault. All its trials share them.
HEALTHY_STEPS = 2000
NEVER = 10**6


def fault(seed: int, step: int, probability: float, where: str = "rank = 1") -> str:
    """It sets a quarter of the first layer's outputs to zero."""
    return f"""seed = {seed}
    [[faults]]
    site = "activation"
    tensor = "0"
    kind = "zero"
    index = 0
    stride = 4
    count = "all"
    step = {step}
    lifetime = "intermittent"
    probability = {probability}
    {where}
    """


def report(name: str, figures: str, target: str, met: bool | None) -> None:
    if dist.get_rank() == 0:
        measure.report(name, figures, target, met)


def first_corrupted(life: Life) -> int:
    return min(life.corrupted, default=NEVER)


class Trials:
    def __init__(self, root: Path, seeds: range) -> None:
        self._root, self._seeds, self._job = root, seeds, Job()

    def short_job(self) -> None:
        """The fault begins in step 50, and every checkpoint is kept."""
        sound = named = 0
        for seed in self._seeds:
            folder, text = self._root / f"short-{seed}", fault(seed, 50, 0.1)
            stopped = self._job.run(folder, text, NEVER)
            last, said = self._restart(folder, text, stopped)
            first = first_corrupted(stopped)
            sound += last.resumed < first
            named += (f"went wrong in step {first}," if stopped.corrupted else "were right") in said
        self._report_share("short job, p = 0.1", sound, "resume from a sound state")
        self._report_share("", named, "name the first corrupted step, or that there was none")

    def long_job(self) -> None:
        """Every checkpoint is kept, so the rule alone decides how far the job goes back."""
        healthy = self._root / "healthy"
        self._job.run(healthy, "", HEALTHY_STEPS)
        for probability, seeds in ((0.1, self._seeds), (1, self._seeds[:10])):
            sound, lost = 0, []
            for seed in seeds:
                folder = self._root / f"long-{probability}-{seed}"
                if dist.get_rank() == 0:
                    folder.mkdir()
                    shutil.copy(healthy / "ledger.jsonl", folder)
                text = fault(seed, HEALTHY_STEPS + 1 + seed % 10, probability)
                life = self._job.run(folder, text, NEVER)
                assert life.stop is not None
                step = life.stop.resume_from.step if life.stop.resume_from else 0
                sound += step < first_corrupted(life)
                lost.append(life.stop.alarm.step - step)
            figures = (
                f"{share_of(sound, len(seeds))} choose a sound checkpoint, and lose a median of "
                f"{statistics.median(lost):g} steps ({min(lost)} to {max(lost)})"
            )
            report(f"long job, p = {probability}", figures, "95%", sound >= 0.95 * len(seeds))

    def few_checkpoints(self) -> None:
        """Five are kept, so that many trials end with a risk that is worth counting."""
        before: list[tuple[float, bool]] = []
        after: list[tuple[float, bool]] = []
        for seed in self._seeds:
            folder, text = self._root / f"few-{seed}", fault(seed, 100 + seed % 10, 0.1)
            stopped = self._job.run(folder, text, NEVER, kept=5)
            assert stopped.stop is not None
            assert stopped.stop.risk is not None
            last, _ = self._restart(folder, text, stopped)
            is_corrupted = first_corrupted(stopped) <= last.resumed
            before.append((stopped.stop.risk, is_corrupted))
            after.append((_reviewed_risk(folder), is_corrupted))
        for name, trials in (("risk at the alarm", before), ("risk after the restart", after)):
            expected, found = (sum(column) for column in zip(*trials, strict=True))
            deviation = math.sqrt(sum(risk * (1 - risk) for risk, _ in trials))
            figures = f"{share_of(found, len(trials))} corrupted; the risks sum to {expected:.1f}"
            target = f"within two standard deviations, {2 * deviation:.1f}"
            report(name, figures, target, abs(found - expected) <= 2 * max(deviation, 1))

    def blame(self) -> None:
        """Each of 40 steps is audited, and each rank computes twice in a step."""
        races = {"one rank": ("rank = 1", 0.06), "all ranks": ("", 0.02)}
        for name, (where, probability) in races.items():
            runs = self._run_to_the_end(name, probability, f"scope = 'race'\n{where}")
            suspects = [listed for alarms, listed in runs if alarms >= 3]
            good, figures = suspects.count([]), "with 3 alarms or more end with no suspect"
            figures = f"{share_of(good, len(suspects))} {figures}"
            report(f"race, {name}", figures, "95%", good >= 0.95 * len(suspects))
        runs = self._run_to_the_end("device", 0.06, "rank = 1")
        suspects = [listed for alarms, listed in runs if alarms >= 1]
        good = suspects.count(["cpu1"])
        figures = f"{share_of(good, len(suspects))} with an alarm list exactly that device"
        report("bad device", figures, "95%", good >= 0.95 * len(suspects))

    def _run_to_the_end(self, name: str, chance: float, where: str) -> list[tuple[int, list[str]]]:
        """For each seed, the number of alarms and the devices that stay listed."""
        runs = []
        for seed in self._seeds:
            folder, alarms = self._root / f"{name}-{seed}", 0
            text = "checks.replay.every = 1\n" + fault(seed, 1, chance, where)
            while self._job.run(folder, text, 40).stop:
                alarms += 1
            listed = entries_of(folder / "suspects.jsonl")
            runs.append((alarms, [entry["device"].rpartition("/")[2] for entry in listed]))
        return runs

    def _restart(self, folder: Path, text: str, stopped: Life) -> tuple[Life, str]:
        """Until a start has ended its review. Returns that start, and all the messages."""
        assert stopped.stop is not None
        said = ""
        while True:
            life = self._job.run(folder, text, stopped.stop.alarm.step, until="the stopped run")
            said += life.said
            if life.stop is None:
                return life, said

    def _report_share(self, name: str, hits: int, words: str) -> None:
        trials = len(self._seeds)
        report(name, f"{share_of(hits, trials)} {words}", "95%", hits >= 0.95 * trials)


def _reviewed_risk(folder: Path) -> float:
    reviews = (e for e in entries_of(folder / "ledger.jsonl") if e["event"] == "reviewed")
    return float(next(reviews)["risk"])


PARTS: dict[str, Callable[[Trials], None]] = {
    "short": Trials.short_job,
    "long": Trials.long_job,
    "few": Trials.few_checkpoints,
    "blame": Trials.blame,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--first-seed", type=int, default=1001)
    parser.add_argument("--seeds", type=int, default=100)
    args = parser.parse_args()
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    with tempfile.TemporaryDirectory() as folder:
        dist.broadcast_object_list(shared := [folder])
        trials = Trials(Path(shared[0]), range(args.first_seed, args.first_seed + args.seeds))
        for part in args.only or PARTS:
            PARTS[part](trials)
        dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
