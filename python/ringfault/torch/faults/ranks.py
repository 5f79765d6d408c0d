"""The processes of a campaign: starting them, and what they tell each other."""

import os
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch.multiprocessing.spawn import start_processes

from ringfault._native import InputError, RunError
from ringfault.torch import _compat

Value = TypeVar("Value")


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def gather(value: Value) -> list[Value]:
    values = [value] * count()
    if dist.is_initialized():
        dist.all_gather_object(values, value)
    return values


def barrier(device: torch.device) -> None:
    """Also waits for the work that is queued on the device."""
    token = torch.zeros(1, device=device)
    if count() > 1:
        dist.all_reduce(token)
    token.item()


def on_first(action: Callable[[], Value]) -> Value:
    """Rank 0 does it. Every rank gets the result or the error, so that none waits for ever."""
    outcome: Any = None
    try:
        outcome = action() if rank() == 0 else None
    except (InputError, RunError, OSError) as error:
        outcome = error
    return _value_of(gather(outcome)[0])  # type: ignore[no-any-return]


def launch(work: Callable[[], Value], processes: int) -> Value:
    """Runs it in that many processes of this machine, joined by Gloo. The result is rank 0's."""
    try:
        pickled = pickle.dumps(work)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            "other processes must be able to import the function that builds the job: define it "
            f"at the top level of a module, and bind its arguments by functools.partial ({error})"
        ) from error
    # Importing these takes longer than a short campaign. A plain fork would break CUDA.
    torch.multiprocessing.set_forkserver_preload(["torch", _compat.COMPILER_PACKAGE])
    with tempfile.TemporaryDirectory() as folder:
        arguments = (pickled, processes, Path(folder), dict(os.environ))
        start_processes(_serve, arguments, processes, start_method="forkserver")  # type: ignore[no-untyped-call]
        return _value_of(pickle.loads(Path(folder, "outcome").read_bytes()))  # type: ignore[no-any-return]


def _value_of(outcome: Any) -> Any:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _serve(
    index: int, work: bytes, processes: int, folder: Path, variables: dict[str, str]
) -> None:
    os.environ.clear()
    os.environ.update({"GLOO_SOCKET_IFNAME": "lo"} | variables)
    for prefix in ("", "LOCAL_"):
        os.environ.update({f"{prefix}RANK": str(index), f"{prefix}WORLD_SIZE": str(processes)})
    torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // processes))
    if torch.cuda.is_available():
        torch.cuda.set_device(index % torch.cuda.device_count())
    store = (folder / "store").as_uri()
    dist.init_process_group("gloo", init_method=store, rank=index, world_size=processes)
    try:
        outcome = pickle.loads(work)()
    except (InputError, RunError) as error:
        if getattr(error, "__notes__", None):
            raise
        # An error without a trial's note is every rank's, so the caller gets it as it is.
        outcome = error
    if index == 0 or isinstance(outcome, Exception):
        (folder / f"{index}").write_bytes(pickle.dumps(outcome))
        (folder / f"{index}").replace(folder / "outcome")
    dist.destroy_process_group()
