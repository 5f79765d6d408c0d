"""ringfault's checks and faults, inside a PyTorch job."""

from ringfault import _extension

_extension.require()

from ringfault._native import InputError, RunError  # noqa: E402
from ringfault.torch.faults.injector import Injection, Injector  # noqa: E402
from ringfault.torch.kernels import Summary, fingerprint, summarize  # noqa: E402

__all__ = ["Injection", "Injector", "InputError", "RunError", "Summary", "fingerprint", "summarize"]
