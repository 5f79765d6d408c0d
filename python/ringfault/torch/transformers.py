"""The guard as a callback of Hugging Face's Trainer. See docs/pytorch-frameworks.md."""

import re
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR

from ringfault.torch import event_log, suspect_checkpoints
from ringfault.torch.attached_guard import AttachedGuard
from ringfault.torch.library_training import LibraryTraining


class GuardCallback(TrainerCallback):
    """Guards the training and registers its checkpoints. It takes the arguments of `attach`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._training = LibraryTraining(*args, **kwargs)
        self._output_dir: Path | None = None

    @property
    def guard(self) -> AttachedGuard:
        return self._training.guard

    def resume(self) -> str | None:
        """The safe checkpoint or None, for `train(resume_from_checkpoint=...)`. All ranks call it.

        The Trainer loads a checkpoint before it calls any callback, so the script must pass it.
        """
        found = self.guard.from_first_rank(lambda: event_log.safe_checkpoint(self.guard.state_dir))
        if found is None or not (self._training.is_first or self._is_own(found.path)):
            return None
        self.guard.note(f"resumes after step {found.step}, from {found.path}")
        return str(found.path)

    def on_init_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        self._set_suspects_aside(args)

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        # A callback that is added to a finished Trainer has had no on_init_end.
        self._set_suspects_aside(args)
        if self.guard.stops and self._training.is_first:
            self.guard.from_first_rank(lambda: self._warn_of_lost_steps(state.global_step))
        self._training.begin(state.global_step)
        if self.guard.stops and self._training.registers:
            self._keep_enough_checkpoints(args)

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        self._training.follow(state.global_step)
        self._judge_before_saving(state, control)

    def on_epoch_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        self._judge_before_saving(state, control)

    def on_save(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        self.guard.flush()
        # Every rank writes files of its own, so the checkpoint is whole only when all are here.
        self.guard.from_first_rank(lambda: self._register(state))

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        self.guard.check_last_step()

    def _judge_before_saving(self, state: TrainerState, control: TrainerControl) -> None:
        """A step that raises an alarm is not saved, and so pushes no older checkpoint out."""
        if control.should_training_stop:
            # Now, since load_best_model_at_end replaces the weights before on_train_end.
            self.guard.check_last_step()
        elif control.should_save or control.should_evaluate:
            self.guard.flush()
        if control.should_save:
            self.guard.forget_checkpoint(self._path(state))

    def _register(self, state: TrainerState) -> None:
        if self._training.registers and not state.is_hyper_param_search:
            self.guard.checkpoint(self._path(state), state.global_step)
        else:
            self.guard.forget_checkpoint(self._path(state))

    def _path(self, state: TrainerState) -> Path:
        assert self._output_dir is not None
        return self._output_dir / f"{PREFIX_CHECKPOINT_DIR}-{state.global_step}"

    def _is_own(self, checkpoint: Path) -> bool:
        return self._training.registers and checkpoint.parent == self._output_dir

    def _set_suspects_aside(self, args: TrainingArguments) -> None:
        self._output_dir = Path(args.output_dir or "").absolute()
        pattern = re.compile(rf"{PREFIX_CHECKPOINT_DIR}-(\d+)")
        names = ((path, pattern.fullmatch(path.name)) for path in self._output_dir.glob("*"))
        self._training.set_suspects_aside({path: int(name[1]) for path, name in names if name})

    def _warn_of_lost_steps(self, step: int) -> None:
        ledger = self._training.ledger()
        safe = ledger.newest() if suspect_checkpoints.is_recovering(ledger) else None
        if safe is not None and step < safe.step:
            self.guard.note(
                f"warning: the job goes on after step {step}, though it could resume from "
                f"{safe.path}. Pass resume_from_checkpoint=callback.resume() to train()"
            )

    def _keep_enough_checkpoints(self, args: TrainingArguments) -> None:
        """The Trainer counts the best checkpoint among those that it keeps."""
        fewest = 2 if args.metric_for_best_model is None else 3
        if args.save_total_limit is not None and 0 < args.save_total_limit < fewest:
            self.guard.note(
                f"raises save_total_limit from {args.save_total_limit} to {fewest}, since an alarm "
                "may cast doubt on the newest checkpoint"
            )
            args.save_total_limit = fewest
