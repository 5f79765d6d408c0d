"""Jobs under the real sbatch and srun: deploy/slurm/job.sbatch, and an interactive shell."""

import os
import pty
import re
import subprocess

import pytest
from servers import tool, wait_for
from slurm_server import NODES


class Jobs:
    def __init__(self, site, slurm, script):
        self.site, self.slurm, self.script = site, slurm, script

    def submit(self, program, *words, **env):
        words = ["--parsable", "--output=job.log", self.script, *words]
        return self.site.shell("sbatch", *words, RINGFAULT=str(program), **env).stdout.strip()

    def wait(self, job):
        """Slurm's record of the job once it has ended."""

        def has_ended():
            record = self.slurm.scontrol("show", "job", job).stdout
            if "Reason=BeginTime" in record:
                # Slurm holds a requeued job back for a while.
                self.slurm.scontrol("update", f"jobid={job}", "starttime=now")
            return re.search("JobState=(COMPLETED|FAILED|CANCELLED)", record) and record

        return wait_for(has_ended, "the job", log=self.slurm.log)

    def output(self):
        log = self.site.folder / "job.log"
        return log.read_text() if log.exists() else ""


@pytest.fixture
def jobs(site, slurm, root):
    for name in ("sbatch", "srun"):
        site.install(name)
    del site.env["RINGFAULT_NODE_NAME"]
    # The nodes' names are no hosts.
    site.env["RINGFAULT_HOST"] = "127.0.0.1"
    slurm.boot(*NODES)
    return Jobs(site, slurm, root / "deploy/slurm/job.sbatch")


@pytest.fixture
def scenario(site):
    path = site.folder / "run.toml"
    path.write_text(
        'cluster = {nodes = 3, spare_nodes = 0, device = "cpu"}\n'
        'train = {steps = 40, checkpoint_every = 2, checkpoint_dir = "kept"}\n'
    )
    return path


def test_the_batch_script_drains_the_node_and_is_requeued_without_it(site, slurm, jobs, drill):
    words, fault_free = drill
    record = jobs.wait(jobs.submit(site.program, *words, "--drill"))
    assert "JobState=COMPLETED" in record, jobs.output()
    assert "Restarts=1" in record
    assert " NodeList=n[0,2-3]" in record
    assert slurm.reason("n1") == "ringfault: drill: blamed by replay in step 20"
    assert f"fingerprint {fault_free}" in jobs.output().split("REQUEUE")[-1]


@pytest.mark.parametrize("signal", ["KILL", "SEGV"])
def test_a_job_is_requeued_after_a_rank_dies(site, jobs, scenario, signal):
    program = site.script(
        "dies-once",
        'if [ "$SLURM_PROCID" = 1 ] && [ -z "$SLURM_RESTART_COUNT" ]; then\n'
        f"  (until ls kept/step-* >/dev/null 2>&1; do sleep 0.02; done; kill -{signal} $$) &\n"
        f'fi\nulimit -c 0\nexec {site.program} "$@"',
    )
    record = jobs.wait(jobs.submit(program, scenario))
    assert "JobState=COMPLETED" in record, jobs.output()
    assert "Restarts=1" in record


def test_a_job_is_requeued_up_to_the_limit_when_srun_itself_reports_status_1(site, jobs):
    """So it does after an OOM kill. Only a control group shows one, and this Slurm has none."""
    site.script("srun", "echo 'srun: error: n1: task 1: Out Of Memory' >&2; exit 1")
    record = jobs.wait(jobs.submit(site.program, MAX_RESTARTS="1"))
    assert "JobState=FAILED" in record
    assert "Restarts=1" in record


@pytest.mark.parametrize(("change", "status"), [("expect.detected_at=1", 1), ("train.stepz=1", 2)])
def test_a_job_that_would_fail_again_is_not_requeued(site, jobs, scenario, change, status):
    record = jobs.wait(jobs.submit(site.program, scenario, f"--set={change}"))
    assert f"ExitCode={status}:0" in record, jobs.output()
    assert "Restarts=0" in record


@pytest.mark.parametrize("how", [[], ["--signal=TERM"]], ids=["cancelled", "signalled"])
def test_a_job_that_is_told_to_stop_is_not_requeued(site, jobs, scenario, how):
    job = jobs.submit(site.program, scenario, "--set=train.steps=1000000")
    wait_for(lambda: list(site.folder.glob("kept/step-*")), "a checkpoint")
    site.shell(tool("scancel"), *how, job)
    assert "Restarts=0" in jobs.wait(job)


def test_in_an_interactive_shell_only_another_srun_makes_a_job_of_several(site, jobs, scenario):
    run = f"{site.program} run {scenario} --json --set=train.steps=2"
    typed = f"{run} >lone; rm -r kept; srun --overlap -n3 {run} >nested; exit\n"
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed.encode())
    shell = ["srun", "-N3", "-n3", "--pty", "bash", "--norc"]
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    subprocess.run(shell, env=site.env, cwd=site.folder, timeout=60, **streams)
    os.close(keyboard)
    os.close(terminal)
    lone, nested = ((site.folder / name).read_text() for name in ("lone", "nested"))
    assert "fingerprint" in lone
    assert "started by srun" not in lone
    assert "started by srun" in nested
