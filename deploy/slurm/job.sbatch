#!/bin/bash
# sbatch [--nodes=N ...] deploy/slurm/job.sbatch SCENARIO [--execute | --drill] [other flags of run]
#
# One task for each GPU of the scenario's cluster, spares included. The scenario needs
# train.checkpoint_dir on shared storage, and recovery.no_spare = "restart". Add your site's request
# for GPUs, such as --gpus-per-node=8 --ntasks-per-node=8. RINGFAULT names the program.
#SBATCH --job-name=ringfault
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

srun --distribution=block "${RINGFAULT:-ringfault}" run "$@" --resume
status=$?

# Status 3 is a blamed node or a lost process. Slurm keeps the requeued job off a drained node.
if [ "$status" = 3 ] && [ "${SLURM_RESTART_COUNT:-0}" -lt "${MAX_RESTARTS:-3}" ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
