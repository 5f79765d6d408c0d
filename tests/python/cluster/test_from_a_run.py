import json
import re
import time
from datetime import datetime

import pytest

SCENARIO = """
cluster = { nodes = 3, spare_nodes = 1, device = "cpu" }
model = { layers = 1, width = 16, heads = 2, context = 16 }
train = { steps = 12, checkpoint_every = 4, checkpoint_dir = "checkpoints" }
faults = [{ site = "gradient", rank = 1, step = 6, kind = "inf", lifetime = "permanent" }]
nodes = { scheduler = "hyperpod-eks", action = "replace" }
alarms = { log = "alarms.jsonl", metrics = "m.prom", incidents = "incidents.jsonl" }
"""


@pytest.fixture(autouse=True)
def scenario(site):
    (site.folder / "s.toml").write_text(SCENARIO)


def actions_of(done):
    result = json.loads(done.stdout)
    assert result["damage"] == "none"
    return result["node_actions"]


def run_on(site, node, *words):
    return site.ringfault("run", "s.toml", "--json", "--force", *words, RINGFAULT_NODE_NAME=node)


def test_only_the_drill_flag_lets_an_injected_fault_touch_a_node(site, kube):
    kube.add_node("a", "i-0123456789abcdef0")
    printed = site.ringfault("run", "s.toml", RINGFAULT_NODE_NAME="a").stdout
    assert "would run: kubectl patch node a " in printed
    assert "--drill" in site.ringfault("run", "s.toml", "--execute", status=2).stderr
    assert (
        "no scenario" in site.ringfault("run", "s.toml", "--set=nodes.execute=1", status=2).stderr
    )
    assert kube.cordoned() == []
    assert not site.log.exists()

    # The checkpoints are on this node, so it is cordoned and no more.
    cordon, replace = actions_of(run_on(site, "a", "--drill"))
    assert (cordon["result"], replace["result"]) == ("done", "refused")
    assert re.match("the checkpoint folder .* only on its local storage", replace["detail"])
    assert kube.cordoned() == ["a"]


def test_a_node_whose_checkpoints_are_temporary_is_not_replaced(site, kube):
    kube.add_node("a", "i-0123456789abcdef0")
    (site.folder / "s.toml").write_text(SCENARIO.replace(', checkpoint_dir = "checkpoints"', ""))
    assert "temporary checkpoint" in actions_of(run_on(site, "a", "--drill"))[1]["detail"]


def test_other_commands_pass_over_the_tables(site):
    site.script("kubectl", "touch ran")
    trials = "--set=campaign={trials=2, horizon=2, clean_steps=0}"
    (site.folder / "s.toml").write_text(
        re.sub("faults = .*|, checkpoint_dir = .\\w+.", "", SCENARIO)
    )
    site.ringfault("campaign", "s.toml", trials, "--set=recovery.enabled=true", "--out=c.h5")
    site.ringfault("replay", "c.h5", "--trial=0")
    site.ringfault("sim", "s.toml")
    site.ringfault("plan", "s.toml")
    assert not any((site.folder / name).exists() for name in ("ran", "alarms.jsonl", "m.prom"))


def test_a_failed_action_does_not_lose_the_run(site):
    site.install("kubectl")
    done = run_on(site, "a", "--drill", "--set=alarms.dcgm=missing.txt", "--out=run.h5")
    assert [action["result"] for action in actions_of(done)] == ["failed", "failed"]
    assert "cordon node 1: failed: kubectl ended" in done.stderr
    assert (site.folder / "run.h5").exists()
    [gpu] = site.lines("incidents.jsonl")[0]["gpus"]
    assert "missing.txt: cannot open" in gpu["dcgm_error"]
    assert set(gpu["dcgm"].values()) == {None}


def test_a_tool_that_hangs_does_not_hold_the_other_processes_up(site, mpirun):
    site.script("kubectl", "sleep 100")
    changes = ["cluster.timeout=4s", "nodes.timeout=6s", "nodes.action=cordon"]
    done = mpirun("abcd", "s.toml", "--json", "--drill", *[f"--set={each}" for each in changes])
    assert "kubectl gave no answer" in actions_of(done)[0]["detail"]


def test_each_alarm_names_the_machine_that_held_the_rank_then(site, kube, mpirun):
    for number, name in enumerate("abcde"):
        kube.add_node(name, f"i-{number:017x}")
    # Without node 1, node 2 holds rank 1.
    second = 'faults.1={site="gradient", rank=2, step=10, kind="inf", lifetime="permanent"}'
    shape = ["cluster.nodes=5", "cluster.spare_nodes=0", "recovery.no_spare=shrink"]
    changes = [second, *shape, "nodes.max_per_day=1"]
    done = mpirun("abcde", "s.toml", "--json", "--drill", *[f"--set={each}" for each in changes])
    blamed = [alarm["gpus"][0] for alarm in site.lines("alarms.jsonl")]
    assert [(gpu["rank"], gpu["node"]) for gpu in blamed] == [(1, "b"), (1, "c")]
    assert [(each["node"], each["result"]) for each in json.loads(done.stdout)["node_actions"]] == [
        ("b", "done"),
        ("c", "refused"),
        ("b", "done"),
        ("c", "refused"),
    ]
    assert kube.cordoned() == ["b"]


def test_a_node_that_left_at_a_restart_is_given_back_when_the_race_shows_again(site, kube, mpirun):
    for number, name in enumerate("abcd"):
        kube.add_node(name, f"i-{number:017x}")
    races = [f'{{scope="race", rank=1, step={step}, kind="inf"}}' for step in (6, 10)]
    changes = [f"faults=[{','.join(races)}]", "cluster.spare_nodes=0", "recovery.no_spare=restart"]
    words = ["s.toml", "--json", "--drill", "--resume", "--set=nodes.action=cordon"]
    words += [f"--set={each}" for each in changes]
    mpirun("abc", *words, status=3)
    assert kube.cordoned() == ["b"]
    [action] = actions_of(mpirun("adc", *words))
    assert (action["action"], action["node"], action["result"]) == ("uncordon", "b", "done")
    assert kube.cordoned() == []


def test_a_node_on_two_machines_and_a_pod_without_a_name_are_refused(site, mpirun):
    site.script("kubectl", "touch ran")
    pairs = "--set=cluster={nodes=3, gpus_per_node=2, spare_nodes=1, device='cpu'}"
    split = actions_of(mpirun("abccddee", "s.toml", "--json", "--drill", pairs))[0]
    assert split["detail"] == "it is ambiguous: its processes are on a and b"

    site.env["KUBERNETES_SERVICE_HOST"] = "127.0.0.1"
    nameless = actions_of(run_on(site, "", "--drill", "--set=nodes.log=log.jsonl"))[0]
    assert "no RINGFAULT_NODE_NAME" in nameless["detail"]
    assert not (site.folder / "ran").exists()


def test_alarms_go_out_with_node_and_time_and_add_up_over_restarts(site):
    node = 'a"} 1\nforged{b="'
    for _ in range(2):
        run_on(site, node)
    first, second = site.lines("alarms.jsonl")
    assert (first["step"], first["check"], first["injected"]) == (6, "nonfinite", True)
    assert first["gpus"] == [{"rank": 1, "node_index": 1, "node": node, "gpu_uuid": None}]
    assert abs(datetime.fromisoformat(second["time"]).timestamp() - time.time()) < 60
    labels = (
        '{check="nonfinite",cleared="false",gpu_uuid="",injected="true",'
        r'node="a\"} 1\nforged{b=\"",rank="1"}'
    )
    lines = (site.folder / "m.prom").read_text().splitlines()
    count, when = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    assert count == ["ringfault_alarms_total" + labels, "2"]
    assert when[0] == "ringfault_last_alarm_timestamp_seconds" + labels
    assert float(when[1]) == second["unix_time"]


@pytest.mark.parametrize("key", ["log", "metrics", "incidents"])
def test_a_file_of_another_kind_is_not_written_to(site, key):
    refusal = site.ringfault("run", "s.toml", f"--set=alarms.{key}=s.toml", status=2).stderr
    assert "s.toml: " in refusal
    assert (site.folder / "s.toml").read_text() == SCENARIO
