"""Writes the pages of docs/reference/ from the built program and the .toml files beside this one.

Run it with the project's Python after the program and the Python module are built.
"""

import sys
import tomllib
from collections.abc import Iterable
from fnmatch import filter as filter_names
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from key_cells import allowed_cell, default_cell, default_of, listed, names
from key_survey import Case, Survey, changed
from key_trace import ROOT, Scenario, Trace, trace

FOLDER = ROOT / "docs/reference"
COMMAND = ".venv/bin/python tests/python/reference/reference_pages.py"
HEADER = f"<!-- Do not edit this page. It is written by: {COMMAND} -->"
KEY_COLUMNS = ("key", "default", "allowed values", "meaning")
Row = Iterable[str]


class MismatchError(Exception):
    """The code has a name that has no meaning, or a meaning has a name that the code lacks."""


def words(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(name).read_text())


def require_same(file: str, in_code: Iterable[str], described: Iterable[str]) -> None:
    lacking, left_over = set(in_code) - set(described), set(described) - set(in_code)
    problems = [f"{file} needs a sentence about {name}" for name in sorted(lacking)]
    problems += [f"{file} describes {name}, which no code reads" for name in sorted(left_over)]
    if problems:
        raise MismatchError("\n".join(f"tests/python/reference/{each}" for each in problems))


def table(columns: Row, rows: Iterable[Row]) -> str:
    lines = [columns, ["---" for _ in columns], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


class Keys:
    """Joins the keys that the code reads with their meanings."""

    def __init__(self, cases: dict[str, list[Case]], meanings: dict[str, Any]) -> None:
        self.cases, self.meanings = cases, meanings
        self._entries = {
            f"{table}.{key}".removeprefix("."): {"text": entry} if isinstance(entry, str) else entry
            for table, entries in meanings.items()
            for key, entry in entries.items()
            if key != "_"
        }
        self._entry_of = {name: self._match(name) for name in cases}
        require_same("keys.toml", self._entry_of.values(), self._entries)

    def _match(self, name: str) -> str:
        matches = (pattern for pattern in self._entries if fnmatch(name, pattern))
        return name if name in self._entries else next(matches, name)

    def table(self, name: str) -> str:
        rows = []
        for pattern, entry in self._entries.items():
            keys = [key for key, match in self._entry_of.items() if match == pattern]
            if keys := [key for key in keys if key.rpartition(".")[0] == name]:
                cases = self.cases[keys[0]]
                rows.append(
                    [
                        entry.get("key", f"`{keys[0].rpartition('.')[2]}`"),
                        default_cell(cases, entry.get("default")),
                        allowed_cell(cases, entry.get("allowed")),
                        entry["text"],
                    ]
                )
        return table(KEY_COLUMNS, rows) if rows else ""

    def choices(self, name: str) -> tuple[str, ...]:
        return self.cases[name][0].read.limits

    def checks(self) -> list[str]:
        return [name.split(".")[1] for name in filter_names(self.cases, "checks.*.every")]


def each_value(scenario: Scenario, key: str, values: Iterable[str]) -> dict[str, Trace]:
    scenarios = {value: changed(scenario, key, value) for value in values}
    return dict(zip(scenarios, trace("run", list(scenarios.values())), strict=True))


def optimizer_table(keys: Keys) -> str:
    optimizers = keys.choices("train.optimizer")
    traces = each_value({}, "train.optimizer", optimizers)
    states = each_value(
        {"faults": [{"site": "optimizer", "state": "step"}]}, "train.optimizer", optimizers
    )
    common = set.intersection(*(set(each.reads) for each in traces.values()))
    rows = []
    for name, found in traces.items():
        own = {key.split(".")[1]: read for key, read in found.reads.items() if key not in common}
        state = states[name].reads.get("faults.state")
        kept = [each for each in (state.limits if state else ()) if each != "step"]
        defaults = ", ".join(f"`{key}` = {default_of(read)}" for key, read in own.items())
        rows.append([f"`{name}`", defaults, names(kept, "and") if kept else "none"])
    return table(("optimizer", "keys and defaults", "state that a fault can strike"), rows)


def keys_page(keys: Keys, prose: dict[str, str]) -> list[str]:
    parts = [prose["keys"]]
    for name, entries in keys.meanings.items():
        if not name.startswith("checks."):
            parts += [f"## {name or 'The top level'}", entries.get("_", ""), keys.table(name)]
        if name == "train":
            parts += ["### The keys of each optimizer", prose["optimizers"], optimizer_table(keys)]
        if name == "checks":
            for check in words("checks.toml"):
                parts += [f"## checks.{check}", keys.table(f"checks.{check}")]
    return parts


def checks_page(keys: Keys, prose: dict[str, str]) -> list[str]:
    from ringfault._native import guard

    def in_guard(text: str) -> dict[str, int]:
        try:
            return {row[0]: row[1] for row in guard.Settings(Path("guard.toml"), text, []).checks}
        except ValueError:
            return {}

    meanings = words("checks.toml")
    require_same("checks.toml", keys.checks(), meanings)
    scenarios: list[Scenario] = [{"doctor": {}, "checks": {name: {}}} for name in meanings]
    plain, *simulated = trace("run", [{}, *scenarios])
    guard_defaults = in_guard("")
    rows, sections = [], []
    for (name, meaning), in_sim in zip(meanings.items(), simulated, strict=True):
        key = f"checks.{name}.every"
        trainer = when(plain.reads[key].fallback if key in plain.reads else None)
        pytorch = when(guard_defaults.get(name)) if in_guard(f"checks.{name} = {{}}") else "no"
        priced = "yes" if key in in_sim.reads else "no"
        rows.append([f"[`{name}`](#{name})", meaning["sees"], trainer, pytorch, priced])
        sections += [f"## {name}", " ".join(meaning[part] for part in ("sees", "score", "blame"))]
        sections += [meaning.get("limits", ""), keys.table(f"checks.{name}")]
    columns = ("check", "what it sees", "`run` and `campaign`", "PyTorch guard", "priced by `sim`")
    return [prose["checks"], table(columns, rows), prose["check_limits"], *sections]


def when(every: str | int | None) -> str:
    if every is None:
        return "if named"
    return "by default, " + ("in every step" if int(every) == 1 else f"every {every} steps")


def pytorch_sites() -> list[str]:
    import torch

    from ringfault.torch.faults.places import Places

    model = torch.nn.Linear(1, 1)
    return list(Places(model, []).by_site())


def kind_rows(keys: Keys, meanings: dict[str, str]) -> list[Row]:
    sites = keys.choices("faults.site")
    pairs = [(site, kind) for site in sites for kind in meanings]
    scenarios: list[Scenario] = [
        # The site `rows` needs an untied token table, and the kind `hold` needs CUDA.
        {
            "cluster": {"device": "any-cuda"},
            "model": {"tied": site != "rows"},
            "faults": [{"site": site, "kind": kind}],
        }
        for site, kind in pairs
    ]
    traces = dict(zip(pairs, trace("run", scenarios), strict=True))
    works = {pair: found for pair, found in traces.items() if found.is_accepted}
    # Of the keys that a kind asks for, `zero` has only those that choose the place and the time.
    general = {key for site in sites for key in traces[site, "zero"].reads}
    with_tensors = [site for site in sites if (site, "zero") in works]
    rows: list[Row] = []
    for kind, meaning in meanings.items():
        own = [site for site in sites if (site, kind) in works]
        reads = dict.fromkeys(key for site in own for key in works[site, kind].reads)
        own_keys = [
            f"`{key.split('.')[1]}`"
            for key in filter_names(reads, "faults.*")
            if key not in general
        ]
        where = [f"`{site}`" for site in own]
        if set(own) >= set(with_tensors):
            where = ["all sites with a tensor"]
            where += [f"`{site}`" for site in own if site not in with_tensors]
        in_campaign = "yes" if kind in keys.choices("campaign.kinds") else "no"
        rows.append([f"`{kind}`", meaning, listed(where, "and"), ", ".join(own_keys), in_campaign])
    return rows


def sites_page(keys: Keys, prose: dict[str, str]) -> list[str]:
    meanings = words("sites.toml")
    sites = meanings["sites"]
    in_pytorch = {name: site["pytorch"] for name, site in sites.items() if "pytorch" in site}
    require_same("sites.toml", keys.choices("faults.site"), sites)
    require_same("sites.toml", keys.choices("faults.kind"), meanings["kinds"])
    require_same("sites.toml, under `pytorch`,", pytorch_sites(), in_pytorch)
    drawn = keys.choices("campaign.sites")
    rows = [
        [f"`{name}`", site["text"], site.get("tensor", "nothing"), "yes" if name in drawn else "no"]
        for name, site in sites.items()
    ]
    kind_columns = ("kind", "what it does", "sites", "own keys", "in campaigns")
    return [
        prose["sites"],
        table(("site", "what happens there", "`tensor` names", "in campaigns"), rows),
        prose["modules"],
        prose["kinds"],
        table(kind_columns, kind_rows(keys, meanings["kinds"])),
        prose["pytorch_sites"],
        table(("site", "in PyTorch"), ([f"`{name}`", text] for name, text in in_pytorch.items())),
    ]


def pages(survey: Survey) -> dict[Path, str]:
    if unreached := survey.unreached():
        raise MismatchError(
            f"No scenario makes the code read {names(sorted(unreached))}. Add a scenario to "
            "tests/python/reference/starts.toml, or list the key there under `skip`."
        )
    keys, prose = Keys(survey.keys, words("keys.toml")), words("prose.toml")
    writers = {"keys.md": keys_page, "checks.md": checks_page, "sites.md": sites_page}
    return {
        FOLDER / name: "\n\n".join(part.strip() for part in [HEADER, *write(keys, prose)] if part)
        + "\n"
        for name, write in writers.items()
    }


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT / "python"))
    try:
        for path, text in pages(Survey()).items():
            path.write_text(text)
    except MismatchError as error:
        sys.exit(str(error))
