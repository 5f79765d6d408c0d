"""A loop with accelerate, which knows nothing of ringfault."""

import torch
from accelerate import Accelerator
from tiny_llama import STEPS, llama, print_weights, sequences
from torch.utils.data import DataLoader

accelerator = Accelerator(cpu=True, mixed_precision="bf16", gradient_accumulation_steps=2)
model = llama()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
batches = DataLoader(sequences(8 * STEPS), batch_size=2)
model, optimizer, batches = accelerator.prepare(model, optimizer, batches)
for batch in batches:
    with accelerator.accumulate(model):
        accelerator.backward(model(**batch).loss)
        if accelerator.sync_gradients:
            accelerator.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
print_weights(model)
accelerator.end_training()
