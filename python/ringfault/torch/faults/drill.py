"""Injects a settings file's faults into a script that is not edited for them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ringfault.torch import discovery, taps
from ringfault.torch.faults.injector import Injector
from ringfault.torch.records import say


class Drill:
    """It makes an Injector just before the first forward pass that has an optimizer to follow."""

    def __init__(
        self,
        settings: str | None,
        changes: Sequence[str],
        state_dir: Path,
        optimizers_made: Callable[[], int],
    ) -> None:
        self._settings, self._changes, self._state_dir = settings, changes, state_dir
        self._optimizers_made, self._looked_at = optimizers_made, 0
        self._injector: Injector | None = None
        self._step: int | None = None
        taps.step_listeners.append(self._note_step)
        self._call = call = nn.Module.__call__

        def look_and_call(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
            if torch.is_grad_enabled():
                self._look(module)
            return call(module, *args, **kwargs)

        nn.Module.__call__ = look_and_call  # type: ignore[method-assign]

    def report(self) -> None:
        """A drill in which no fault has fired must not pass for one that the checks have missed."""
        if self._injector is None:
            say("warning: no fault was injected, since no model was trained with an optimizer")
            return
        for number, tally in enumerate(self._injector.tallies):
            if tally.here:
                where = f"fault {number}, at the site {tally.site},"
                often = "once" if tally.firings == 1 else f"{tally.firings:,} times"
                did = f"fired {often}, and changed {tally.changed:,} elements"
                say(f"{where} {did}" if tally.firings else f"warning: {where} never fired")

    def _note_step(self, step: int) -> None:
        self._step = step

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _look(self, module: nn.Module) -> None:
        if self._looked_at == self._optimizers_made() or not any(
            w.requires_grad for w in module.parameters()
        ):
            return
        self._looked_at = self._optimizers_made()
        if (found := discovery.find(module.parameters())) is None:
            return
        nn.Module.__call__ = self._call  # type: ignore[method-assign]
        taps.step_listeners.remove(self._note_step)
        model = found.models[0] if len(found.models) == 1 else nn.ModuleList(found.models)
        done = (
            discovery.updates_done(found.optimizers) or 0 if self._step is None else self._step - 1
        )
        self._injector = Injector(
            model,
            found.optimizers,
            self._settings,
            changes=self._changes,
            step=done,
            state_dir=self._state_dir,
        )
