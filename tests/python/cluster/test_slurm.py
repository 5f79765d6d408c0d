import json
import os
import subprocess
import time

import pytest
from servers import tool, wait_for
from slurm_server import NODES

SLURM = ["--scheduler=slurm", "--execute"]
HYPERPOD = ["--scheduler=hyperpod-slurm", "--execute"]


def drained(slurm):
    return [node for node in NODES if "DRAIN" in slurm.state(node)]


def test_a_drain_can_be_repeated_and_undone(site, slurm):
    slurm.boot("n1")
    assert site.results("cordon", "n1", "--scheduler=slurm") == ["dry_run"]
    assert drained(slurm) == []
    reason = 'Action:Replace $(x)\nState=IDLE nodename=ALL "q"'
    assert site.results("cordon", "n1", *SLURM, "--reason", reason) == ["done"]
    assert site.results("cordon", "n1", *SLURM) == ["already"]
    assert drained(slurm) == ["n1"]
    assert slurm.reason("n1") == "ringfault: Action:Replace $(x) State=IDLE nodename=ALL 'q'"
    assert site.results("uncordon", "n1", *SLURM) == ["done"]
    assert site.results("uncordon", "n1", *SLURM) == ["already"]
    assert drained(slurm) == []


def test_undoing_a_drain_does_not_bring_up_a_node_that_is_down(site, slurm):
    slurm.scontrol("update", "nodename=n1", "state=down", "reason=no power")
    assert site.results("cordon", "n1", *SLURM) == ["done"]
    assert site.results("uncordon", "n1", *SLURM) == ["done"]
    assert slurm.state("n1").split("+")[0] == "DOWN"
    assert drained(slurm) == []


def test_an_administrators_drain_keeps_its_reason(site, slurm):
    slurm.scontrol("update", "nodename=n1", "state=drain", "reason=bad fan")
    assert site.results("cordon", "n1", *SLURM) == ["already"]
    assert "bad fan" in site.node("uncordon", "n1", *SLURM, status=3)[0]["detail"]
    assert slurm.reason("n1") == "bad fan"


def test_hyperpod_replaces_a_node_once_though_the_new_one_has_its_name(site, slurm):
    replace = ["replace", "n2", *HYPERPOD, "--no-checkpoint"]
    admit = ["admit", "n2", *HYPERPOD, "--device=cpu", "--wait=0.1s"]
    assert site.results(*replace) == ["done"]
    assert "FAIL" in slurm.state("n2")
    assert slurm.reason("n2") == "Action:Replace"
    assert site.results("cordon", "n2", *HYPERPOD) == ["already"]
    assert "being replaced" in site.node(*admit, status=3)[0]["detail"]

    # HyperPod's part.
    slurm.scontrol("update", "nodename=n2", "state=resume")
    assert site.node(*admit, status=3)[0]["detail"] == "it is not Ready"
    slurm.boot("n2")
    assert site.results(*replace) == ["already"]
    assert site.results(*admit, RINGFAULT_NODE_NAME="n2") == ["done"]
    assert slurm.state("n2") == "IDLE"
    # The new machine is a second node to the cap.
    assert site.results(*replace, "--max-per-day=1", status=3) == ["refused"]
    assert site.results(*replace, "--max-per-day=2") == ["done"]


def test_an_unknown_node_and_a_controller_that_is_down_are_told_apart(site, slurm):
    assert site.node("cordon", "n9", *SLURM, status=2)[0]["detail"] == "slurm has no node n9"
    slurm.controller.kill()
    slurm.controller.wait()
    assert "Unable to contact" in site.node("cordon", "n1", *SLURM, status=3)[0]["detail"]


@pytest.mark.skipif(os.getuid() != 0, reason="only root can be another user")
def test_a_user_who_is_no_administrator_is_denied(site, slurm):
    site.script("scontrol", f'exec {tool("setpriv")} --reuid=nobody {tool("scontrol")} "$@"')
    [action] = site.node("cordon", "n1", *SLURM, status=3)
    assert "Invalid user id" in action["detail"]
    assert action["untouched"]
    assert drained(slurm) == []


def test_jobs_that_race_share_one_cap_which_ends_after_a_day(site, slurm):
    command = [site.program, "node", "cordon", *SLURM, "--max-per-day=2"]
    jobs = [subprocess.Popen([*command, node], env=site.env) for node in NODES]
    assert sorted(job.wait() for job in jobs) == [0, 0, 3, 3]
    first, _ = drained(slurm)
    other = next(node for node in NODES if node not in drained(slurm))
    # Or a loop that puts nodes back could go through the whole fleet.
    slurm.boot(first)
    site.node("uncordon", first, *SLURM)
    assert "the cap is 2 nodes a day" in site.shell(*command, other, status=3).stderr

    def age(hours):
        entries = site.lines(site.log)
        then = {"unix_time": time.time() - hours * 3600}
        site.log.write_text("".join(json.dumps(entry | then) + "\n" for entry in entries))

    age(23.9)
    site.shell(*command, other, status=3)
    age(24.1)
    site.shell(*command, other)
    assert other in drained(slurm)


def test_an_action_that_a_crash_cuts_short_still_counts(site, slurm):
    real = tool("scontrol")
    site.script("scontrol", f'[ $1 != update ] || kill -9 $PPID; exec {real} "$@"')
    site.ringfault("node", "cordon", "n0", *SLURM, status=-9)
    wait_for(lambda: drained(slurm), "the orphaned scontrol")
    with site.log.open("a") as log:
        log.write('{"time":"2030-01-')

    site.script("scontrol", f'exec {real} "$@"')
    assert site.results("cordon", "n1", *SLURM, "--max-per-day=1", status=3) == ["refused"]
    assert [entry["result"] for entry in site.lines(site.log)] == ["started", "refused"]
