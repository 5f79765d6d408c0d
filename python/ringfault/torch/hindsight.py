"""After a restart, finds the first step in which the stopped run's gradients were wrong."""

import collections
from pathlib import Path

from ringfault.torch import ledger

# 8 MiB of fingerprints, as in the ledger of `ringfault run`.
_MOST_FINGERPRINTS = 2**20


class Hindsight:
    """Healthy devices repeat the steps since the checkpoint anyway, so the comparison is free."""

    def __init__(self, folder: Path, ranks: int) -> None:
        self._path = folder / "gradients.jsonl"
        self._recent: collections.deque[tuple[int, bytes]] = collections.deque(
            maxlen=_MOST_FINGERPRINTS // max(ranks, 16)
        )
        self._earlier: dict[int, str] = {}
        self._agreed = 0

    def load(self) -> None:
        entries = (entry for entry in ledger.read(self._path) if entry["event"] == "gradients")
        self._earlier = {entry["step"]: entry["by_rank"] for entry in entries}

    def save(self, after: int) -> None:
        rows = ((step, row.hex()) for step, row in self._recent if step > after)
        lines = (ledger.line("gradients", step=step, by_rank=row) + "\n" for step, row in rows)
        partial = self._path.with_suffix(".partial")
        partial.write_text("".join(lines))
        partial.replace(self._path)

    def add(self, step: int, by_rank: list[int]) -> str | None:
        """Returns what there is to say, once."""
        if not by_rank:
            return None
        row = b"".join(fingerprint.to_bytes(8, "big") for fingerprint in by_rank)
        self._recent.append((step, row))
        now, then = row.hex(), self._earlier.pop(step, "")
        if len(then) != len(now):
            return None
        if then == now:
            self._agreed += 1
            return None
        self._earlier = {}
        ranks = [r for r in range(len(by_rank)) if now[16 * r :][:16] != then[16 * r :][:16]]
        if len(ranks) == len(by_rank):
            return (
                f"step {step} differs from the stopped run's on every rank: either the script does "
                "not resume exactly, or the weights had gone wrong by then"
            )
        named = ("rank " if len(ranks) == 1 else "ranks ") + ", ".join(map(str, ranks))
        text = f"the stopped run first went wrong in step {step}, in the gradient of {named}"
        if self._agreed == 0:
            return f"{text}. No step before it was compared, so the fault may be older"
        return f"{text}, after {self._agreed} that agree"
