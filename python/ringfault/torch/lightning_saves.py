"""Registers the checkpoints that a Lightning strategy saves. No hook of a callback names them."""

import contextlib
import functools
import os
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from ringfault.torch.library_training import LibraryTraining
from ringfault.torch.records import Checkpoint

# The newest checkpoint that Lightning would have deleted or overwritten has a name like this.
_PREVIOUS = "ringfault-previous-{}.ckpt"


class LightningSaves:
    """It wraps the strategy's `save_checkpoint` and `remove_checkpoint` until it is closed."""

    def __init__(self, training: LibraryTraining, strategy: Any) -> None:
        self._training, self._guard, self._strategy = training, training.guard, strategy
        # The ranks may be anywhere after an exception, and a step may be half done.
        self.has_failed = False
        self._has_warned = False
        self._leads = strategy.is_global_zero
        # Rank 0's alone: the step of each whole checkpoint, and the saves in the background.
        kept = training.ledger().kept(self._guard.steps_done) if self._leads else ()
        self._steps = {each.path: each.step for each in kept}
        self._writing: dict[Path, Future[None]] = {}
        self._undo = contextlib.ExitStack()
        for name, wrapper in (("save_checkpoint", self._save), ("remove_checkpoint", self._remove)):
            self._undo.callback(replace_method(strategy, name, wrapper))

    def close(self) -> None:
        self._undo.close()

    def _save(self, save: Any, checkpoint: dict[str, Any], filepath: Any, **options: Any) -> None:
        if self._guard.has_stopped:
            self._guard.note(f"does not save {filepath}, since an alarm has stopped the job")
            return
        if not self.has_failed:
            # A step that raises an alarm is not saved, and so replaces no older checkpoint.
            self._guard.flush()
        path, step = self._local(filepath), self._guard.steps_done
        is_complete = "optimizer_states" in checkpoint
        can_resume = is_complete and self._training.registers
        # The ledger need not hear of a new file with only weights, which no job can resume from.
        if path is not None and self._leads and (is_complete or path in self._steps):
            self._give_up(path, keeps=self._steps.get(path) != step)
        if not self.has_failed:
            # The other ranks must not write into a folder that rank 0 has yet to move.
            self._guard.from_first_rank(lambda: None)
        save(checkpoint, filepath, **options)
        if path is not None and can_resume and not self.has_failed:
            self._guard.from_first_rank(lambda: self._register_when_whole(Checkpoint(path, step)))

    def _remove(self, remove: Any, filepath: Any) -> None:
        if self._guard.has_stopped:
            return
        if self._leads and (path := self._local(filepath)) is not None:
            self._give_up(path, keeps=True)
        remove(filepath)

    def _local(self, filepath: Any) -> Path | None:
        name = os.fspath(filepath).removeprefix("file://")
        if "://" not in name:
            return Path(name).absolute()
        if not self._has_warned:
            self._has_warned = True
            self._guard.note(f"warning: {name} is not registered, since it is not a local path")
        return None

    def _register_when_whole(self, saved: Checkpoint) -> None:
        """AsyncCheckpointIO has one thread, which takes its tasks in order."""
        writer = self._strategy.checkpoint_io
        if (executor := getattr(writer, "_executor", None)) is None:
            return self._register(saved)

        def register_unless_failed() -> None:
            if getattr(writer, "_error", None) is None:
                self._register(saved)

        self._writing[saved.path] = executor.submit(register_unless_failed)

    def _register(self, saved: Checkpoint) -> None:
        """The ledger holds one checkpoint a step. Let that be the first, and not `last.ckpt`."""
        first = self._paths_of(saved.step)[:1]
        self._steps[saved.path] = saved.step
        for path in (saved.path, *first):
            self._guard.checkpoint(path, saved.step)

    def _paths_of(self, step: int) -> list[Path]:
        return [path for path, its in list(self._steps.items()) if its == step and path.exists()]

    def _give_up(self, path: Path, keeps: bool) -> None:
        """Lightning is about to delete or overwrite this checkpoint."""
        if (writing := self._writing.pop(path, None)) is not None:
            writing.result()
        step = self._steps.pop(path, None)
        self._guard.forget_checkpoint(path)
        if step is None or not path.exists():
            return
        if copies := self._paths_of(step):
            self._guard.checkpoint(copies[0], step)
        elif keeps and self._guard.stops:
            self._keep_as_previous(Checkpoint(path, step))

    def _keep_as_previous(self, old: Checkpoint) -> None:
        """By default Lightning keeps only the newest checkpoint, which may turn out suspect."""
        steps = dict(self._steps)
        previous = [path for path, step in steps.items() if path.name == _PREVIOUS.format(step)]
        if any(steps[path] > old.step for path in previous):
            return
        place = old.path.rename(old.path.with_name(_PREVIOUS.format(old.step)))
        self._register(Checkpoint(place, old.step))
        for path in set(previous) - {place}:
            del self._steps[path]
            self._strategy.checkpoint_io.remove_checkpoint(path)


def replace_method(owner: Any, name: str, wrapper: Callable[..., None]) -> Callable[[], None]:
    """The wrapper gets the old method as its first argument. Calling the result puts that back."""
    own = vars(owner).get(name)
    setattr(owner, name, functools.partial(wrapper, getattr(owner, name)))
    return lambda: delattr(owner, name) if own is None else setattr(owner, name, own)
