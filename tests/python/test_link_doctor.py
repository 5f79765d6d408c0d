import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT.parent / "shared" / "samples"
CONTRACT = {"name", "verdict", "reasons", "pre_fec_ber", "corrected", "uncorrectable"}
CONTRACT |= {"crc_errors", "temperature_c", "rx_power_dbm"}
MODULE = """\
Identifier : 0x11 (QSFP28)
Vendor SN : X1
Module temperature : 41.00 degrees C / 105.80 degrees F
Rcvr signal avg optical power(Channel 1) : 1.0000 mW / 0.00 dBm
Rcvr signal avg optical power(Channel 2) : {:.4f} mW / {:.2f} dBm
Laser rx power low alarm threshold : 0.1000 mW / -10.00 dBm
"""


@pytest.fixture
def doctor(program, tmp_path):
    def ask(*words, status=0, text=False):
        command = [program, "link", "doctor", *words, *([] if text else ["--json"])]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == status, done.stdout + done.stderr
        if status == 2:
            assert done.stdout == ""
            return done.stderr
        return done.stdout if text else json.loads(done.stdout)

    return ask


@pytest.fixture
def record(program, tmp_path):
    def simulate(name, *changes):
        scenario = ROOT / "scenarios/sim/failing-link.toml"
        sets = [f"--set={change}" for change in ("cluster.nodes=32", "sim.engine=fast", *changes)]
        command = [program, "sim", scenario, "--json", f"--record={name}", *sets]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))

    return simulate


def sample(name):
    if not SAMPLES.exists():
        pytest.skip("../shared/samples is not there")
    return SAMPLES / name


def test_what_the_files_do_not_say_is_null(doctor, tmp_path):
    (tmp_path / "eth0.txt").write_text("NIC statistics:\n     rx_crc_errors_phy: 3\n")
    (tmp_path / "steps.csv").write_text("step,seconds\n1,2.5\n")
    (tmp_path / "junk.txt").write_text("nothing of use\n")
    result = doctor("eth0.txt", "steps.csv", "junk.txt", status=1)
    (port,) = result["ports"]
    assert {key for key in CONTRACT if port[key] is not None} == {
        "name",
        "verdict",
        "reasons",
        "crc_errors",
    }
    assert result["suspects"] == [port["name"]]
    assert result["steps"] == [
        {"step": 1, "seconds": 2.5, "loss": None, "grad_norm": None, "run": 0}
    ]
    assert [file["name"] for file in result["unread"]] == ["junk.txt"]
    assert doctor("eth0.txt", "--set=allowed.crc_errors=3")["suspects"] == []
    assert "junk.txt" in doctor("junk.txt", status=2)
    assert "mean 'crc_errors'" in doctor("eth0.txt", "--set=allowed.crc_erors=3", status=2)


def test_one_screen_names_the_link_and_what_it_costs(doctor, record):
    clean = record("clean.h5", "links=[]")["mean_step_seconds"]
    slowed = record("r.h5", "links[1].pre_fec_ber=4e-6")["mean_step_seconds"]
    result = doctor("r.h5", status=1)
    assert result["suspects"] == ["node18:nic0"]
    assert result["ports"][18]["cost"]["slowdown"] == pytest.approx(slowed / clean - 1, rel=0.1)
    lines = doctor("r.h5", status=1, text=True).splitlines()
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 100
    assert "node18:nic0 (rank 18), receiving on the path from node17:nic0" in lines[2]
    assert doctor("clean.h5")["cause"] == "none"


def test_a_fault_stays_with_its_port_under_another_mapping(doctor, record):
    record("first.h5", "sim.steps=2000", "links[1].probability=1")
    turned = f"sim.mapping={[*range(1, 32), 0]}"
    record("second.h5", "sim.steps=2000", "links[1].probability=1", "links[1].from=16", turned)
    same_speed, same_port = doctor("first.h5", "--remapped=second.h5", status=1)["comparisons"]
    assert "makes no difference" in same_speed
    assert "node18:nic0 lost frames under ranks 18 and 17" in same_port


def test_a_log_without_dates_is_placed_by_its_start(doctor, tmp_path):
    bad = [(i * i // 7) % 5 == 0 for i in range(200)]
    rows, errors, steps = ["time,port,crc_errors"], 0, []
    for i, spell in enumerate(bad):
        rows += [f"{1772442000 + 12 * i},a,{errors}"]
        errors += 500 * spell
        steps += [4] * 3 if spell else [3] * 4
    (tmp_path / "c.csv").write_text("\n".join(rows))
    log = "".join(f"{i + 1},{seconds}\n" for i, seconds in enumerate(steps))
    (tmp_path / "s.csv").write_text("step,seconds\n" + log)
    assert "--started" in doctor("c.csv", "s.csv", status=1)["notes"][-1]
    (port,) = doctor("c.csv", "s.csv", "--started=2026-03-02 09:00", status=1)["ports"]
    assert port["cost"]["slowdown"] == pytest.approx(800 / len(steps) - 1, rel=0.05)


def test_a_map_names_the_cable_its_other_end_and_the_rank(doctor, tmp_path):
    (tmp_path / "c.csv").write_text("host,port,crc_errors\ngpu7,ens3,12\nleaf1,Ethernet8,0\n")
    cables = "host,port,ranks,peer_host,peer_port,cable\ngpu7,ens3,56,leaf1,Ethernet8,C-0417\n"
    (tmp_path / "map.csv").write_text(cables)
    screen = " ".join(doctor("c.csv", "--map=map.csv", status=1, text=True).split())
    assert "gpu7:ens3 (rank 56), receiving from leaf1:Ethernet8, cable C-0417" in screen
    assert "the fault is one-way" in screen


def test_a_baseline_is_saved_once_and_compared_later(doctor, tmp_path):
    (tmp_path / "install.txt").write_text(MODULE.format(1, 0))
    (tmp_path / "later.txt").write_text(MODULE.format(10**-0.4, -4))
    doctor("install.txt", "--save-baseline=b.json")
    assert "--force" in doctor("later.txt", "--save-baseline=b.json", status=2)
    assert doctor("later.txt")["ports"][0]["verdict"] == "clean"
    (port,) = doctor("later.txt", "--baseline=b.json", status=1)["ports"]
    assert (port["lane"], port["rules"]) == (1, ["drift"])
    assert "is no baseline" in doctor("later.txt", "--baseline=install.txt", status=2)


def test_acceptance_needs_files_and_enough_time(doctor, record):
    needed = doctor("--accept", "--ber=1e-15", "--speed=400G")["acceptance"]["seconds_needed"]
    assert needed == pytest.approx(3e15 / 400e9, rel=0.002)
    doctor("--accept", status=2)
    record("r.h5", "sim.steps=200", "links[1].probability=0")
    assert doctor("r.h5", "--accept")["acceptance"]["result"] == "pass"
    assert "of 2.1 h" in doctor("r.h5", "--accept", "--ber=1e-15", status=1, text=True)


def test_the_degraded_lane_and_the_uncorrectables_are_found(doctor):
    (port,) = doctor(sample("ethtool-S/mlx5-bad-lane3.txt"), status=1)["ports"]
    assert (port["lane"], port["crc_errors"], port["corrected"]) == (3, 386, 17750739)
    suspects = doctor(sample("sonic/fec-stats-uncorrectable.txt"), status=1)["suspects"]
    assert sorted(suspects) == ["Ethernet0", "Ethernet1", "Ethernet3", "Ethernet4"]
    (dark,) = doctor(sample("ethtool-m/qsfp28-cwdm4-laser-off-alarms.txt"), status=1)["ports"]
    assert dark["rules"] == ["dark"]


@pytest.mark.parametrize(
    ("name", "verdicts", "cause"),
    [
        ("ethtool-S/mlx5-cx4-full.txt", {"clean"}, "none"),
        ("ethtool-S/mlx5-congested-not-optical.txt", {"unknown"}, "host"),
        ("ethtool-m/osfp-800g-2xdr4.txt", {"clean"}, "none"),
        ("ethtool-m/qsfp-plus-one-lane-lit.txt", {"clean"}, "none"),
        ("mlxlink/json-400g-dr4.txt", {"clean"}, "none"),
        ("mlxlink/text-hdr-8-ports-grep.txt", {"watch"}, "none"),
        ("mlxlink/text-ndr-copper-zero-dom.txt", {"unknown"}, "unknown"),
        ("sonic/fec-stats-pre-ber-max.txt", {"clean"}, "none"),
        ("train-megatron/bloom-176b-slowdown-wrapped.txt", set(), "unknown"),
    ],
)
def test_the_controls_are_not_blamed(doctor, name, verdicts, cause):
    result = doctor(sample(name))
    assert {port["verdict"] for port in result["ports"]} == verdicts
    assert (result["suspects"], result["cause"]) == ([], cause)


def test_a_few_simulated_incidents():
    command = [sys.executable, ROOT / "bench/link_doctor.py", "--incidents=5", "--first-seed=0"]
    command.append("--controls=5")
    lines = subprocess.check_output(command, text=True).splitlines()
    assert " 5 of 5 " in next(line for line in lines if line.startswith("first, recording"))
    assert [" 0 of 5 " in line for line in lines if line.startswith("blamed")] == [True, True]
    for cause in ("congestion", "compute", "host", "traffic", "none"):
        assert f"{cause}: said {cause} 1" in map(str.strip, lines)
