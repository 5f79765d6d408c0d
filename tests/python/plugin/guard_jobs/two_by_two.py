"""Four ranks, as two nodes of two and as four of one."""

from faulty import case_flipped_weight, case_last_bit_of_a_gradient  # noqa: F401
from healthy import case_conv, case_where_replays_run  # noqa: F401
from rig import Conv, Run, last_bit


def case_two_nodes_blame_nobody():
    run = Run(Conv()).spoil_gradient(1, 2, last_bit)
    return run.guarded("cluster.gpus_per_node = 2\nchecks.replay.every = 2").train(2)
