"""A real kube-apiserver with etcd. There are no kubelets, so Nodes are made by hand."""

import json
import secrets
import ssl
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager

from servers import free_ports, running, tool, wait_for

HEALTH = "sagemaker.amazonaws.com/node-health-status"


def kubeconfig(url, token, certificate=None):
    cluster = {"server": url} | ({"certificate-authority": str(certificate)} if certificate else {})
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
    )


class ApiServer:
    def __init__(self, url, certificate, tokens):
        self.url, self.certificate, self.tokens = url, certificate, tokens

    def config(self, user):
        return kubeconfig(self.url, self.tokens[user], self.certificate)

    def request(self, method, path, body=None, user="admin"):
        """The status and the answer. It does not go through kubectl, so it checks that too."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        request = urllib.request.Request(
            self.url + path,
            None if body is None else json.dumps(body).encode(),
            {"Authorization": f"Bearer {self.tokens[user]}", "Content-Type": kind},
            method=method,
        )
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(
                context=ssl.create_default_context(cafile=self.certificate)
            ),
        )
        try:
            with opener.open(request, timeout=30) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def call(self, method, path, body=None):
        status, text = self.request(method, path, body)
        assert status < 300, text
        return json.loads(text)

    def is_ready(self):
        try:
            return self.request("GET", "/readyz")[0] == 200
        except OSError:
            return False

    def add_node(self, name, instance=None, ready=True, host=None):
        """With an instance id, it is a HyperPod node."""
        provider = f"aws:///use1-az4/sagemaker/cluster/hyperpod-abcdefghijkl-{instance}"
        node = {
            "metadata": {"name": name, "labels": {HEALTH: "Schedulable"} if instance else {}},
            "spec": {"providerID": provider} if instance else {},
            "status": {
                "conditions": [{"type": "Ready", "status": str(ready)}],
                "addresses": [{"type": "Hostname", "address": host or name}],
            },
        }
        self.call("POST", "/api/v1/nodes", node)

    def node(self, name):
        return self.call("GET", f"/api/v1/nodes/{name}")

    def labels(self, name):
        return self.node(name)["metadata"].get("labels", {})

    def cordoned(self):
        nodes = self.call("GET", "/api/v1/nodes")["items"]
        return [node["metadata"]["name"] for node in nodes if node["spec"].get("unschedulable")]

    def let_reader_get_nodes(self):
        rbac = "/apis/rbac.authorization.k8s.io/v1"
        rule = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}
        self.call("POST", f"{rbac}/clusterroles", {"metadata": {"name": "reader"}, "rules": [rule]})
        binding = {
            "metadata": {"name": "reader"},
            "roleRef": {"kind": "ClusterRole", "name": "reader"},
            "subjects": [{"kind": "User", "name": "reader"}],
        }
        self.call("POST", f"{rbac}/clusterrolebindings", binding)


@contextmanager
def start_api_server(folder):
    etcd, apiserver = tool("etcd"), tool("kube-apiserver")
    client, peer, port = free_ports(3)
    tokens = {user: secrets.token_hex(16) for user in ("admin", "reader", "stranger")}
    groups = {"admin": ",system:masters"}
    (folder / "tokens").write_text(
        "".join(f"{token},{user},{user}{groups.get(user, '')}\n" for user, token in tokens.items())
    )
    key = folder / "accounts.key"
    subprocess.run([tool("openssl"), "genrsa", "-out", key], check=True, capture_output=True)
    etcd_command = [
        etcd,
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls=http://127.0.0.1:{client}",
        f"--advertise-client-urls=http://127.0.0.1:{client}",
        f"--listen-peer-urls=http://127.0.0.1:{peer}",
        f"--initial-advertise-peer-urls=http://127.0.0.1:{peer}",
        f"--initial-cluster=default=http://127.0.0.1:{peer}",
    ]
    apiserver_command = [
        apiserver,
        f"--etcd-servers=http://127.0.0.1:{client}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--authorization-mode=RBAC",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder}/tokens",
        "--service-account-issuer=https://127.0.0.1",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
    ]
    log = folder / "servers.log"
    with running(etcd_command, log), running(apiserver_command, log):
        server = ApiServer(f"https://127.0.0.1:{port}", folder / "apiserver.crt", tokens)
        wait_for(server.is_ready, "kube-apiserver", log=log)
        server.let_reader_get_nodes()
        yield server
