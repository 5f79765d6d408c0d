"""Lightning's Trainer. Without --callback, the script knows nothing of ringfault."""

import argparse
import importlib
import json

import torch
from tiny_llama import STEPS, llama, print_weights, sequences, shard
from torch.utils.data import DataLoader

parser = argparse.ArgumentParser()
parser.add_argument("--callback", nargs="?", const={}, type=json.loads, help="attach's arguments")
parser.add_argument("--package", default="lightning.pytorch")
parser.add_argument("--ckpt-path")
parser.add_argument("--saving", type=json.loads, default={}, help="for ModelCheckpoint")
parser.add_argument("--fsdp", action="store_true")
parser.add_argument("--in-background", action="store_true")
parser.add_argument("--twice", action="store_true")
options = parser.parse_args()
pl = importlib.import_module(options.package)


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.llama = llama()

    def configure_model(self):
        if options.fsdp:
            shard(self.llama, self.device_mesh["data_parallel"])

    def training_step(self, batch):
        return self.llama(**batch).loss

    def validation_step(self, batch):
        self.log("loss", self.llama(**batch).loss, sync_dist=True, batch_size=2)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=1e-2)


def fit(model, ckpt_path):
    callbacks = [pl.callbacks.ModelCheckpoint("out", "{step}", **options.saving)]
    if options.callback is not None:
        from ringfault.torch.lightning import GuardCallback

        callbacks.append(GuardCallback(**options.callback))
    # An epoch has two steps, and ends with a checkpoint.
    trainer = pl.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=pl.strategies.ModelParallelStrategy(2, 1) if options.fsdp else "ddp",
        precision="bf16-mixed",
        max_epochs=STEPS // 2,
        accumulate_grad_batches=2,
        gradient_clip_val=None if options.fsdp else 1.0,
        callbacks=callbacks,
        plugins=[pl.plugins.AsyncCheckpointIO()] if options.in_background else None,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    loaders = (DataLoader(sequences(count), batch_size=2) for count in (16, 4))
    trainer.fit(model, *loaders, ckpt_path=ckpt_path)


model = Model()
fit(model, options.ckpt_path)
if options.twice:
    fit(model, None)
print_weights(model)
