"""ringfault's checks and faults, inside a PyTorch job."""

from ringfault import _extension

_extension.require()

from ringfault._native import InputError, RunError  # noqa: E402
from ringfault.torch.attached_guard import AttachedGuard  # noqa: E402
from ringfault.torch.devices import healthy_device  # noqa: E402
from ringfault.torch.faults.campaign import campaign  # noqa: E402
from ringfault.torch.faults.injector import Injection, Injector  # noqa: E402
from ringfault.torch.faults.job import Job  # noqa: E402
from ringfault.torch.guard import Guard  # noqa: E402
from ringfault.torch.kernels import Summary, fingerprint, summarize  # noqa: E402
from ringfault.torch.process_guard import attach, safe_checkpoint  # noqa: E402
from ringfault.torch.records import Alarm, Checkpoint, StepRecord, Stopped  # noqa: E402
from ringfault.torch.teardown import watch_teardown  # noqa: E402

__all__ = [
    "Alarm",
    "AttachedGuard",
    "Checkpoint",
    "Guard",
    "Injection",
    "Injector",
    "InputError",
    "Job",
    "RunError",
    "StepRecord",
    "Stopped",
    "Summary",
    "attach",
    "campaign",
    "fingerprint",
    "healthy_device",
    "safe_checkpoint",
    "summarize",
    "watch_teardown",
]
