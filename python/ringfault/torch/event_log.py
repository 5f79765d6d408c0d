"""What a job must know after a restart: its checkpoints, its alarms and its suspect devices."""

import json
import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ringfault._native import InputError, RunError
from ringfault._native import guard as native
from ringfault.torch.records import Alarm, Checkpoint, say

VERSION = 1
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
    "further": {"safe_through": int, "first_firing": int, "risk": float},
    "reviewed": {},
    "cordoned": {"nodes": list},
    "withdrawn": {"devices": list},
    "gradients": {"step": int, "by_rank": str},
    "suspect": {"device": str, "node": str, "step": int, "check": str},
}
# What an entry may have besides. Release 0.3.0 wrote none of these.
_OPTIONAL_FIELDS: dict[str, type] = {
    **dict.fromkeys(("shown_by", "shown_on", "work_of", "seen_on"), list),
    **dict.fromkeys(("retests", "failed_retests", "check_every", "passed_through", "skipped"), int),
    "reproducible": bool,
    "looks": float,
}


def line(event: str, **fields: object) -> str:
    return json.dumps({"version": VERSION, "event": event, **fields})


def append(path: Path, event: str, /, **fields: object) -> None:
    native.append_json_line(path, line(event, **fields))


def replace(path: Path, lines: Iterable[str]) -> None:
    """The file gets all of the lines or none."""
    partial = path.with_suffix(".partial")
    partial.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    partial.replace(path)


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


def safe_checkpoint(folder: Path) -> Checkpoint | None:
    """It fails where the job would lose its progress."""
    entries = EventLog(folder, writes=False)
    entries.load()
    if (found := entries.newest()) is None:
        entries.refuse_to_start_over()
        if entries.open_alarm and entries.can_start_over and os.environ.get("RANK", "0") == "0":
            say("resumes after step 0, from the start")
    return found


class EventLog:
    """The state that the entries of ledger.jsonl add up to. Rank 0 writes them."""

    def __init__(self, folder: Path, writes: bool) -> None:
        self.path = folder / "ledger.jsonl"
        self._writes = writes
        self.checkpoints: list[Checkpoint] = []
        # By check: the last step in which it ran and found nothing.
        self.last_clean: dict[str, int] = {}
        # Since the job last got further than any such alarm.
        self.alarms_without_blame = self.alarms_of_a_race = 0
        self._furthest_without_blame = 0
        # The last alarm, until a start has followed it.
        self.open_alarm: Entry | None = None
        # The last alarm, until a restarted job has compared its steps with the stopped run's. From
        # that start on, its field `resumed` has the step after which the job went on.
        self.unreviewed: Entry | None = None
        # Whether the job began at step 0, so that it can do without any checkpoint.
        self.can_start_over = False
        # The alarms that have pointed to devices. The ranks `shown_by` were on the devices
        # `shown_on`. Of those, `devices` are still blamed, and have cost the nodes in `cordoned`.
        self.blames: list[Entry] = []
        # By step: the device on which an alarm without blame first appeared.
        self.sightings: dict[int, str] = {}
        # A checkpoint that is written in the background may be registered from another thread.
        self._lock = threading.Lock()
        # The oldest that was registered and is not suspect, though it may be gone.
        self._first: Checkpoint | None = None

    def load(self) -> None:
        for entry in read(self.path):
            self._apply(entry)

    def kept(self, at_or_before: int | None = None) -> Iterator[Checkpoint]:
        """The checkpoints that still exist, newest first."""
        for each in reversed(self.checkpoints):
            if (at_or_before is None or each.step <= at_or_before) and each.path.exists():
                yield each

    def newest(self, at_or_before: int | None = None) -> Checkpoint | None:
        return next(self.kept(at_or_before), None)

    def oldest(self) -> Checkpoint | None:
        return next((each for each in self.checkpoints if each.path.exists()), None)

    def refuse_to_start_over(self) -> None:
        """For a job that finds no checkpoint, though it has had sound ones."""
        if self._first is not None:
            raise RunError(
                f"{self.path}: every safe checkpoint since {self._first.path} (step "
                f"{self._first.step}) has been deleted or overwritten. Bring one back, or delete "
                "the ledger to start over"
            )

    def start(self, step: int, stops: bool) -> None:
        """What lies past the step that a job starts from belongs to a run that was given up."""
        if self.open_alarm or stops or any(each.step > step for each in self.checkpoints):
            self._record("start", step=step)
        self._roll_back(step)

    def add_checkpoint(self, checkpoint: Checkpoint, is_suspect: bool) -> None:
        """One of a suspect state only cancels what was saved under its name."""
        if is_suspect or (self.open_alarm and checkpoint.step > self.open_alarm["safe_through"]):
            self._record("overwritten", path=str(checkpoint.path))
            return
        place = {"step": checkpoint.step, "path": str(checkpoint.path)}
        self._record("checkpoint", **place, last_clean=dict(self.last_clean))

    def add_alarm(self, alarm: Alarm, shown_on: list[str], safe_through: int, facts: Entry) -> None:
        """`shown_on` has the devices of the alarm's `ranks`, or else of its own `shown_on`."""
        what = {"step": alarm.step, "check": alarm.check, "evidence": alarm.evidence}
        blame = {"ranks": alarm.ranks, "devices": shown_on if alarm.ranks else []}
        shown = {"shown_by": alarm.ranks or alarm.shown_on, "shown_on": shown_on}
        window = {"safe_through": safe_through, "last_clean": dict(self.last_clean)}
        reruns = {"work_of": alarm.work_of, "reproducible": alarm.reproducible}
        self._record("alarm", **(what | blame | shown | reruns | window | facts))

    def add_review(self, **found: float) -> None:
        self._record("reviewed", **found)

    def add_further_rollback(self, safe_through: int, first_firing: int, risk: float) -> None:
        """`risk` is that of the checkpoint which the job gives up."""
        self._record("further", safe_through=safe_through, first_firing=first_firing, risk=risk)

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
            self._apply_start(entry["step"])
        elif entry["event"] == "reviewed":
            self.unreviewed = None
        elif entry["event"] == "further" and self.unreviewed:
            self._roll_back(entry["safe_through"])
            self.open_alarm = {**self.unreviewed, "safe_through": entry["safe_through"]}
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

    def _apply_start(self, step: int) -> None:
        is_registered = any(checkpoint.step == step for checkpoint in self.checkpoints)
        self.can_start_over = step == 0 or (self.can_start_over and is_registered)
        self._roll_back(step)
        self.open_alarm = None
        if self.unreviewed is not None:
            self.unreviewed["resumed"] = min(step, self.unreviewed.get("resumed", step))

    def _apply_alarm(self, entry: Entry) -> None:
        self._roll_back(entry["safe_through"])
        self.open_alarm, self.unreviewed = entry, dict(entry)
        usual = {"shown_by": entry["ranks"], "shown_on": entry["devices"], "reproducible": True}
        blame = {**usual, "work_of": [], **entry, "cordoned": []}
        if not entry["ranks"]:
            self._count_retry(blame)
        if len(entry.get("seen_on", ())) == 1:
            self.sightings[entry["step"]] = entry["seen_on"][0]
        if blame["shown_on"]:
            self.blames.append(blame)

    def _count_retry(self, alarm: Entry) -> None:
        if alarm["step"] > self._furthest_without_blame:
            self._furthest_without_blame = alarm["step"]
            self.alarms_without_blame = self.alarms_of_a_race = 0
        if self._is_of_a_race(alarm):
            self.alarms_without_blame = 0
            self.alarms_of_a_race += 1
        else:
            self.alarms_without_blame += 1

    def _is_of_a_race(self, alarm: Entry) -> bool:
        """Whether the next try may pass, and so does not count toward `max_retries`."""
        if not alarm["shown_on"]:
            # A race that strikes two ranks in one step leaves no majority.
            races = (each for each in self.blames if not (each["ranks"] or each["reproducible"]))
            return any(each["check"] == alarm["check"] for each in races)
        if alarm["work_of"] or not self.blames:
            return not alarm["reproducible"]
        # A fault in stored state has no retests, so it must at least vary between two tries.
        return any(alarm[field] != self.blames[-1][field] for field in ("step", "shown_by"))

    def _roll_back(self, step: int) -> None:
        self.checkpoints = [each for each in self.checkpoints if each.step <= step]
        self._first = self._first if self._first and self._first.step <= step else None
        self.last_clean = {check: min(last, step) for check, last in self.last_clean.items()}
