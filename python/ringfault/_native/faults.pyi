import enum
from collections.abc import Callable, Mapping, Sequence

from ringfault._native.kernels import Borrowed

_Places = Mapping[str, Sequence[Place]]
_Norms = Sequence[Sequence[tuple[float, float]]]
_Span = tuple[int, int, int]
_Shape = tuple[int, int]
_Ending = Sequence[tuple[int, bool, float]]

class Settings:
    def __init__(self, path: str | None, text: str | None, changes: Sequence[str], /) -> None: ...

class Place:
    def __init__(self, name: str, count: int, usual: bool, /) -> None: ...

class ExecutionUnit:
    only_matrix_unit: bool
    modules: list[str] | None
    product: int | None
    def choose(self, products: Sequence[_Shape], /) -> None: ...
    def has_tile_in(self, shape: _Shape, /) -> bool: ...
    def runs_in(self, output: Borrowed, shape: _Shape, /) -> list[_Span]: ...

class Fault:
    site: str
    rank: int
    scope: str
    in_every_rank: bool
    tensor: str
    kind: str
    during: list[str]
    misfit: str | None
    unit: ExecutionUnit | None
    description: str
    log_limit: int
    trigger: tuple[int, bool, bool]
    @staticmethod
    def read_all(settings: Settings, places: _Places, /) -> list[Fault]: ...
    def where(self, key: str, /) -> str: ...
    def aim(self, count: int, states: Sequence[str], /) -> tuple[_Span, str]: ...
    def apply(self, values: Borrowed, span: _Span, occasion: int, /) -> None: ...
    def begin_step(self, step: int, ranks: int, /) -> None: ...
    def fire(
        self, step: int, owner: int, holder: int, audit: bool, on_faulty_device: bool, /
    ) -> int | None: ...

class Check:
    def __init__(self, name: str, every: int, kind: str, threshold: float, key: str, /) -> None: ...

class Unit(enum.Enum):
    trial = 0
    clean_run = 1
    repeat = 2

class Stretch:
    def __init__(
        self,
        scores: Sequence[Mapping[str, float]],
        alarms: Sequence[tuple[int, str, Sequence[int], bool]],
        /,
    ) -> None: ...

class Trial:
    rank: int
    fault: str
    changed: int
    device: str

class Facts:
    device: str
    exact: bool
    trials_per_second: float
    notes: list[str]

class Design:
    trials: int
    first_firing: bool
    horizon: int
    cost_steps: int
    repeat_every: int
    def step_of(self, number: int, /) -> int: ...
    def clean_runs(self) -> int: ...
    def clean_seed(self, number: int, /) -> int: ...
    def clean_length(self, number: int, /) -> int: ...

class Campaign:
    design: Design
    def __init__(
        self,
        settings: Settings,
        places: _Places,
        reached: Mapping[str, Sequence[tuple[str, str, int]]],
        checks: Sequence[Check],
        checks_toml: str,
        parameters: int,
        facts: Sequence[str],
        /,
    ) -> None: ...
    def draw(self, number: int, /) -> Trial: ...
    def alone(self, check: str, /) -> str: ...
    def set_checks(self, checks: Sequence[Check], /) -> None: ...
    def open_journal(self, path: str | None, /) -> None: ...
    def close_journal(self) -> None: ...
    def has(self, unit: Unit, number: int, /) -> bool: ...
    def add_baseline(self, run: Stretch, fingerprint: str, device: str, /) -> None: ...
    def add_clean(self, number: int, run: Stretch, device: str, /) -> None: ...
    def judge(
        self, trial: Trial, end: _Ending, healthy: _Ending, rerun: Callable[[str], _Ending], /
    ) -> None: ...
    def score_first_firing(
        self, trial: Trial, node: int, run: Stretch, shift: float, finite: bool, /
    ) -> None: ...
    def add_trial(
        self, unit: Unit, trial: Trial, node: int, run: Stretch, norms: _Norms, healthy: _Norms, /
    ) -> None: ...
    def finish(
        self, facts: Facts, ratios: Sequence[Sequence[float]], out: str | None, overwrite: bool, /
    ) -> str: ...

class ObservedScores:
    def __init__(self, scenario: str, ranks: int, checks: Sequence[Check], /) -> None: ...
    @staticmethod
    def read(path: str, /) -> ObservedScores: ...
    def is_like(self, other: ObservedScores, /) -> bool: ...
    def add(self, step: int, scores: Mapping[str, float], /) -> None: ...
    def write(self, path: str, /) -> None: ...

def campaign_shape(settings: Settings, /) -> tuple[int, int, int, int]: ...
def campaign_sites(settings: Settings, places: _Places, /) -> list[str]: ...
def try_output(path: str, /) -> None: ...
