"""Fixtures that put faults into a test's own model. pip registers them with pytest."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

# Every pytest run loads this file, so PyTorch and pandas wait until a fixture is used.
if TYPE_CHECKING:
    from ringfault.results import Results
    from ringfault.torch import Injector


@pytest.fixture
def ringfault_faults() -> Iterator[Callable[..., "Injector"]]:
    """Takes what ringfault.torch.Injector takes. A fault that changes nothing is an error."""
    from ringfault.torch import Injector

    injectors: list[Injector] = []

    def inject(*args: Any, **kwargs: Any) -> Injector:
        injectors.append(Injector(*args, **kwargs))
        return injectors[-1]

    yield inject
    for injector in injectors:
        injector.close()
    idle = [
        f"the fault in the {tally.site} {tally.tensor} "
        + ("changed nothing" if tally.firings else "never fired")
        for injector in injectors
        for tally in injector.tallies
        if tally.here and not tally.changed
    ]
    if idle:
        pytest.fail("; ".join(idle), pytrace=False)


@pytest.fixture
def ringfault_campaign(tmp_path: Path) -> Callable[..., "Results"]:
    """Takes what ringfault.torch.campaign takes, and returns the results as tables.

    Unless `out` is given, the files are campaign-1.h5 and so on, in the test's tmp_path.
    """
    import ringfault.torch
    from ringfault.results import read

    numbers = itertools.count(1)

    def run(*args: Any, out: str | Path | None = None, **kwargs: Any) -> "Results":
        out = out or tmp_path / f"campaign-{next(numbers)}.h5"
        ringfault.torch.campaign(*args, out=out, **kwargs)
        return read(out)

    return run
