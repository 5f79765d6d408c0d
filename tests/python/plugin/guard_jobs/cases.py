"""Under torchrun: runs each case that launch.Cases asks for, and writes the results as JSON."""

import contextlib
import importlib
import io
import json
import sys
import time
from pathlib import Path

import torch.distributed as dist

import ringfault.torch as rf


def next_name(folder):
    name = [None]
    if dist.get_rank() == 0:
        while not (folder / "next").exists():
            time.sleep(0.02)
        name = [(folder / "next").read_text()]
        (folder / "next").unlink()
    dist.broadcast_object_list(name)
    return name[0]


def run(case, folder):
    folder.mkdir(exist_ok=True)
    with contextlib.chdir(folder), contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            result = case()
        except (rf.InputError, rf.RunError) as error:
            result = {"error": str(error)}
    return {**result, "said": said.getvalue()}


def main(folder, *modules):
    dist.init_process_group("gloo")
    cases = {k: v for each in modules for k, v in vars(importlib.import_module(each)).items()}
    while name := next_name(folder):
        by_rank = [None] * dist.get_world_size()
        dist.all_gather_object(by_rank, json.dumps(run(cases[f"case_{name}"], folder / name)))
        if dist.get_rank() == 0:
            (folder / "partial").write_text(f"[{','.join(by_rank)}]")
            (folder / "partial").rename(folder / f"{name}.json")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
