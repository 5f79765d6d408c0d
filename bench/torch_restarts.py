"""A small guarded DDP job that restarts inside one process group, since a real start is slow."""

import contextlib
import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import ringfault.torch as rf

CHECKPOINT_EVERY = 10


@dataclass
class Life:
    """One start of the job."""

    resumed: int
    stop: rf.Stopped | None = None
    # The steps in which a fault changed the gradient that a rank gave to the all-reduce.
    corrupted: list[int] = field(default_factory=list)
    # Rank 0's messages.
    said: str = ""


class Job:
    """All methods are collective. Each rank is a node, and spares never run out."""

    def __init__(self) -> None:
        torch.manual_seed(0)
        layers = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 1))
        self._model = nn.parallel.DistributedDataParallel(layers, find_unused_parameters=True)
        self._optimizer = torch.optim.SGD(self._model.parameters(), 0.01)
        self._start = {name: value.clone() for name, value in self._model.state_dict().items()}

    def run(
        self, folder: Path, text: str, steps: int, kept: int | None = None, until: str = ""
    ) -> Life:
        """Trains until a stop, through step `steps`, or until the guard has said the words `until`.

        It keeps the newest `kept` checkpoints.
        """
        dist.barrier()
        rf.healthy_device(state_dir=folder, kind="cpu")
        injector = rf.Injector(self._model, self._optimizer, text=text, state_dir=folder)
        with injector, contextlib.redirect_stderr(io.StringIO()) as said:
            guard = rf.Guard(self._model, self._optimizer, text=text, state_dir=folder)
            saved = guard.resume()
            self._model.load_state_dict(torch.load(saved.path) if saved else self._start)
            life = Life(saved.step if saved else 0)
            try:
                for step in range(life.resumed + 1, steps + 1):
                    self._step(guard, step)
                    if step % CHECKPOINT_EVERY == 0 and dist.get_rank() == 0:
                        self._save(guard, folder, step, kept)
                    if until and step % CHECKPOINT_EVERY == 0:
                        dist.broadcast_object_list(has_said := [until in said.getvalue()])
                        if has_said[0]:
                            break
                guard.close()
            except rf.Stopped as stop:
                life.stop = stop
        own = {hit.step for hit in injector.injections if not hit.audit and hit.before != hit.after}
        answers: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(answers, (own, said.getvalue()))
        life.corrupted = sorted({step for steps, _ in answers for step in steps})
        life.said = answers[0][1]
        return life

    def _step(self, guard: rf.Guard, step: int) -> None:
        generator = torch.Generator().manual_seed(step * 10 + dist.get_rank())
        self._optimizer.zero_grad()
        guard.loss(_loss, self._model, torch.randn(4, 8, generator=generator)).backward()  # type: ignore[no-untyped-call]
        self._optimizer.step()

    def _save(self, guard: rf.Guard, folder: Path, step: int, kept: int | None) -> None:
        torch.save(self._model.state_dict(), folder / f"{step}.pt")
        guard.checkpoint(folder / f"{step}.pt")
        if kept is not None:
            (folder / f"{step - kept * CHECKPOINT_EVERY}.pt").unlink(missing_ok=True)


def _loss(model: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    loss: torch.Tensor = model(inputs).square().mean()
    return loss


def entries_of(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
