"""The one attached guard that a process can have."""

from collections.abc import Callable, Sequence

from ringfault.torch import event_log
from ringfault.torch.attached_guard import AttachedGuard
from ringfault.torch.base_guard import NodeActions
from ringfault.torch.devices import Source, read_settings
from ringfault.torch.records import Checkpoint, StepRecord

_attached: AttachedGuard | None = None


def attach(
    settings: Source = None,
    *,
    state_dir: Source = None,
    observe: bool = False,
    node_actions: NodeActions = "dry_run",
    on_record: Callable[[StepRecord], None] | None = None,
    last_step: int | None = None,
    text: str | None = None,
    changes: Sequence[str] = (),
) -> AttachedGuard:
    """Guards whatever this process trains from now on. Every rank calls it before it trains.

    A process has one such guard. If it has one already, as under the launcher, this returns that.
    """
    global _attached
    if _attached is None:
        config = read_settings(settings, state_dir, text, changes)
        _attached = AttachedGuard(config, observe, node_actions, on_record, last_step)
        _attached.on_detach(_forget)
    elif any((settings, state_dir, observe, node_actions != "dry_run", text, changes)):
        _attached.note(
            "warning: the job has a guard already, so attach() leaves its settings as they are"
        )
    _attached.listen(on_record, last_step)
    return _attached


def safe_checkpoint(settings: Source = None, *, state_dir: Source = None) -> Checkpoint | None:
    """The newest registered checkpoint that no alarm has cast doubt on, or None to start over.

    It only reads the ledger, so it needs no model and no process group. Without arguments it takes
    the state_dir of this process's guard, or else the default.
    """
    is_ours = _attached is not None and settings is None and state_dir is None
    folder = (
        _attached.state_dir
        if _attached and is_ours
        else read_settings(settings, state_dir).state_dir
    )
    found = event_log.safe_checkpoint(folder)
    if _attached is not None and found is not None:
        _attached.step_if_uncounted = found.step
    return found


def give_way() -> None:
    """For a script that makes a Guard of its own."""
    if _attached is not None:
        _attached.note(
            "the script makes a Guard of its own, which takes over with its own settings"
        )
        _attached.detach()


def _forget() -> None:
    global _attached
    _attached = None
