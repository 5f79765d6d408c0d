"""Holds a campaign file's records against its summary, as results/campaign_file.cpp does."""

import struct
from typing import Any

import h5py
import numpy as np

TRIAL_COLUMNS = (
    *("number", "step", "steps", "fault", "site", "kind", "tensor", "lifetime", "bit", "stride"),
    *("rank", "changed", "damage", "loudness", "fingerprint", "loss_ratio"),
)
CHECK_COLUMNS = ("latency", "confirmed_latency", "alarms", "blamed_right", "blamed_wrong")
FIRST_FIRING_COLUMNS = ("first_shift", "first_finite", "first_detected", "first_seen_by")
# These are the constants of core/fingerprint.hpp.
POSITION_STEP = np.uint64(0x9E3779B97F4A7C15)
MULTIPLIERS = np.array([0xD2511F52, 0xCD9E8D56, 0x85EBCA6A, 0xC2B2AE36], np.uint64)
LENGTH = struct.Struct("<Q")


def verify_campaign(file: h5py.File, summary: dict[str, Any]) -> None:
    """Raises ValueError if a trial has changed, or if a column or a fault-free run is missing."""
    checks, trials = list(file["checks"].asstr()), file["trials"]
    for group in ("trials", "clean", "baseline"):
        _verify_columns(file[group], checks)
    outcomes = [_fingerprint(record) for record in _encoded(trials, checks)]
    digest = _sum_of_terms(np.array(outcomes, np.uint64), trials["number"][:])
    if summary["digest"] != f"{digest:016x}":
        raise ValueError("it is damaged: its trials do not match its digest")
    clean_steps = file["clean/steps"][:].sum()
    if any(row["clean_steps"] != clean_steps for row in summary["false_alarms"]):
        raise ValueError("it is damaged: it lacks some of its fault-free runs")


def _verify_columns(records: h5py.Group, checks: list[str]) -> None:
    names = [f"checks/{check}/{name}" for check in checks for name in (*CHECK_COLUMNS, "scores")]
    for name in (*TRIAL_COLUMNS, "device", *names):
        if name not in records or len(records[name]) != len(records["number"]):
            raise ValueError(f"'{records.name[1:]}/{name}' is missing or damaged")
    for check in checks:
        if (records["steps"][:] > records[f"checks/{check}/scores"].shape[1]).any():
            raise ValueError(f"it is damaged: '{records.name[1:]}' has steps that its scores lack")


def _encoded(trials: h5py.Group, checks: list[str]) -> list[bytes]:
    steps = trials["steps"][:]
    columns = [_cells(trials[name]) for name in TRIAL_COLUMNS]
    # The device is no part of a trial's outcome, so it counts as an empty text.
    columns.append([LENGTH.pack(0) + LENGTH.pack(len(checks))] * len(steps))
    for check in checks:
        group = trials["checks"][check]
        columns += [_cells(group[name]) for name in CHECK_COLUMNS]
        scores = [row[:count] for row, count in zip(group["scores"][:], steps, strict=True)]
        columns.append([LENGTH.pack(len(row)) + row.tobytes() for row in scores])
    columns += [_cells(trials[name]) for name in FIRST_FIRING_COLUMNS if name in trials]
    return [b"".join(cells) for cells in zip(*columns, strict=True)]


def _cells(column: h5py.Dataset) -> list[bytes]:
    if h5py.check_string_dtype(column.dtype):
        return [LENGTH.pack(len(text)) + text for text in column[:]]
    return [number.tobytes() for number in column[:]]


def _fingerprint(record: bytes) -> int:
    words = np.frombuffer(record + bytes(-len(record) % 8), np.uint64)
    length_term = int(_mix(np.array([len(record)], np.uint64))[0])
    return (length_term + _sum_of_terms(words, np.arange(len(words)))) % 2**64


def _sum_of_terms(words: np.ndarray, positions: np.ndarray) -> int:
    return int(_mix(words ^ (positions + 1).astype(np.uint64) * POSITION_STEP).sum())


def _mix(words: np.ndarray) -> np.ndarray:
    for multiplier in MULTIPLIERS:
        words = words ^ (words & 0xFFFFFFFF) * multiplier
        words = words << 32 | words >> 32
    return words
