"""One rank that destroys its process group while a CUDA graph still holds an all-reduce.

With the argument `reset`, it resets the graph first. Gloo has no graphs, so there an all-reduce
that only rank 0 has begun holds the group instead.
"""

import sys
import time

import torch
import torch.distributed as dist
from job import join, save

import ringfault.torch as rf

device, resets = join(), "reset" in sys.argv
rf.watch_teardown(*((10, 20) if resets else (1, 3)))
values = torch.ones(1024, device=device)
# NCCL cannot connect during a capture, so the first all-reduce is outside it.
dist.all_reduce(values)
if device.type == "cuda":
    graph = torch.cuda.CUDAGraph()
    # The default mode would also forbid the calls of PyTorch's NCCL watchdog thread.
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        dist.all_reduce(values)
    graph.replay()
else:
    dist.all_reduce(values)
save("sum", values.unique().tolist())

if resets and device.type == "cuda":
    graph.reset()
if not resets and device.type == "cpu":
    if dist.get_rank() > 0:
        time.sleep(600)
    dist.all_reduce(values, async_op=True)
dist.destroy_process_group()
