"""Where a job's ranks are, and how one keeps off a device that has been blamed."""

import itertools
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from ringfault._native import InputError, RunError
from ringfault._native import guard as native
from ringfault.torch import event_log, taps

Source = str | os.PathLike[str] | None


class Place(NamedTuple):
    """`node` is the scheduler's name for the machine, and empty where that is not known."""

    host: str
    node: str
    device: str

    @staticmethod
    def of(device: torch.device) -> "Place":
        return Place(socket.gethostname(), native.node_name(), taps.device_name(device))


def read_settings(
    source: Source, state_dir: Source, text: str | None = None, changes: Sequence[str] = ()
) -> native.Settings:
    if source is None:
        source, text = "settings", text or ""
    settings = native.Settings(Path(source), text, changes)
    if state_dir is not None:
        settings.state_dir = Path(state_dir).absolute()
    return settings


def ranks_per_node(places: Sequence[Place], chosen: int) -> int:
    """One machine's devices vote as nodes of their own, and so do those of unequal machines."""
    if chosen:
        if len(places) % chosen:
            raise InputError(
                f"cluster.gpus_per_node is {chosen}, and there are {len(places)} ranks"
            )
        return chosen
    machines = [(place.host, place.node) for place in places]
    runs = [len(list(ranks)) for _, ranks in itertools.groupby(machines)]
    regular = len(set(runs)) == 1 and len(runs) == len(set(machines)) > 1
    return runs[0] if regular else 1


def healthy_device(
    settings: Source = None, *, state_dir: Source = None, kind: str | None = None
) -> torch.device:
    """The device for this process: that of its LOCAL_RANK, or a spare if that one is a suspect.

    The spares are the machine's GPUs past LOCAL_WORLD_SIZE. The GPU becomes the current one. On a
    CPU, a device is only a name.
    """
    folder = read_settings(settings, state_dir).state_dir
    kind = kind or ("cuda" if torch.cuda.is_available() else "cpu")
    rank, ranks = int(os.environ.get("LOCAL_RANK", 0)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    suspects = event_log.read_suspects(folder)
    slots = torch.cuda.device_count() if kind == "cuda" else ranks + len(suspects)
    if rank >= slots:
        raise InputError(f"LOCAL_RANK is {rank}, and this machine has {slots} GPUs")
    names = [taps.device_name(torch.device(kind, slot)) for slot in range(slots)]
    slot = rank
    if names[rank] in suspects:
        spares = [spare for spare in range(ranks, slots) if names[spare] not in suspects]
        turn = sum(name in suspects for name in names[:rank])
        if turn >= len(spares):
            raise RunError(f"{why_suspect(suspects[names[rank]], folder)}. There is no spare here")
        slot = spares[turn]
    os.environ[taps.SLOT] = str(slot)
    if kind != "cuda":
        return torch.device(kind)
    torch.cuda.set_device(slot)
    return torch.device(kind, slot)


def why_suspect(entry: event_log.Entry, folder: Path) -> str:
    return (
        f"{entry['device']} on {entry['node']} was blamed by {entry['check']} in step "
        f"{entry['step']}. Take it out, or delete its line in {event_log.suspects_file(folder)} if "
        "it is sound"
    )
