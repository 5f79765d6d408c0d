"""The guard as a callback of Lightning's Trainer. See docs/pytorch-frameworks.md."""

import contextlib
import importlib
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ringfault._native import InputError
from ringfault.torch import suspect_checkpoints
from ringfault.torch.attached_guard import AttachedGuard
from ringfault.torch.checkpoint_registry import announce_safe_checkpoint
from ringfault.torch.library_training import LibraryTraining
from ringfault.torch.lightning_saves import LightningSaves, replace_method


def _callback_classes() -> tuple[type, ...]:
    """Lightning is installed under two names, and each Trainer takes only its own Callback."""
    modules = {"lightning": "lightning.pytorch", "pytorch_lightning": "pytorch_lightning"}
    found = [module for package, module in modules.items() if importlib.util.find_spec(package)]
    return tuple(importlib.import_module(name).Callback for name in found or ["lightning.pytorch"])


if TYPE_CHECKING:
    from lightning.pytorch import Callback
else:
    Callback = type("Callback", _callback_classes(), {})


class GuardCallback(Callback):
    """Guards `fit`, registers its checkpoints, and after an alarm resumes from the safe one.

    It takes the arguments of `attach`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._training = LibraryTraining(*args, **kwargs)
        self._saves: LightningSaves | None = None
        self._for_this_fit = contextlib.ExitStack()

    @property
    def guard(self) -> AttachedGuard:
        return self._training.guard

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage != "fit":
            return
        if not pl_module.automatic_optimization:
            raise InputError(
                "GuardCallback needs automatic optimization, since otherwise Lightning counts a "
                "step for each optimizer. Use rf.attach() instead"
            )
        self._end_fit()
        if self.guard.stops and self._training.is_first:
            self._training.set_suspects_aside({})
            # Lightning has chosen its checkpoint by now, and has no public way to change that.
            connector, loads = trainer._checkpoint_connector, "_restore_modules_and_callbacks"
            self._for_this_fit.callback(replace_method(connector, loads, self._load))

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._end_fit()
        self._training.begin(trainer.global_step)
        self._saves = LightningSaves(self._training, trainer.strategy)
        self._for_this_fit.callback(self._saves.close)

    def on_train_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        self._training.follow(trainer.global_step)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self.guard.check_last_step()

    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        # A fit that resumes from its final checkpoint has had no on_train_start.
        if self._saves is None and self._training.is_first:
            self._training.begin(trainer.global_step)

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        """Lightning calls this before the callbacks that save a checkpoint on an exception."""
        if self._saves is not None:
            self._saves.has_failed = True

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._end_fit()

    def _end_fit(self) -> None:
        self._saves = None
        self._for_this_fit.close()

    def _load(self, load: Any, requested: Any = None, *args: Any, **kwargs: Any) -> None:
        self._end_fit()
        load(self.guard.from_first_rank(lambda: self._choose(requested)), *args, **kwargs)

    def _choose(self, requested: Any) -> Any:
        if not suspect_checkpoints.is_recovering(self._training.ledger()):
            return requested
        if (safe := announce_safe_checkpoint(self.guard.state_dir)) is not None:
            return str(safe.path)
        # The job starts over, from the script's own first checkpoint if it has one.
        is_gone = requested and "://" not in str(requested) and not Path(requested).exists()
        return None if is_gone else requested
