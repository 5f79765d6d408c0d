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

# srun ends with status 1 when a task runs out of memory, and ringfault does when [expect] is not
# met. Only the first is worth a restart, so each task reports ringfault's status 1 as 4. The trap
# lets ringfault finish its checkpoint after a signal.
task='trap : INT TERM; "$@"; status=$?; exit $((status == 1 ? 4 : status))'
srun --distribution=block bash -c "$task" ringfault "${RINGFAULT:-ringfault}" run "$@" --resume
status=$?

# A restart would not help after success, bad input (2), a program that cannot be run (126, 127) or a
# stop on request (130, 143). What remains is a blamed node or a lost process (3), a process that
# crashed or was killed (128 plus the signal), and no memory (1).
case $status in
  4) exit 1 ;;
  0 | 2 | 126 | 127 | 130 | 143) exit "$status" ;;
esac

# A job that was cancelled is no longer running, and a requeue would bring it back. Slurm keeps the
# requeued job off a drained node.
if [ "${SLURM_RESTART_COUNT:-0}" -lt "${MAX_RESTARTS:-3}" ] &&
  scontrol show job "$SLURM_JOB_ID" | grep -q JobState=RUNNING; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
