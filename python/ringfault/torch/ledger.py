"""What a job must know after a restart: its checkpoints, its alarms and its suspect devices."""

import json
import threading
from pathlib import Path
from typing import Any

from ringfault._native import InputError, RunError
from ringfault._native import guard as native
from ringfault.torch.records import Alarm, Checkpoint

VERSION = 1
# As many as the walk back of `ringfault run` wants to see clean.
FURTHER_INTERVALS = 3
_MOST_CHECKPOINTS = 1000

Entry = dict[str, Any]

_FIELDS: dict[str, dict[str, type]] = {
    "start": {"step": int},
    "checkpoint": {"step": int, "path": str, "last_clean": dict},
    "overwritten": {"path": str},
    "alarm": {
        "step": int,
        "check": str,
        "ranks": list,
        "devices": list,
        "safe_through": int,
        "last_clean": dict,
    },
    "cordoned": {"nodes": list},
    "withdrawn": {"devices": list},
    "gradients": {"step": int, "by_rank": str},
    "suspect": {"device": str, "node": str, "step": int, "check": str},
}
# What an alarm's entry may have besides. Release 0.3.0 wrote none of these.
_OPTIONAL_FIELDS: dict[str, type] = {"shown_by": list, "shown_on": list, "reproducible": bool}


def line(event: str, **fields: object) -> str:
    return json.dumps({"version": VERSION, "event": event, **fields})


def append(path: Path, event: str, /, **fields: object) -> None:
    native.append_json_line(path, line(event, **fields))


def read(path: Path) -> list[Entry]:
    entries = [json.loads(text) for text in native.read_json_lines(path)] if path.exists() else []
    for number, entry in enumerate(entries, 1):
        place = f"{path}: entry {number}"
        if not isinstance(entry, dict) or str(entry.get("event")) not in _FIELDS:
            raise InputError(f"{place} is not one that ringfault wrote")
        if entry.get("version") != VERSION:
            raise InputError(f"{place} has version {entry.get('version')}, and not {VERSION}")
        optional = {field: kind for field, kind in _OPTIONAL_FIELDS.items() if field in entry}
        for field, kind in (_FIELDS[entry["event"]] | optional).items():
            if not isinstance(entry.get(field), kind):
                raise InputError(f"{place} needs a field `{field}` of type {kind.__name__}")
        steps = entry.get("last_clean", {})
        if not isinstance(steps, dict) or not all(isinstance(s, int) for s in steps.values()):
            raise InputError(f"{place} needs a step for each check in `last_clean`")
    return entries


def suspects_file(folder: Path) -> Path:
    return folder / "suspects.jsonl"


def read_suspects(folder: Path) -> dict[str, Entry]:
    """By the device's name."""
    entries = read(suspects_file(folder))
    return {entry["device"]: entry for entry in entries if entry["event"] == "suspect"}


class Ledger:
    """The state that the entries of ledger.jsonl add up to. Rank 0 writes them."""

    def __init__(self, folder: Path, writes: bool) -> None:
        self.path = folder / "ledger.jsonl"
        self._writes = writes
        self.checkpoints: list[Checkpoint] = []
        # By check: the last step in which it ran and found nothing.
        self.last_clean: dict[str, int] = {}
        # Since the job last got further than any such alarm.
        self.alarms_without_blame = 0
        self._furthest_without_blame = 0
        # The last alarm, until a start has followed it.
        self.open_alarm: Entry | None = None
        # The alarms that have pointed to devices. The ranks `shown_by` were on the devices
        # `shown_on`. Of those, `devices` are still blamed, and have cost the nodes in `cordoned`.
        self.blames: list[Entry] = []
        # A checkpoint that is written in the background may be registered from another thread.
        self._lock = threading.Lock()
        # The oldest that was registered and is not suspect, though it may be gone.
        self._first: Checkpoint | None = None

    def load(self) -> None:
        for entry in read(self.path):
            self._apply(entry)

    def newest(self, at_or_before: int | None = None, further: int = 0) -> Checkpoint | None:
        """Of those that still exist. `further` goes that many more back, where there are any."""
        old_enough = (c for c in self.checkpoints if at_or_before is None or c.step <= at_or_before)
        kept = [checkpoint for checkpoint in old_enough if checkpoint.path.exists()]
        return kept[max(0, len(kept) - 1 - further)] if kept else None

    def refuse_to_start_over(self) -> None:
        """For a job that finds no checkpoint, though it has had sound ones."""
        if self._first is not None:
            raise RunError(
                f"{self.path}: every safe checkpoint since {self._first.path} (step "
                f"{self._first.step}) has been deleted or overwritten. Bring one back, or delete "
                "the ledger to start over"
            )

    def start(self, step: int) -> None:
        """What lies past the step that a job starts from belongs to a run that was given up."""
        if self.open_alarm or any(checkpoint.step > step for checkpoint in self.checkpoints):
            self._record("start", step=step)
        self._roll_back(step)

    def add_checkpoint(self, checkpoint: Checkpoint, is_suspect: bool) -> None:
        """One of a suspect state only cancels what was saved under its name."""
        if is_suspect or (self.open_alarm and checkpoint.step > self.open_alarm["safe_through"]):
            self._record("overwritten", path=str(checkpoint.path))
            return
        place = {"step": checkpoint.step, "path": str(checkpoint.path)}
        self._record("checkpoint", **place, last_clean=dict(self.last_clean))

    def add_alarm(self, alarm: Alarm, shown_on: list[str], safe_through: int) -> None:
        """`shown_on` has the devices of the alarm's `ranks`, or else of its own `shown_on`."""
        what = {"step": alarm.step, "check": alarm.check, "evidence": alarm.evidence}
        blame = {"ranks": alarm.ranks, "devices": shown_on if alarm.ranks else []}
        shown = {"shown_by": alarm.ranks or alarm.shown_on, "shown_on": shown_on}
        window = {"safe_through": safe_through, "last_clean": dict(self.last_clean)}
        self._record("alarm", **what, **blame, **shown, reproducible=alarm.reproducible, **window)

    def add_cordon(self, nodes: list[str]) -> None:
        """For the last alarm."""
        self._record("cordoned", nodes=nodes)

    def add_withdrawal(self, devices: list[str]) -> None:
        self._record("withdrawn", devices=devices)

    def _record(self, event: str, **fields: object) -> None:
        with self._lock:
            self._apply({"event": event, **fields})
            if self._writes:
                append(self.path, event, **fields)

    def _apply(self, entry: Entry) -> None:
        self.last_clean = dict(entry.get("last_clean", self.last_clean))
        if entry["event"] == "start":
            self._roll_back(entry["step"])
            self.open_alarm = None
        elif entry["event"] == "overwritten":
            self.checkpoints = [c for c in self.checkpoints if c.path != Path(entry["path"])]
        elif entry["event"] == "checkpoint":
            new = Checkpoint(Path(entry["path"]), entry["step"])
            # One that was saved under the same name is gone.
            others = [c for c in self.checkpoints if c.step != new.step and c.path != new.path]
            self.checkpoints = sorted([*others, new], key=lambda c: c.step)[-_MOST_CHECKPOINTS:]
            self._first = new if self._first is None or new.step < self._first.step else self._first
        elif entry["event"] == "alarm":
            self._apply_alarm(entry)
        elif entry["event"] == "cordoned" and self.blames:
            self.blames[-1]["cordoned"] = entry["nodes"]
        elif entry["event"] == "withdrawn":
            for blame in self.blames:
                if set(blame["devices"]) <= set(entry["devices"]):
                    blame.update(devices=[], cordoned=[])

    def _apply_alarm(self, entry: Entry) -> None:
        self._roll_back(entry["safe_through"])
        self.open_alarm = entry
        if not entry["ranks"]:
            has_progressed = entry["step"] > self._furthest_without_blame
            self.alarms_without_blame = 1 if has_progressed else self.alarms_without_blame + 1
            self._furthest_without_blame = max(entry["step"], self._furthest_without_blame)
        usual = {"shown_by": entry["ranks"], "shown_on": entry["devices"], "reproducible": True}
        if (blame := {**usual, **entry, "cordoned": []})["shown_on"]:
            self.blames.append(blame)

    def _roll_back(self, step: int) -> None:
        self.checkpoints = [each for each in self.checkpoints if each.step <= step]
        self._first = self._first if self._first and self._first.step <= step else None
        self.last_clean = {check: min(last, step) for check, last in self.last_clean.items()}
