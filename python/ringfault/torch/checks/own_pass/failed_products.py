"""Saves the inputs of a product that has erred, for `ringfault selftest` to start from."""

import shlex
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ringfault._native import InputError, RunError
from ringfault._native import guard as native
from ringfault.torch.records import say

# A lasting fault errs in every step of a job that does not stop.
_MOST_FILES = 3


class FailedProducts:
    """Without a folder, nothing is saved."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._tries = folder, 0

    def save(self, checked: native.CheckedProduct, place: int, kept: NDArray[np.float32]) -> str:
        """Returns the file's path, which is empty if there is no file."""
        if self._folder is None or self._tries == _MOST_FILES:
            return ""
        self._tries += 1
        try:
            return str(checked.save_suspect(place, kept, self._folder))
        except (InputError, RunError) as error:
            say(f"warning: the product that erred was not saved: {error}")
            return ""


def burn_in_command(product: str, device: str) -> str:
    """A GPU's name is its UUID. Without it, the burn-in would load every GPU of the node."""
    only = f"CUDA_VISIBLE_DEVICES={shlex.quote(device)} " if device.startswith("GPU-") else ""
    return f"{only}ringfault selftest --duration 10min --product {shlex.quote(product)}"
