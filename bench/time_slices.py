"""Compares the speed of two jobs that take the whole machine in turns, 20 times a second.

On a shared host, a core's speed changes by a quarter every few seconds. Jobs that take turns step
by step then differ by several percent. With slices this short, both jobs meet the same speeds, and
a job that leaves a core idle still loses that time.
"""

import itertools
import os
import signal
import time
from collections.abc import Sequence

import numpy as np

SLICE_SECONDS = 0.05


def take_turns(jobs: Sequence[Sequence[int]], seconds: float) -> None:
    """`jobs` has the process ids of each job. All of the processes run again afterwards."""

    def send(number: signal.Signals, processes: Sequence[int]) -> None:
        for process in processes:
            os.kill(process, number)

    everyone, end = [*itertools.chain(*jobs)], time.monotonic() + seconds
    try:
        send(signal.SIGSTOP, everyone)
        while time.monotonic() < end:
            for job in jobs:
                send(signal.SIGCONT, job)
                time.sleep(SLICE_SECONDS)
                send(signal.SIGSTOP, job)
    finally:
        send(signal.SIGCONT, everyone)


def steps_between(step_ends: Sequence[float], begin: float, end: float) -> float:
    """A step that lies partly in the interval counts in part."""
    if not step_ends[0] <= begin < end <= step_ends[-1]:
        raise ValueError("the job did not train for the whole interval")
    first, last = np.interp([begin, end], step_ends, range(len(step_ends)))
    return float(last - first)
