"""Four ranks, as two nodes of two and as four of one."""

from pathlib import Path

from faulty import case_flipped_weight, case_last_bit_of_a_gradient  # noqa: F401
from healthy import case_conv, case_where_replays_run  # noqa: F401
from other_kernels import AUDITS, trained, with_other_kernel
from rig import Conv, Mlp, Run, first_weight, last_bit


def case_two_nodes_blame_nobody():
    run = Run(Conv()).spoil_gradient(1, 2, last_bit)
    return run.guarded("cluster.gpus_per_node = 2\nchecks.replay.every = 2").train(2)


def case_other_kernel_among_two_nodes():
    run = with_other_kernel(Run(Mlp()), step=3)
    return trained(run, 6, AUDITS + "\n[cluster]\ngpus_per_node = 2")


def case_left_open():
    """Nothing but destroy_process_group ends this guard."""
    run = Run(Conv()).spoil_stored(1, 1, first_weight, last_bit)
    text = f"checks.fingerprint.every = 2\nalarms.log = '{Path.cwd()}/alarms.jsonl'"
    run.guarded(text, "guard.observe=true", f"guard.scores='{Path.cwd()}/scores.h5'")
    run.train_step()
    run.train_step()
    return {"folder": str(Path.cwd()), "alarms_so_far": len(run.guard.alarms)}
