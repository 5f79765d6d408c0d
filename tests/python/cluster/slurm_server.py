"""A real slurmctld with a munge key of its own, and slurmd for the nodes that need one."""

import getpass
import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from servers import free_ports, running, tool, wait_for

NODES = [f"n{index}" for index in range(4)]


def slurm_conf(folder, port, node_ports):
    nodes = "".join(
        f"NodeName={name} NodeHostname=localhost NodeAddr=127.0.0.1 Port={node_port}\n"
        for name, node_port in zip(NODES, node_ports, strict=False)
    )
    return f"""ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket,cred_expire=5
SlurmUser={getpass.getuser()}
SlurmdUser={getpass.getuser()}
StateSaveLocation={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
ProctrackType=proctrack/pgid
MpiDefault=none
MailProg=/bin/true
MessageTimeout=3
SchedulerParameters=sched_interval=1,batch_sched_delay=0
{nodes}PartitionName=all Nodes=ALL Default=YES
"""


def as_localhost(command):
    """Slurm's daemons listen either on every address, or on that of the host's name."""
    user = [] if os.getuid() == 0 else ["--map-current-user", "--keep-caps"]
    rename = "import os, socket, sys; socket.sethostname('localhost')"
    go_on = "os.execv(sys.argv[1], sys.argv[1:])"
    return [tool("unshare"), *user, "--uts", sys.executable, "-c", f"{rename}; {go_on}", *command]


class Slurm:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.conf, self.log = folder / "slurm.conf", folder / "servers.log"
        self.env = {"SLURM_CONF": str(self.conf), "PATH": "/usr/bin:/bin"}

    def start(self, command):
        return self.stack.enter_context(running(command, self.log, self.env))

    def scontrol(self, *words):
        return subprocess.run(
            [tool("scontrol"), *words], env=self.env, capture_output=True, text=True, timeout=60
        )

    def state(self, node):
        return re.search(r" State=(\S+)", self.scontrol("show", "node", node).stdout)[1]

    def reason(self, node):
        found = re.search(r" Reason=(.*) \[", self.scontrol("show", "node", node).stdout)
        return found and found[1]

    def cancel_jobs(self):
        """A job's processes would outlive the daemons."""
        subprocess.run([tool("scancel"), "--partition=all"], env=self.env, check=True)
        queue = [tool("squeue"), "--noheader"]
        wait_for(lambda: not subprocess.check_output(queue, env=self.env), "the jobs to end")

    def boot(self, *nodes):
        for node in nodes:
            (self.folder / node).mkdir()
            self.start(as_localhost([tool("slurmd"), "-D", "-N", node]))
        for node in nodes:
            wait_for(lambda node=node: self.state(node).startswith("IDLE"), node, log=self.log)


@contextmanager
def start_slurm():
    slurmctld, munged = tool("slurmctld"), tool("munged")
    if subprocess.run(as_localhost(["/bin/true"]), capture_output=True).returncode != 0:
        pytest.skip("unshare is not allowed here, and slurmctld needs it to stay on loopback")
    # Not under pytest's folder: a socket's path must be short, and other users must reach it.
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        folder.chmod(0o755)
        slurm = Slurm(folder, stack)
        port, *node_ports = free_ports(1 + len(NODES))
        slurm.conf.write_text(slurm_conf(folder, port, node_ports))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        slurm.start([munged, "--foreground", f"--socket={folder}/munge.socket", *files])
        wait_for((folder / "munge.pid").exists, "munged", log=slurm.log)
        slurm.controller = slurm.start(as_localhost([slurmctld, "-D"]))
        wait_for(lambda: "Running as primary" in slurm.log.read_text(), "slurmctld", log=slurm.log)
        wait_for(lambda: "is UP" in slurm.scontrol("ping").stdout, "slurmctld", log=slurm.log)
        yield slurm
        if slurm.controller.poll() is None:
            slurm.cancel_jobs()
