"""Which device a fault lives in, and what it has done there, across restarts."""

import collections
import json
import os
from pathlib import Path

import torch.distributed as dist

from ringfault._native import InputError
from ringfault._native import faults as native
from ringfault.torch import _compat

_VERSION = 1
# How often this process has read each file.
_readings: collections.Counter[str] = collections.Counter()


class FaultLocation:
    """`here` is whether the fault is in this process's device, or else in its rank's work."""

    def __init__(
        self, fault: native.Fault, path: Path | None, device: str, rank: int, ranks: int
    ) -> None:
        self._fault = fault
        self._path = path
        self._device = device
        self._saved: tuple[int, bool, bool] | None = None
        self.here = fault.rank == rank or fault.in_every_rank
        # All processes count a software fault's steps alike, so one of them saves the count.
        self._saves = fault.scope == "hardware" or fault.rank == rank
        if path is not None and (stored := _as_at_the_start(path)) is not None:
            faulty_device = self._load(path, stored)
            self.here = faulty_device == device if fault.scope == "hardware" else self.here
        elif fault.rank >= ranks:
            raise InputError(
                f"{fault.where('rank')}: there is no rank {fault.rank}; the last is {ranks - 1}"
            )

    def save(self) -> None:
        is_ours = self.here and self._saves
        if self._path is None or not is_ours or self._saved == self._fault.trigger:
            return
        self._saved = self._fault.trigger
        state = {"fault": self._fault.description, "device": self._device, "trigger": self._saved}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        partial = self._path.with_suffix(f".{os.getpid()}.partial")
        partial.write_text(json.dumps({"version": _VERSION, **state}))
        partial.replace(self._path)

    def _load(self, path: Path, stored: bytes) -> str:
        advice = "remove it to start afresh"
        try:
            state = json.loads(stored)
            version, description, faulty_device = (
                state["version"],
                state["fault"],
                str(state["device"]),
            )
            self._fault.trigger = self._saved = tuple(state["trigger"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path}: is not the state of a fault; {advice}") from error
        if version != _VERSION or _keys_in(description) != _keys_in(self._fault.description):
            raise InputError(f"{path}: is the state of another fault or version; {advice}")
        return faulty_device


def _as_at_the_start(path: Path) -> bytes | None:
    """The file's contents from before any rank wrote to it, or None if there was no file.

    The first rank to read it puts its reading into the job's store, so no rank waits for another.
    """
    reading = b"+" + path.read_bytes() if path.exists() else b"-"
    if dist.is_initialized() and dist.get_world_size() > 1:
        restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        _readings[path.name] += 1
        key = f"ringfault/{path.name}/{restarts}/{_readings[path.name]}"
        reading = bytes.fromhex(
            _compat.default_store().compare_set(key, "", reading.hex()).decode()
        )
    return reading[1:] if reading.startswith(b"+") else None


def _keys_in(description: object) -> set[str]:
    """Splits a fault's description into its keys, whose order means nothing."""
    return set(str(description).split(", "))
