"""Hugging Face's Trainer. Without --callback, the script knows nothing of ringfault."""

import argparse
import json

from tiny_llama import STEPS, llama, print_weights, sequences
from transformers import Trainer, TrainingArguments

parser = argparse.ArgumentParser()
parser.add_argument("--callback", nargs="?", const={}, type=json.loads, help="attach's arguments")
parser.add_argument("--resume", choices=("safe", "newest"))
parser.add_argument("--arguments", type=json.loads, default={}, help="for TrainingArguments")
parser.add_argument("--twice", action="store_true")
options = parser.parse_args()

callbacks = []
if options.callback is not None:
    from ringfault.torch.transformers import GuardCallback

    callbacks = [GuardCallback(**options.callback)]

arguments = {
    "output_dir": "out",
    "use_cpu": True,
    "ddp_backend": "gloo",
    "bf16": True,
    "max_steps": STEPS,
    "learning_rate": 1e-2,
    "per_device_train_batch_size": 2,
    "gradient_accumulation_steps": 2,
    "eval_strategy": "steps",
    "eval_steps": 2,
    "eval_on_start": True,
    "save_steps": 2,
    "disable_tqdm": True,
    "report_to": [],
}
trainer = Trainer(
    llama(),
    TrainingArguments(**arguments | options.arguments),
    train_dataset=sequences(40),
    eval_dataset=sequences(4),
    callbacks=callbacks,
)
resume = callbacks[0].resume() if options.resume == "safe" else options.resume == "newest"
trainer.train(resume_from_checkpoint=resume)
if options.twice:
    trainer.train()
print_weights(trainer.model)
