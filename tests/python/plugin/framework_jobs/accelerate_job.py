"""A loop with accelerate. Without --register, the script knows nothing of ringfault."""

import sys

import torch
from accelerate import Accelerator
from tiny_llama import STEPS, llama, print_weights, sequences
from torch.utils.data import DataLoader

guard = safe = None
if "--register" in sys.argv:
    import ringfault.torch as rf

    guard, safe = rf.attach(), rf.safe_checkpoint()

accelerator = Accelerator(cpu=True, mixed_precision="bf16", gradient_accumulation_steps=2)
model = llama()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
step = safe.step if safe else 0
batches = DataLoader(sequences(8 * STEPS)[8 * step :], batch_size=2)
model, optimizer, batches = accelerator.prepare(model, optimizer, batches)
if safe is not None:
    print(f"loads {safe.path.name};", flush=True)
    accelerator.load_state(safe.path)
    guard.go_to(safe.step)
for batch in batches:
    with accelerator.accumulate(model):
        accelerator.backward(model(**batch).loss)
        if accelerator.sync_gradients:
            accelerator.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    step += accelerator.sync_gradients
    if guard is not None and accelerator.sync_gradients and step % 2 == 0:
        accelerator.save_state(f"out/step-{step}")
        accelerator.wait_for_everyone()
        guard.checkpoint(f"out/step-{step}")
print_weights(model)
accelerator.end_training()
