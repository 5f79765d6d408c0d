"""A job's bounded scores, and the thresholds that are chosen from them."""

import json
import math
import subprocess
from collections import namedtuple

import h5py
import numpy as np
import pytest

import ringfault
from ringfault.torch import InputError
from ringfault.torch.score_log import ScoreLog

Check = namedtuple("Check", "name every kind threshold key")
CHECKS = [
    Check("replay", 10, "exact", 0, "tolerance"),
    Check("norm", 1, "statistical", 1e9, "threshold"),
]
SETTINGS = "[checks]\nreplay = { every = 10 }\nnorm = { threshold = 1e9, window = 50 }"


def record(path, scores, first=1, ranks=4):
    log = ScoreLog(path, CHECKS, SETTINGS, ranks=ranks)
    for step, score in enumerate(scores, first):
        log.add(step, {"norm": score} | ({} if step % 10 else {"replay": 0}))
    log.close()


def thresholds(program, path, *flags):
    return subprocess.run([program, "thresholds", path, *flags], capture_output=True, text=True)


@pytest.mark.parametrize(("share", "basis"), [(1e-2, "measured"), (1e-7, "extrapolated")])
def test_a_threshold_is_the_quantile_of_all_steps(program, tmp_path, share, basis):
    # A share t^-4 of these is above t.
    scores = 1 + np.random.default_rng(0).pareto(4, 200_000)
    record(tmp_path / "s.h5", scores[:50_000])
    size = (tmp_path / "s.h5").stat().st_size
    record(tmp_path / "s.h5", scores[50_000:], first=50_001)
    assert (tmp_path / "s.h5").stat().st_size < 1.2 * size

    budget = ["--gpus", "4", "--alarms-a-month", str(share * 30 * 86400)]
    result = json.loads(thresholds(program, tmp_path / "s.h5", "--json", *budget).stdout)
    replay, norm = result["checks"]
    assert (replay["threshold"], replay["false_alarms"], replay["clean_steps"]) == (0, 0, 100_000)
    assert (norm["basis"], norm["clean_steps"]) == (basis, 100_000)
    assert norm["threshold"] == pytest.approx(share**-0.25, rel=0.03 if share > 1e-5 else 0.3)
    assert norm["false_alarms"] == (scores.reshape(-1, 2, 10)[:, 1] > norm["threshold"]).sum()
    line = f"norm = {{ every = 1, threshold = {norm['threshold']:g}, window = 50 }}"
    assert line in thresholds(program, tmp_path / "s.h5", *budget).stdout

    newest = ringfault.read(tmp_path / "s.h5")["steps"]
    assert newest["step"].tolist() == list(range(190_001, 200_001))
    assert newest["score.norm"].tolist() == scores[-10_000:].tolist()


def test_scores_that_may_be_a_faults_are_pointed_out(program, tmp_path):
    record(tmp_path / "s.h5", [1.0, 2e9, math.inf, math.nan, 1.1])
    said = thresholds(program, tmp_path / "s.h5")
    assert said.returncode == 0
    assert "norm was above the job's own threshold in 3 steps" in said.stderr
    assert "In 2 its score was not finite" in said.stderr
    assert "keeps the job's threshold" in said.stderr


def test_no_other_file_is_lost(tmp_path):
    record(tmp_path / "s.h5", [1.0] * 3)
    record(tmp_path / "s.h5", [1.0] * 2, ranks=3)
    assert ringfault.read(tmp_path / "s.1.h5").summary["steps"] == 3
    assert ringfault.read(tmp_path / "s.h5").summary["steps"] == 2
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"):
        record(tmp_path / "notes.txt", [1.0])
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_what_the_scores_cannot_answer_is_refused(program, tmp_path):
    def refusal(*flags):
        said = thresholds(program, tmp_path / "s.h5", *flags)
        assert said.returncode == 2
        return said.stderr

    record(tmp_path / "s.h5", [])
    assert "has no scores yet" in refusal()
    record(tmp_path / "s.h5", [1.0, 2.0])
    assert "--coverage needs a campaign" in refusal("--coverage", "0.9")
    assert "no scores of a check 'seal'" in refusal("--checks", "seal")
    with h5py.File(tmp_path / "s.h5", "r+") as file:
        file["largest/norm/half0"][0] = 5
    assert "is damaged" in refusal()
