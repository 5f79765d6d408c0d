import csv
import json
import subprocess

import h5py
import numpy as np
import pytest


@pytest.fixture
def sim(program, tmp_path):
    def simulate(*words, status=0):
        done = subprocess.run(
            [program, "sim", "--json", *words], capture_output=True, text=True, cwd=tmp_path
        )
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout) if status == 0 else done.stderr

    return simulate


def test_a_sweep_goes_into_hdf5_and_csv(sim, root, tmp_path):
    words = [root / "scenarios/sim/checks-at-scale.toml", "--out=s.h5", "--csv=s.csv"]
    words += ["--sweep=cluster.nodes=64,512", "--sweep=sim.collective=rails,hierarchical"]
    points = sim(*words, "--set=sim.engine=fast")["points"]
    rows = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    assert [row["sim.collective"] for row in rows] == ["rails", "hierarchical"] * 2
    assert [float(row["slowdown"]) for row in rows] == [point["slowdown"] for point in points]
    with h5py.File(tmp_path / "s.h5") as file:
        assert file["points/ranks"][:].tolist() == [512, 512, 4096, 4096]
        assert file["points/replay.gpu_hours_lost"][3] == points[3]["checks"][1]["gpu_hours_lost"]
        (tmp_path / "again.toml").write_text(file["points/scenario"].asstr()[3])
    assert sim("again.toml")["mean_step_seconds"] == points[3]["mean_step_seconds"]
    assert "--force" in sim(*words, status=2)


def test_a_sweep_with_a_bad_point_is_refused_before_any_runs(sim, tmp_path):
    error = sim("/dev/null", "--sweep=network.latency=5us,5", "--csv=s.csv", status=2)
    assert "--sweep network.latency=5:" in error
    assert not list(tmp_path.iterdir())


def test_text_in_the_csv_is_no_formula(sim, tmp_path):
    for name in ("=1+1", "a,b"):
        (tmp_path / name).write_text("0,100\n1,0\n")
    sim("/dev/null", "--sweep=links.0.histogram==1+1,'a,b'", "--csv=s.csv")
    rows = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    assert [row["links.0.histogram"] for row in rows] == ["'=1+1", "'a,b'"]


def test_a_key_that_is_not_simulated_cannot_be_swept(sim):
    assert "does not read" in sim("/dev/null", "--sweep=train.checkpoint_evry=1,2", status=2)
    assert "does not read" in sim("/dev/null", "--set=train.steps=5")["notes"][0]


def test_a_recording_has_what_an_operator_would_have(sim, root, tmp_path):
    result = sim(root / "scenarios/sim/failing-link.toml", "--record=r.h5")
    with h5py.File(tmp_path / "r.h5") as file:
        assert file.attrs["format"] == "ringfault-recording"
        assert file["steps/seconds"][:].mean() == pytest.approx(result["mean_step_seconds"])
        times = file["samples/time"][:]
        assert times[0] == 0
        assert times[-1] == file["steps/end_time"][-1]
        assert np.median(np.diff(times)) == pytest.approx(10, abs=0.3)
        for counter in file["counters"].values():
            assert counter.shape == (len(times), 64)
            assert (np.diff(counter[:], axis=0) >= 0).all()
        crc_errors = file["counters/crc_errors"][-1]
        assert crc_errors[18] == crc_errors.sum() == result["lost_frames"]
        assert np.flatnonzero(file["counters/packet_seq_err"][-1]).tolist() == [17]
        ber = file["counters/corrected_bits"][-1, 5] / file["counters/codewords"][-1, 5] / 5440
        assert ber == pytest.approx(1e-9, rel=0.01)


def test_a_selftest_report_is_a_profile(sim, program, tmp_path):
    report = subprocess.run([program, "selftest", "--device=cpu", "--json"], capture_output=True)
    (tmp_path / "p.json").write_bytes(report.stdout)
    rate = json.loads(report.stdout)["devices"][0]["bytes_per_second"]["fingerprint"]
    (check,) = sim("/dev/null", "--set=sim.profile=p.json", "--set=checks.fingerprint={}")["checks"]
    assert check["compute_seconds"] == pytest.approx(2**30 / rate)
    assert "measured on CPU" in check["basis"]
