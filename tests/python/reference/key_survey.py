"""Finds every key, with its defaults and its allowed values, by changing one key at a time."""

import copy
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from key_trace import Read, Scenario, Trace, trace

# What makes a reader go into a table, or into a list of tables.
EMPTY: dict[str, Any] = {"table": {}, "tables": [{}]}
# A key's name, and a new value for it.
Change = tuple[str, Any]


@dataclass(frozen=True)
class Case:
    """A read of a key, and the condition under which the key is read in that way."""

    read: Read
    # The `when` of the scenario in starts.toml.
    when: str = ""
    # The key that was changed in that scenario, and its new value.
    change: Change | None = None


def changed(scenario: Scenario, name: str, value: Any) -> Scenario:
    table = result = copy.deepcopy(scenario)
    *tables, key = name.split(".")
    for part in tables:
        inner = table.setdefault(part, {})
        table = inner[0] if isinstance(inner, list) else inner
    table[key] = value
    return result


class Survey:
    """Starts from each scenario of starts.toml, and tries each value that can reveal more keys."""

    def __init__(self) -> None:
        self.keys: dict[str, list[Case]] = {}
        self._tables: set[str] = set()
        self._explored_tables: set[str] = set()
        self._varied: set[str] = set()
        self._asked: set[str] = set()
        settings = tomllib.loads(Path(__file__).with_name("starts.toml").read_text())
        self._skipped = settings["skip"]
        starts = settings["start"]
        traces = [trace(start["reader"], [start["scenario"]])[0] for start in starts]
        for start, found in zip(starts, traces, strict=True):
            self._when = start.get("when", "")
            self._add(found, Trace())
        for start, found in zip(starts, traces, strict=True):
            self._reader, self._when = start["reader"], start.get("when", "")
            self._tried: set[str] = set()
            self._explore(start["scenario"], found)

    def unreached(self) -> set[str]:
        """The keys that a reader knows, but that no scenario has made it read."""
        return set(filter(self._is_wanted, self._asked - self.keys.keys() - self._tables))

    def _is_wanted(self, name: str) -> bool:
        return not any(fnmatch(name, pattern) for pattern in self._skipped)

    def _add(self, found: Trace, before: Trace, change: Change | None = None) -> None:
        self._asked.update(found.asked)
        for name, read in found.reads.items():
            if read.type in EMPTY:
                self._tables.add(name)
            elif change and change[0] == name:
                self.keys.setdefault(name, [Case(read, self._when)])
            elif read != before.reads.get(name):
                # That a key's table is there goes without saying.
                condition = None if change and change[1] in EMPTY.values() else change
                self.keys.setdefault(name, []).append(Case(read, self._when, condition))

    def _try(self, scenario: Scenario, before: Trace, changes: list[Change]) -> list[Trace]:
        traces = trace(self._reader, [changed(scenario, *change) for change in changes])
        for change, found in zip(changes, traces, strict=True):
            self._add(found, before, change)
        return traces

    def _explore(self, scenario: Scenario, before: Trace) -> None:
        self._explored_tables |= self._tables & before.reads.keys()
        # Some keys are read only if they are given. A reader shows the type of such a key before
        # it refuses a wrong value, so any value will do.
        known = self.keys.keys() | self._explored_tables | self._tried | before.reads.keys()
        unread = [name for name in before.asked if name not in known and self._is_wanted(name)]
        self._tried.update(unread)
        given = self._try(scenario, before, [(name, 1) for name in unread])
        revealed = {
            name: found.reads[name]
            for name, found in zip(unread, given, strict=True)
            if name in found.reads
        }
        changes = [
            (name, EMPTY[read.type]) for name, read in revealed.items() if read.type in EMPTY
        ]
        changes += self._other_choices(before.reads | revealed)
        for change, found in zip(changes, self._try(scenario, before, changes), strict=True):
            self._explore(changed(scenario, *change), found)

    def _other_choices(self, reads: dict[str, Read]) -> Iterator[Change]:
        for name, read in reads.items():
            if read.type in ("choice", "boolean") and name not in self._varied:
                self._varied.add(name)
                yield from ((name, value) for value in read.limits or (False, True))
