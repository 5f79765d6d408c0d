from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ringfault._native.kernels import Device

_Result = TypeVar("_Result")
_Memory = tuple[int, int, bool]
_Room = tuple[int, int, _Memory, int, float]

class Settings:
    def __init__(self, path: Path, text: str | None, changes: Sequence[str], /) -> None: ...
    checks: list[tuple[str, int, float, str, str, str]]
    rules: list[tuple[str, int, list[str], bool, str, int]]
    checks_are_chosen: bool
    sample: float | None
    checks_forward: bool
    budget: float
    waits: bool | None
    timeout: float
    teardown_warning: float
    teardown_timeout: float
    recovers: bool
    walks_back: bool
    max_retries: int
    retests: int
    risk: float
    max_rollback: int
    gpus_per_node: int
    has_faults: bool
    observe: bool
    state_dir: Path
    scores: Path | None
    step_times: bool
    clip_norm: float

class TensorStats:
    def __init__(self, sizes: Sequence[int], random_signs: bool, /) -> None: ...
    def table_bytes(self, sketched: bool, /) -> int: ...
    def measure(
        self,
        device: Device,
        indices: Sequence[int],
        tensors: Sequence[tuple[int, int, int]],
        table: tuple[int, int],
        allocate: Callable[[int], object],
        /,
    ) -> None: ...
    def fingerprints(self, table: bytes, /) -> list[int]: ...
    def add_up(
        self, tables: Sequence[bytes], /
    ) -> tuple[int, float, float, int, int, bytes, list[int]]: ...
    def reduce_error(
        self,
        total: bytes,
        reduced: bytes,
        ranks: int,
        roundoff: float,
        further_roundings: int,
        smallest_normal: float,
        /,
    ) -> float: ...

class Inspection:
    score: float
    finding: tuple[str, str, list[str], list[int], str, bool, list[int]] | None

class Measurements:
    def __init__(self, own: bytes, reduced: bytes, /) -> None: ...
    def set_erred(
        self, ranks: int, erred: Sequence[int], score: float, name: str, role: int, /
    ) -> None: ...
    first_rank: int
    losses: list[float]
    broken_seals: list[int]
    weights: list[int]
    moment_bounds: list[float]
    distances: list[float]
    tensor_names: list[str]
    reduce_errors: list[float]
    least_tolerance: float

class Scorer:
    def __init__(
        self, settings: Settings, nodes: int, gpus_per_node: int, first_holders: Sequence[int], /
    ) -> None: ...
    def recomputer_of(self, owner: int, distance: int, /) -> int: ...
    def nodes_of(self, ranks: Sequence[int], /) -> list[int]: ...
    def judge(
        self,
        check: str,
        stage: int,
        step: int,
        measured: Measurements,
        job: object,
        first_holders: Sequence[int],
        /,
    ) -> Inspection | None: ...
    def memory(self, check: str, /) -> object: ...
    def restore(self, check: str, memory: object, /) -> None: ...

class Rounding:
    def __init__(
        self, narrow: bool, of_factors: float, smallest: float, largest: float, /
    ) -> None: ...

class CheckedProduct:
    def __init__(
        self,
        tensors: Sequence[_Memory],
        sizes: Sequence[int],
        transposed: Sequence[bool],
        rounding: Rounding,
        /,
    ) -> None: ...
    scratch_count: int
    @staticmethod
    def operand_count(depth: int, /) -> int: ...
    def score(self, device: Device, scratch: _Memory, room: _Room, /) -> None: ...
    def has_erred_at(self, place: int, operands: NDArray[np.float32], /) -> bool: ...
    def save_suspect(self, place: int, operands: NDArray[np.float32], folder: Path, /) -> Path: ...

class CheckedAttention:
    def __init__(
        self,
        tensors: Sequence[tuple[_Memory, int, int, int]],
        sizes: Sequence[int],
        scale: float,
        causal: bool,
        rounding: Rounding,
        /,
    ) -> None: ...
    operand_count: int
    def score(self, device: Device, room: _Room, /) -> None: ...
    def has_erred_at(self, place: int, operands: NDArray[np.float32], /) -> bool: ...

class Responder:
    def __init__(self, settings: Settings, execute: bool, injected: bool, /) -> None: ...
    def publish(
        self, alarm: object, suspects: Sequence[tuple[int, int, str, str]], /
    ) -> list[str]: ...
    def take_out(self, needed: Sequence[Path], /) -> list[str]: ...
    def cordoned(self) -> list[str]: ...
    def give_back(self, nodes: Sequence[str], reason: str, /) -> list[str]: ...

def what_it_sees(check: str, /) -> str: ...
def suspect_slots(operand_count: int, /) -> int: ...
def judge_suspects(
    words: NDArray[np.uint64],
    slots: int,
    threshold: float,
    has_erred: Callable[[int, int, int], bool],
    /,
) -> tuple[int, float]: ...
def distance(one: bytes, other: bytes, /) -> float: ...
def total_of(own: bytes, /) -> bytes: ...
def join_fingerprints(words: bytes, /) -> int: ...
def score_moments(
    beta1: float, beta2: float, clip_norm: float, updates: int, mean_norm: float, squares: bytes, /
) -> float: ...
def distance_moved(
    squares: float, nonfinite: int, rate: float, gradient: float, weight: float, roundoff: float, /
) -> float: ...
def risk_of_earlier_firing(
    seen: int, fired: int, clean: int, unknown: int, check_every: int, spacing: float
) -> float: ...
def warn_of_short_retention(kept_steps: int, check_every: int, limit: float, /) -> str | None: ...
def exceeds_its_share(here: int, everywhere: int, places: int, /) -> bool: ...
def append_json_line(path: Path, text: str, /) -> None: ...
def read_json_lines(path: Path, /) -> list[str]: ...
def node_name() -> str: ...
def is_on_shared_storage(path: Path, /) -> bool: ...
def watch_teardown(
    teardown: Callable[[], _Result], rank: int, cause: str, warning: float, timeout: float, /
) -> _Result: ...
