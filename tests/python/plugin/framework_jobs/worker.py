"""worker.py LAUNCH [-m MODULE | SCRIPT] [ARGS]: runs that as Python would, on a new device."""

import os
import runpy
import signal
import sys

# torchrun would end this rank when the other exits, before it has said whether its fault fired.
signal.signal(signal.SIGTERM, signal.SIG_IGN)
launch, *words = sys.argv[1:]
start = f"{launch}.{os.environ['TORCHELASTIC_RESTART_COUNT']}"
os.environ["RINGFAULT_DEVICE"] = f"cpu{os.environ['RANK']}-of-start-{start}"
if words[0] == "-m":
    sys.argv = words[1:]
    runpy.run_module(words[1], run_name="__main__", alter_sys=True)
else:
    sys.argv = words
    runpy.run_path(words[0], run_name="__main__")
