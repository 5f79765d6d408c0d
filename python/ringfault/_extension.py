"""Loads the extension module, and says what to do where that fails."""

import importlib
import importlib.util


def require() -> None:
    if importlib.util.find_spec("torch") is None:
        raise ModuleNotFoundError("ringfault.torch needs PyTorch: pip install torch", name="torch")
    try:
        module = importlib.import_module("ringfault._native")
    except ImportError as error:
        raise ImportError(
            f"ringfault's extension module does not load: {error}. A wheel from `pip wheel` needs "
            "the libraries of the machine that built it. Install a wheel from `make wheel`, which "
            "holds its libraries, or build here with `pip install .`"
        ) from error
    # Without the module, Python takes the folder of its type stubs for a package.
    if not hasattr(module, "version"):
        raise ImportError(
            "ringfault's extension module is not built for this Python: run `pip install .`, or "
            "`make extension` for a checkout on PYTHONPATH"
        )
