"""The numbers that one rank gives the catalog's rules, packed so that many ranks' cost little."""

import numpy as np
from numpy.typing import NDArray

from ringfault._native import guard as native
from ringfault.torch.checks.after_update import StateReadings
from ringfault.torch.checks.reports import Report
from ringfault.torch.checks.tensor_stats import Totals

# As the C++ Summary.
_SUMMARY = np.dtype(
    [
        ("squares", "f8"),
        ("fingerprint", "u8"),
        ("nans", "i8"),
        ("infinities", "i8"),
        ("largest", "f8"),
    ]
)
_ROW = np.dtype(
    [("rank", "i4"), ("seals", "i4"), ("own", _SUMMARY), ("reduced", _SUMMARY)]
    + [(name, "f8") for name in ("loss", "reduce_error", "moments")]
)


def row_of(rank: int, report: Report | None, state: StateReadings | None = None) -> bytes:
    """Rows are joined as bytes, in any order."""
    row: NDArray[np.void] = np.zeros(1, _ROW)
    row["rank"], row["moments"] = rank, (state and state.moments) or 0
    if report is not None:
        row["seals"], row["loss"] = report.broken_seals, report.loss_to_judge
        row["reduce_error"] = report.reduce_error
        for name, totals in (("own", report.own), ("reduced", report.reduced)):
            if totals is not None:
                row[name] = _summary_of(totals, report.loss_scale)
    return row.tobytes()


def ranks_with_nonfinite(rows: bytes, gradient: str = "own") -> list[int]:
    table = np.frombuffer(rows, _ROW)
    return sorted(
        table["rank"][table[gradient]["nans"] + table[gradient]["infinities"] > 0].tolist()
    )


def measurements(rows: bytes, ranks: range) -> native.Measurements:
    """Of these ranks. One that has sent no row has zeros."""
    sent, table = np.frombuffer(rows, _ROW), np.zeros(len(ranks), _ROW)
    table[sent["rank"] - ranks.start] = sent
    measured = native.Measurements(table["own"].tobytes(), table["reduced"].tobytes())
    measured.first_rank = ranks.start
    measured.losses, measured.broken_seals = table["loss"].tolist(), table["seals"].tolist()
    measured.reduce_errors = table["reduce_error"].tolist()
    measured.moment_bounds = table["moments"].tolist()
    return measured


def _summary_of(totals: Totals, scale: float) -> tuple[float, int, int, int, float]:
    """Under a GradScaler, the gradient is `scale` times too large."""
    norm = totals.norm / scale
    return norm * norm, totals.fingerprint, totals.nans, totals.infinities, totals.largest / scale
