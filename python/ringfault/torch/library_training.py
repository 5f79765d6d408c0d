"""What the callbacks for training libraries share: the guard, and the library's count of steps."""

import inspect
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ringfault.torch import event_log, suspect_checkpoints
from ringfault.torch.attached_guard import AttachedGuard
from ringfault.torch.process_guard import attach

# By guard, once a callback has seen training begin: whether the library has since begun its count
# of steps anew. A script may give each training a callback of its own.
_has_counted_anew: weakref.WeakKeyDictionary[AttachedGuard, bool] = weakref.WeakKeyDictionary()


class LibraryTraining:
    """It takes the arguments of `attach`. All ranks call each method but `ledger`.

    The ledger has one count of steps. So when a second training in the process counts from 0 again,
    the guard counts on, and that training's checkpoints are not registered. A restarted script
    would otherwise load them into its first training.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._arguments = inspect.signature(attach).bind(*args, **kwargs).arguments
        self._guard: AttachedGuard | None = None
        # The guard's count of steps, less the library's.
        self._offset = 0

    @property
    def guard(self) -> AttachedGuard:
        """It is attached on first use, since a library may yet send the callback to its workers."""
        if self._guard is None:
            self._guard = attach(**self._arguments)
        return self._guard

    @property
    def is_first(self) -> bool:
        """Whether no training has begun in this process."""
        return self.guard not in _has_counted_anew

    @property
    def registers(self) -> bool:
        return not _has_counted_anew.get(self.guard, False)

    def ledger(self) -> event_log.EventLog:
        ledger = event_log.EventLog(self.guard.state_dir, writes=False)
        ledger.load()
        return ledger

    def set_suspects_aside(self, found: Mapping[Path, int]) -> None:
        if self.guard.stops:
            self.guard.from_first_rank(lambda: suspect_checkpoints.set_aside(self.ledger(), found))

    def begin(self, step: int) -> None:
        """The library is about to train on after this step of its own count."""
        guard, is_first = self.guard, self.is_first
        self._offset = 0 if is_first else guard.steps_done - step
        guard.begin_training(step + self._offset)
        _has_counted_anew[guard] = self._offset != 0 or not self.registers
        if not self.registers:
            guard.note(
                f"another training begins, whose step {step + 1} is the guard's step "
                f"{guard.steps_done + 1}. It is checked, but its checkpoints are not registered"
            )

    def follow(self, step: int) -> None:
        """The library has done this many steps. It also counts a batch that the script skipped."""
        if self.guard.steps_done < step + self._offset:
            self.guard.flush()
            self.guard.go_to(step + self._offset)
