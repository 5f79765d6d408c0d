"""Reads ringfault's results files as pandas tables. `ringfault.torch` is the PyTorch plug-in."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ringfault.results import Results, read

__all__ = ["Results", "read"]


def __getattr__(name: str) -> Any:
    # A training process has no use for pandas and h5py.
    if name not in (*__all__, "results"):
        raise AttributeError(f"module 'ringfault' has no attribute '{name}'")
    import ringfault.results as results

    return results if name == "results" else getattr(results, name)
