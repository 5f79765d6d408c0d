"""One rank of a job that knows nothing of ringfault. It counts the wrong elements of its sums."""

import torch
import torch.distributed as dist
from job import join, save

# NCCL sends the small tensor with its protocol LL, and the large one with Simple.
SIZES = {"small": 1 << 8, "large": 1 << 22}

device, wrong = join(), {}
for name, size in SIZES.items():
    wrong[name] = []
    for _ in range(8):
        values = torch.ones(size, device=device)
        dist.all_reduce(values)
        wrong[name].append(int((values != dist.get_world_size()).sum()))
save("wrong", wrong)
dist.destroy_process_group()
