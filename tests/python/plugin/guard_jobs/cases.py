"""Under torchrun: runs the cases of some modules, and writes each rank's results as JSON."""

import contextlib
import importlib
import io
import json
import os
import sys
import time
from pathlib import Path

import torch.distributed as dist

import ringfault.torch as rf


def main(folder, *modules):
    dist.init_process_group("gloo")
    results = {}
    chosen = os.environ.get("GUARD_CASES", "")
    for module in map(importlib.import_module, modules):
        for name, case in list(vars(module).items()):
            if not name.startswith("case_") or chosen not in name:
                continue
            name, start = name.removeprefix("case_"), time.monotonic()
            (Path(folder) / name).mkdir(exist_ok=True)
            said = io.StringIO()
            with contextlib.chdir(Path(folder) / name), contextlib.redirect_stderr(said):
                try:
                    result = case()
                except (rf.InputError, rf.RunError) as error:
                    result = {"error": str(error)}
            seconds = time.monotonic() - start
            results[name] = {**result, "said": said.getvalue(), "seconds": seconds}
            (Path(folder) / f"{dist.get_rank()}.json").write_text(json.dumps(results))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
