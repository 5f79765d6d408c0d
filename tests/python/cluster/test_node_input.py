"""What `ringfault node` does before any server answers."""

import json
import time
from pathlib import Path

import pytest
from servers import wait_for
from stand_ins import serving

UUID = "GPU-00000000-1111-2222-3333-444444444444"
DCGM = Path(__file__).with_name("dcgm.txt")
REPLACE = ["replace", "a", "--no-checkpoint"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["cordon", "a"], "--scheduler must be kubernetes, "),
        (["cordon", "--scheduler=slurm"], "expected a node"),
        (["cordon", "--scheduler=slurm", "ALL"], "'ALL' is neither"),
        (["cordon", "--scheduler=slurm", "n[0-3]"], "is neither"),
        (["cordon", "--scheduler=slurm", "n0,n1"], "is neither"),
        (["cordon", "--scheduler=slurm", "n0 state=down"], "is neither"),
        (["cordon", "--scheduler=kubernetes", "--", "--all"], "'--all' is neither"),
        (["cordon", "--scheduler=slurm", UUID], "says which node has this GPU"),
        (["cordon", "--scheduler=slurm", "a", "--timeout=5"], "a time with a unit"),
        (["cordon", "--scheduler=slurm", "a", "--max-per-day=1.5"], "a whole number"),
        (["replace", "--scheduler=hyperpod-eks", "a"], "either --checkpoint"),
        ([*REPLACE, "--scheduler=slurm"], "only HyperPod can replace"),
        ([*REPLACE, "--scheduler=hyperpod-api"], "--cluster is needed"),
        ([*REPLACE, "--scheduler=hyperpod-api", "--cluster=file://x"], "neither a HyperPod"),
    ],
)
def test_bad_input_runs_no_tool(site, words, message):
    for name in ("kubectl", "scontrol", "aws"):
        site.script(name, "touch ran")
    assert message in site.ringfault("node", words[0], "--execute", *words[1:], status=2).stderr
    assert not (site.folder / "ran").exists()


def test_without_the_tools_a_dry_run_still_shows_the_commands(site):
    site.env["PATH"] = str(site.folder / "bin")
    [action] = site.node(*REPLACE, "--scheduler=hyperpod-slurm")
    assert action["detail"] == "not looked up: scontrol is not installed, or not on PATH"
    assert action["commands"][-1][2:] == ["nodename=a", "state=fail", "reason=Action:Replace"]
    assert site.results(*REPLACE, "--scheduler=hyperpod-slurm", "--execute", status=3) == ["failed"]


def test_a_tool_that_hangs_is_ended_with_its_children(site):
    site.script("kubectl", "sleep 100 & echo $! >child; wait")
    start = time.monotonic()
    [action] = site.node("cordon", "a", "--scheduler=kubernetes", "--timeout=0.5s", status=3)
    assert "kubectl gave no answer" in action["detail"]
    assert time.monotonic() - start < 20
    command_line = Path("/proc", (site.folder / "child").read_text().strip(), "cmdline")
    wait_for(lambda: not command_line.exists() or not command_line.read_text(), "its end", 20)


def test_nothing_is_done_without_a_sound_log(site):
    site.script("scontrol", "touch ran")
    cordon = ["node", "cordon", "a", "--scheduler=slurm", "--execute"]
    assert "--log" in site.ringfault(*cordon, status=2, KUBERNETES_SERVICE_HOST="127.0.0.1").stderr
    for text, message in [
        ('oops\n{"time":"x"}\n', "notes:1: is not a line that ringfault wrote"),
        ("my notes", "notes: its last line is not one that ringfault wrote"),
    ]:
        (site.folder / "notes").write_text(text)
        assert message in site.ringfault(*cordon, "--log=notes", status=2).stderr
        assert (site.folder / "notes").read_text() == text
    assert not (site.folder / "ran").exists()


def incident_gpus(site, source, status=0):
    gpus = [
        {"node": "gpu-7", "gpu_uuid": UUID},
        {"node": "gpu-7", "gpu_uuid": UUID.replace("4", "5")},
        {"node": "gpu-7", "gpu_uuid": None},
    ]
    (site.folder / "alarms").write_text(json.dumps({"time": "now", "gpus": gpus}))
    done = site.ringfault("node", "incidents", "alarms", "--dcgm", source, "--json", status=status)
    return json.loads(done.stdout)["incidents"][0]["gpus"]


def test_an_incident_has_its_own_gpus_readings_and_null_for_the_rest(site):
    def known(gpu):
        return {key: value for key, value in gpu["dcgm"].items() if value is not None}

    bad, good, unknown = incident_gpus(site, DCGM)
    assert known(bad) == {
        "xid": 48,
        "xid_message": "Double Bit ECC Error",
        "ecc_single_bit": 1204,
        "ecc_double_bit": 2,
        "temperature_c": 87,
        "memory_temperature_c": 91.5,
    }
    assert known(good) == {"ecc_single_bit": 0, "temperature_c": 41}
    assert known(unknown) == {}
    assert unknown["dcgm"].keys() == bad["dcgm"].keys()


def test_readings_are_fetched_from_the_blamed_nodes_exporter(site):
    site.install("curl")

    def exporter(request):
        return (200, DCGM.read_text()) if request.path == "/gpu-7/metrics" else (404, "")

    with serving(exporter) as url:
        assert incident_gpus(site, url + "/{node}/metrics")[0]["dcgm"]["xid"] == 48
        lost = incident_gpus(site, url + "/metrics", status=3)[0]
    assert lost["dcgm"]["xid"] is None
    assert "404" in lost["dcgm_error"]
