"""A job that simply ends, with a flipped weight on rank 1 after its last update."""

import torch.distributed as dist
from rig import Mlp, Run, first_weight, last_bit

dist.init_process_group("gloo")
run = Run(Mlp()).spoil_stored(1, 3, first_weight, last_bit).guarded("", "recovery.enabled=true")
for _ in range(3):
    run.train_step()
