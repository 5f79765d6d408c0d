"""The files in deploy/, and the drill from the fault to the fault-free bits."""

import json
import subprocess

import pytest
from kubernetes_server import HEALTH
from servers import free_ports, wait_for


@pytest.fixture
def account(site, kube, root):
    """Applies the manifests, and leaves the site with only the job's own rights."""
    folder = root / "deploy/kubernetes"
    files = ["-f", folder / "rbac.yaml", "-f", folder / "job.yaml"]
    site.shell("kubectl", "apply", "--validate=strict", "--warnings-as-errors", *files)
    path = "/api/v1/namespaces/ringfault/serviceaccounts/ringfault/token"
    kube.tokens["job"] = kube.call("POST", path, {"spec": {}})["status"]["token"]
    site.kubeconfig.write_text(kube.config("job"))
    kube.add_node("probe")
    taint = {"spec": {"taints": [{"key": "k", "effect": "NoExecute"}]}}
    wait_for(
        lambda: kube.request("PATCH", "/api/v1/nodes/probe?dryRun=All", taint, "job")[0] == 422,
        "the admission policy",
    )


def test_the_job_may_take_a_node_out_and_do_nothing_else(site, kube, account):
    kube.add_node("a", "i-0123456789abcdef0")
    flags = ["a", "--scheduler=hyperpod-eks", "--execute"]
    assert site.results("cordon", *flags) == ["done"]
    assert "a job may" in site.node("uncordon", *flags, status=3)[0]["detail"]
    assert site.results("replace", *flags, "--no-checkpoint") == ["done"]

    for patch in [
        {"spec": {"unschedulable": False}},
        {"metadata": {"labels": {"team": "mine"}}},
        {"metadata": {"labels": {HEALTH: "Schedulable"}}},
        {"metadata": {"labels": {HEALTH: None}}},
        {"metadata": {"annotations": {"note": "mine"}}},
        {"metadata": {"finalizers": ["example.com/keep"]}},
    ]:
        status, answer = kube.request("PATCH", "/api/v1/nodes/a", patch, "job")
        assert (status, "a job may" in answer) == (422, True), patch
    for method, path in [
        ("GET", "nodes"),
        ("DELETE", "nodes/a"),
        ("PATCH", "nodes/a/status"),
        ("GET", "namespaces/ringfault/secrets"),
        ("POST", "namespaces/ringfault/pods"),
    ]:
        body = None if method in ("GET", "DELETE") else {}
        assert kube.request(method, f"/api/v1/{path}", body, "job")[0] == 403, path


def test_the_drill_under_mpi(site, kube, account, drill, mpirun):
    scenario, fault_free = drill
    for number, name in enumerate("abcd"):
        kube.add_node(name, f"i-{number:017x}")
    hyperpod = ["--set=nodes.scheduler=hyperpod-eks", "--set=nodes.action=replace"]
    words = [*scenario, *hyperpod, "--drill", "--resume", "--json"]

    stopped = json.loads(mpirun("abc", *words, status=3).stdout)
    assert stopped["injections"]
    assert [(each["action"], each["node"], each["result"]) for each in stopped["node_actions"]] == [
        ("cordon", "b", "done"),
        ("replace", "b", "done"),
    ]
    assert kube.cordoned() == ["b"]
    assert kube.labels("b") == {
        HEALTH: "UnschedulablePendingReplacement",
        "ringfault/suspect": "true",
    }
    evidence = site.lines("drill/nodes.jsonl")[-1]["evidence"]
    assert (evidence["alarm"]["check"], evidence["resumed_from"]) == ("replay", 10)

    assert "--trust-nodes" in mpirun("abc", *words, status=3).stderr
    ended = json.loads(mpirun("adc", *words).stdout)
    assert (ended["fingerprint"], ended["damage"]) == (fault_free, "none")
    assert ended["node_actions"] == []
    assert len(site.lines("drill/alarms.jsonl")) == 1
    assert 'node="b",rank="1"} 1\n' in (site.folder / "drill/ringfault.prom").read_text()


def test_all_pods_of_the_job_fail_for_a_restart_and_then_succeed(site, kube, account, drill):
    """There is no kubelet, so this runs the pods' command as one would."""
    job = kube.call("GET", "/apis/batch/v1/namespaces/ringfault/jobs/ringfault")
    [container] = job["spec"]["template"]["spec"]["containers"]
    scenario = kube.call("GET", "/api/v1/namespaces/ringfault/configmaps/scenario")["data"]

    def mounted(text):
        return text.replace("/shared", str(site.folder)).replace("/scenario", str(site.folder))

    (site.folder / "run.toml").write_text(mounted(scenario["run.toml"]))
    (site.folder / "bin/ringfault").symlink_to(site.program)
    fault = '{site="gradient", rank=1, step=15, kind="inf", lifetime="permanent"}'
    changes = ["cluster.device=cpu", "train.steps=40", f"faults=[{fault}]"]
    command = [*map(mounted, container["command"] + container["args"]), "--drill", "--json"]
    command += [f"--set={change}" for change in changes]
    size = next(each["value"] for each in container["env"] if each["name"] == "WORLD_SIZE")
    env = site.env | {"WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size, "KUBERNETES_SERVICE_HOST": "-"}

    def start_on(nodes):
        env["RINGFAULT_PORT"] = str(free_ports(1)[0])
        pods = [
            subprocess.Popen(
                command,
                env=env | {"RANK": str(rank), "RINGFAULT_NODE_NAME": node},
                stdout=subprocess.PIPE,
            )
            for rank, node in enumerate(nodes)
        ]
        outputs = [pod.communicate(timeout=200)[0] for pod in pods]
        return [pod.returncode for pod in pods], json.loads(outputs[0])

    kube.add_node("b")
    assert start_on("abc")[0] == [3, 1, 1]
    assert kube.cordoned() == ["b"]
    statuses, result = start_on("dca")
    assert (statuses, result["fingerprint"]) == ([0, 0, 0], drill[1])
