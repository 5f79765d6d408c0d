"""Under torchrun with two ranks: rank 0 tears down while an all-reduce waits for rank 1."""

import time

import torch
import torch.distributed as dist

import ringfault.torch as rf

dist.init_process_group("gloo")
rf.watch_teardown(warn_after=0.2, timeout=2)
if dist.get_rank() == 1:
    time.sleep(100)
dist.all_reduce(torch.ones(3), async_op=True)
dist.destroy_process_group()
