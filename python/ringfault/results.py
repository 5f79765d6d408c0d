"""One results file, as tables."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from ringfault._hdf5.damage import open_undamaged

NEWEST_VERSIONS = {"run": 1, "campaign": 2, "sim": 1, "plan": 1, "scores": 1}
SUMMARY_TABLES = ("coverage", "by_damage", "false_alarms", "cost")
PLAN_TABLES = ("checks", "bad_gpu", "inputs")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Results:
    """`kind` is "run", "campaign", "sim", "plan" or "scores". `summary` is the command's JSON."""

    kind: str
    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]

    def __getitem__(self, table: str) -> pd.DataFrame:
        if table not in self.tables:
            raise KeyError(f"no table '{table}'; this {self.kind} has {', '.join(self.tables)}")
        return self.tables[table]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tables)

    def to_csv(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> list[Path]:
        """Writes each table. Text that a spreadsheet would run gets an apostrophe first."""
        paths = [Path(folder) / f"{name}.csv" for name in self.tables]
        for path in paths:
            if path.exists() and not overwrite:
                raise FileExistsError(f"{path}: already exists")
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path, table in zip(paths, self.tables.values(), strict=True):
            texts = table.select_dtypes(exclude="number").columns
            inert = {name: table[name].map(_inert) for name in texts}
            table.assign(**inert).to_csv(path, index=False)
        return paths


def read(path: str | os.PathLike[str]) -> Results:
    """Raises OSError if there is no such file, and ValueError if it is no results file."""
    with open(path, "rb") as stream:
        try:
            with open_undamaged(stream) as file:
                return _read(file)
        except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(f"{path}: is no whole results file of ringfault: {error}") from error


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def _read(file: h5py.File) -> Results:
    kind, version = file.attrs.get("kind"), file.attrs["version"]
    if file.attrs["format"] != "ringfault-results":
        raise ValueError(f"it is {file.attrs['format']}, version {version}")
    if kind not in NEWEST_VERSIONS or version > NEWEST_VERSIONS[kind]:
        raise ValueError(f"its kind '{kind}', version {version}, is unknown to this release")
    summary = json.loads(file["summary"].asstr()[()])
    if kind == "campaign":
        return Results(kind, summary, _campaign_tables(file, summary))
    if kind == "plan":
        return Results(kind, summary, {name: pd.DataFrame(summary[name]) for name in PLAN_TABLES})
    names = ("steps", "injections", "alarms", "recoveries", "points")
    tables = {name: _columns(file[name]) for name in names if name in file}
    if "scores" in file:
        tables["steps"] = tables["steps"].join(_columns(file["scores"]).add_prefix("score."))
    return Results(kind, summary, tables)


def _columns(group: h5py.Group) -> pd.DataFrame:
    """A dataset with a value for each rank becomes the columns name.0, name.1 and so on."""
    columns = {}
    for name, item in group.items():
        if not isinstance(item, h5py.Dataset):
            continue
        values = item.asstr()[:] if h5py.check_string_dtype(item.dtype) else item[:]
        if values.ndim == 1:
            columns[name] = values
        else:
            columns |= {f"{name}.{rank}": column for rank, column in enumerate(values.T)}
    return pd.DataFrame(columns)


def _campaign_tables(file: h5py.File, summary: dict[str, Any]) -> dict[str, pd.DataFrame]:
    checks = file["checks"].asstr()[:]
    trials = _columns(file["trials"]).rename(columns={"number": "trial"})
    trials["harmed"] = trials["damage"].isin(["harmful", "fatal"])
    tables = {"trials": trials}
    tables["detections"] = _joined([_detections(file["trials"], check) for check in checks])
    for name, group, number in (("scores", "trials", "trial"), ("clean_scores", "clean", "run")):
        tables[name] = _joined([_scores(file[group], check, number) for check in checks])
    if first := summary.get("first_firing"):
        tables["first_firings"] = pd.DataFrame(
            [(row["name"], row["trials"], row["share"], *row["interval"]) for row in first["sets"]],
            columns=["set", "trials", "share", "low", "high"],
        )
    for name in SUMMARY_TABLES:
        table = tables[name] = pd.DataFrame(summary[name])
        if "interval" in table:
            table[["low", "high"]] = table.pop("interval").tolist()
    return tables


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _detections(trials: h5py.Group, check: str) -> pd.DataFrame:
    """A latency is missing where the check detected nothing."""
    group = trials["checks"][check]
    table = pd.DataFrame({"trial": trials["number"][:], "check": check})
    for name in ("latency", "confirmed_latency"):
        table[name] = pd.Series(group[name][:], dtype="Int64").mask(group[name][:] < 0)
    for name in ("alarms", "blamed_right", "blamed_wrong"):
        table[name] = group[name][:]
    return table.assign(detected=table["latency"].notna())


def _scores(records: h5py.Group, check: str, number: str) -> pd.DataFrame:
    """A row for each step in which the check ran."""
    scores = records["checks"][check]["scores"][:]
    rows, since = np.nonzero(~np.isnan(scores))
    return pd.DataFrame(
        {
            number: records["number"][:][rows],
            "check": check,
            "step": records["step"][:][rows] + since,
            "score": scores[rows, since],
        }
    )
