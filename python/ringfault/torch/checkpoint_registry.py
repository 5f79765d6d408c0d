"""Enters a job's checkpoints in the ledger, each once it is whole and its step has been judged."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ringfault.torch import event_log
from ringfault.torch.records import Checkpoint, say
from ringfault.torch.response import Response


class CheckpointRegistry:
    def __init__(self, awaits_judgement: Callable[[int], bool], observes: bool) -> None:
        """`awaits_judgement` is whether a step has a suspicion that is not yet judged."""
        self._awaits_judgement, self._observes = awaits_judgement, observes
        # It is None until the ranks are connected.
        self.response: Response | None = None
        # Those that wait for the ledger to be opened, or for their step to be judged.
        self._waiting: list[Checkpoint] = []

    def add(self, saved: Checkpoint, is_suspect: bool) -> None:
        if self.response is None:
            others = [each for each in self._waiting if each.path != saved.path]
            self._waiting = others if is_suspect else [*others, saved]
            return
        with self.response.warning_of_errors() if self._observes else contextlib.nullcontext():
            # A job that died before that suspicion was judged would resume from this checkpoint.
            if not is_suspect and self.response.stops and self._awaits_judgement(saved.step):
                self._waiting.append(saved)
                is_suspect = True
            self.response.add_checkpoint(saved, is_suspect)

    def add_once_saved(self, saved: Checkpoint, is_suspect: bool, saving: Any) -> None:
        def add_if_whole(future: Any) -> None:
            try:
                future.result() if hasattr(future, "result") else future.wait()
            except BaseException as error:
                say(f"warning: {saved.path} is not registered, since saving it has failed: {error}")
            else:
                self.add(saved, is_suspect)

        # Until then the files of an earlier checkpoint of that name are being overwritten.
        self.add(saved, is_suspect=True)
        getattr(saving, "upload_completion", saving).add_done_callback(add_if_whole)

    def add_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        for saved in waiting:
            self.add(saved, is_suspect=False)


def announce_safe_checkpoint(state_dir: Path) -> Checkpoint | None:
    if (found := event_log.safe_checkpoint(state_dir)) is not None:
        say(f"resumes after step {found.step}, from {found.path}")
    return found
