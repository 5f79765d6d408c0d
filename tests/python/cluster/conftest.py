"""No test here can reach a real cluster: each gets an environment that is made from nothing."""

import json
import shutil
import socket
import subprocess

import pytest
from kubernetes_server import kubeconfig, start_api_server
from servers import tool
from slurm_server import slurm_conf, start_slurm
from stand_ins import SageMaker, serving


class Site:
    """A user's shell. Until a fixture connects a server, every tool meets a closed port."""

    def __init__(self, program, folder, closed_port):
        self.program, self.folder = program, folder
        self.log = folder / ".local/state/ringfault/nodes.jsonl"
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.write_text(kubeconfig(f"https://127.0.0.1:{closed_port}", "dummy"))
        (folder / "slurm.conf").write_text(slurm_conf(folder, closed_port, [closed_port]))
        (folder / "bin").mkdir()
        self.env = {
            "HOME": str(folder),
            "PATH": f"{folder}/bin:/usr/bin:/bin",
            "RINGFAULT_NODE_NAME": "login",
            "KUBECONFIG": str(self.kubeconfig),
            "SLURM_CONF": str(folder / "slurm.conf"),
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{closed_port}",
            "AWS_CONFIG_FILE": str(folder / "aws-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(folder / "aws-credentials"),
            "AWS_ACCESS_KEY_ID": "dummy-key",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",
        }

    def install(self, name):
        (self.folder / "bin" / name).symlink_to(tool(name))

    def script(self, name, text):
        path = self.folder / "bin" / name
        path.unlink(missing_ok=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def shell(self, *words, status=0, **env):
        done = subprocess.run(
            words, env=self.env | env, cwd=self.folder, capture_output=True, text=True, timeout=200
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def ringfault(self, *words, **options):
        return self.shell(self.program, *words, **options)

    def node(self, verb, *words, **options):
        """The actions of a `node` command."""
        return json.loads(self.ringfault("node", verb, "--json", *words, **options).stdout)[
            "actions"
        ]

    def results(self, *words, **options):
        return [action["result"] for action in self.node(*words, **options)]

    def lines(self, path):
        return [json.loads(line) for line in (self.folder / path).read_text().splitlines()]


@pytest.fixture
def site(program, tmp_path):
    # Bound but not listening, so that it refuses connections and nothing else can take it.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield Site(program, tmp_path, closed.getsockname()[1])


@pytest.fixture(scope="session")
def api_server(tmp_path_factory):
    with start_api_server(tmp_path_factory.mktemp("kubernetes")) as server:
        yield server


@pytest.fixture
def kube(api_server, site):
    site.install("kubectl")
    site.kubeconfig.write_text(api_server.config("admin"))
    yield api_server
    api_server.call("DELETE", "/api/v1/nodes")


@pytest.fixture
def slurm(site):
    site.install("scontrol")
    with start_slurm() as server:
        site.env["SLURM_CONF"] = str(server.conf)
        yield server


@pytest.fixture
def sagemaker(site):
    site.install("aws")
    stand_in = SageMaker()
    with serving(stand_in) as url:
        site.env["AWS_ENDPOINT_URL"] = url
        yield stand_in


@pytest.fixture
def drill(site, root):
    """The scenario, and the bits that it ends on without its fault."""
    path = shutil.copy(root / "deploy/drill.toml", site.folder)
    (site.folder / "clean.toml").write_text("cluster.nodes = 3\ntrain.steps = 40\n")
    clean = site.ringfault("run", "clean.toml", "--json", "--set=cluster.device=cpu")
    return [path, "--set=cluster.device=cpu"], json.loads(clean.stdout)["fingerprint"]


@pytest.fixture
def mpirun(site, program):
    """Runs a job with a process on each of the named nodes, all of which are this machine."""
    if not (program.parent / "plugins/libringfault_mpi.so").exists():
        pytest.skip("there is no MPI plug-in; `make test-all` installs MPI")
    launcher = [tool("mpirun"), "--allow-run-as-root", "--oversubscribe", "-H", "localhost:8"]
    launcher += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]

    def run_job(nodes, *words, **options):
        # mpirun puts its own folder first on PATH.
        env = ["env", f"PATH={site.env['PATH']}"]
        parts = [
            [":", "-np", "1", *env, f"RINGFAULT_NODE_NAME={node}", program, "run", *words]
            for node in nodes
        ]
        return site.shell(*launcher, *[word for part in parts for word in part][1:], **options)

    return run_job
