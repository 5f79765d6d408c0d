"""Counts the false alarms of `matmul` and `attention` in fault-free training, and their suspicions.

It downloads SmolLM2-135M and GPT-2, whose activations have large outliers, and trains them on the
text of this project's manual. Small models on the built-in text make up the million products.
"""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from huggingface_hub import snapshot_download
from measure import BUILD, json_from, report
from tokenizers import Tokenizer

CHECKS = ("matmul", "attention")
SEED = 1001
# Precision, and whether the sums come from inside the kernel.
MODES = (("bf16", "true"), ("bf16", "false"), ("fp32", "true"))


@dataclass(frozen=True)
class Job:
    name: str
    layers: int
    steps: int
    changes: tuple[str, ...]

    def products(self) -> int:
        """Each of a block's four linear layers has three products, and so has the output layer."""
        return self.steps * 3 * (4 * self.layers + 1)


def published(name: str, layers: int, steps: int, folder: Path) -> Job:
    files = ["model.safetensors", "config.json", "tokenizer.json"]
    weights = snapshot_download(name, allow_patterns=files)
    pages = sorted((Path(__file__).resolve().parent.parent / "docs").glob("*.md"))
    text = "".join(page.read_text() for page in pages)
    tokens = folder / f"{layers}.bin"
    ids = Tokenizer.from_file(f"{weights}/tokenizer.json").encode(text).ids
    np.array(ids, np.uint16).tofile(tokens)
    changes = (f"model.weights={weights}", f"data.path={tokens}", "model.context=256")
    return Job(name, layers, steps, (*changes, "train.learning_rate=1e-5"))


def small(family: str, steps: int) -> Job:
    changes = (f"model.family={family}", "model.layers=4", "model.width=32", "model.context=128")
    return Job(f"a small {family}", 4, steps, (*changes, "model.heads=2"))


def count_alarms(job: Job, precision: str, inside: str, folder: Path) -> int:
    changes = (
        *job.changes,
        f"seed={SEED}",
        f"model.precision={precision}",
        f"train.steps={job.steps}",
        f"checks={{matmul={{inside_kernel={inside}}}, attention={{}}}}",
        "train.micro_batch=1",
        "train.checkpoint_every=1000000",
        "data.held_out_sequences=1",
        "cluster.nodes=1",
        "recovery.enabled=false",
    )
    out = folder / "run.h5"
    command = [str(BUILD / "ringfault"), "run", os.devnull, "--json", "--force", f"--out={out}"]
    alarms = len(json_from([*command, *(f"--set={change}" for change in changes)])["alarms"])
    with h5py.File(out) as file:
        scores = {check: file["scores"][check][:] for check in CHECKS}
    # A suspicion that the CPU has cleared scores exactly 1.
    suspicions = ", ".join(
        f"{check} {(of == 1).sum()} (median score {np.median(of):.2f})"
        for check, of in scores.items()
    )
    print(
        f"{job.name}, {precision}, {'inside' if inside == 'true' else 'outside'} the kernel: "
        f"{job.products():,} products, {alarms} alarms. "
        f"Of {job.steps} steps, those with a suspicion: {suspicions}",
        flush=True,
    )
    return alarms


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        jobs = [
            published("HuggingFaceTB/SmolLM2-135M-Instruct", 30, 10, folder),
            published("openai-community/gpt2", 12, 5, folder),
            small("llama", 3300),
            small("gpt2", 3300),
        ]
        alarms = sum(count_alarms(job, *mode, folder) for job in jobs for mode in MODES)
    products = len(MODES) * sum(job.products() for job in jobs)
    figures = f"{alarms} in {products:,} checked products"
    report("false alarms", figures, "none in a million", alarms == 0 and products >= 10**6)


if __name__ == "__main__":
    main()
