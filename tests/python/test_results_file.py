"""The results file, read with h5py as docs/output.md describes it."""

import json
import tomllib

import h5py
import numpy as np
import pytest


def test_the_main_job_on_real_text(run, root, shakespeare, tmp_path):
    clean = run(root / "scenarios/fault-free.toml", {"data.path": shakespeare})
    result = run(root / "scenarios/bad-gpu.toml", {"data.path": shakespeare})
    assert result["injections"][0]["step"] == 35
    assert [(row["step"], row["nodes"]) for row in result["alarms"]] == [(40, [2])]
    assert result["recoveries"][0]["resumed_from"] == 20
    assert result["fingerprint"] == clean["fingerprint"]
    # PyTorch takes this model from 5.56 to 2.53 on this text.
    assert result["first_loss"] == pytest.approx(5.56, abs=0.05)
    assert result["final_loss"] == pytest.approx(2.53, abs=0.05)


def test_layout(run, root, tmp_path):
    printed = run(
        root / "scenarios/bad-gpu.toml", {"train.steps": 45}, ["--out", tmp_path / "r.h5"]
    )
    with h5py.File(tmp_path / "r.h5") as file:
        assert (file.attrs["format"], file.attrs["version"]) == ("ringfault-results", 1)
        assert file.attrs["fingerprint"] == printed["fingerprint"]
        assert json.loads(file["summary"][()]) == printed

        step = file["steps/step"][:]
        assert step.tolist() == [*range(1, 41), *range(21, 46)]
        assert file["steps/attempt"][:].tolist() == [0] * 40 + [1] * 25
        assert np.flatnonzero(file["steps/completed"][:] == 0).tolist() == [39]
        loss = file["steps/loss"][:]
        assert loss[0] == printed["first_loss"]
        assert loss[-10:].mean() == pytest.approx(printed["final_loss"])
        np.testing.assert_allclose(file["steps/rank_loss"][:].mean(axis=1), loss)
        assert file["steps/grad_norm"].shape == (65, 4)
        assert file["steps/grad_norm"][34, 0] > 1e30

        replay = file["scores/replay"][:]
        assert (np.isnan(replay) == ((step % 10 != 0) & (step != 45))).all()
        assert replay[step % 10 == 0].tolist() == [0, 0, 0, 2, 0, 0]

        for field in ("step", "rank", "index", "before", "after"):
            assert file["injections"][field][:].tolist() == [
                row[field] for row in printed["injections"]
            ]
        assert file["alarms/check"].asstr()[:].tolist() == ["replay"]
        assert file["alarms/nodes"].asstr()[:].tolist() == ["2"]
        assert file["recoveries/resumed_from"][:].tolist() == [20]
        scenario = file["scenario"].asstr()[()]

    assert tomllib.loads(scenario)["faults"][0]["index"] == printed["injections"][0]["index"]
    (tmp_path / "again.toml").write_text(scenario)
    assert run(tmp_path / "again.toml")["injections"] == printed["injections"]


def test_a_long_quiet_run_has_every_row_and_empty_tables(run, tmp_path):
    tiny = {"model.layers": 1, "model.width": 4, "model.context": 4, "train.steps": 2500}
    run("/dev/null", tiny, ["--out", tmp_path / "r.h5"])
    with h5py.File(tmp_path / "r.h5") as file:
        assert file["steps/step"][:].tolist() == list(range(1, 2501))
        assert np.isfinite(file["steps/rank_loss"][:]).all()
        assert file["alarms/step"].shape == file["injections/tensor"].shape == (0,)
