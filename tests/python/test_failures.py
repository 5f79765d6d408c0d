"""A command loses no file, and a failure never has the exit status 0."""

import fcntl
import json
import subprocess

import h5py
import pytest

import ringfault

TINY = "model = {layers = 1, width = 8, heads = 2, context = 8}\ntrain.checkpoint_every = 5\n"
KEPT = ["--resume", "--set=train.checkpoint_dir=kept"]
ALL_REDUCE = """\
#  Rank 0 Pid 1 on a device 0 [0x07] GPU
#  Rank 1 Pid 2 on b device 0 [0x07] GPU
#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong
"""


@pytest.fixture
def call(program, tmp_path):
    (tmp_path / "s.toml").write_text(TINY + "train.steps = 20\n")

    def answer(*words, status=0, stdout=subprocess.PIPE):
        done = subprocess.run(
            [program, *words], cwd=tmp_path, stdout=stdout, stderr=subprocess.PIPE, text=True
        )
        assert done.returncode == status, done.stderr
        return done

    return answer


def test_resuming_removes_only_the_partial_files_that_nobody_writes(call, tmp_path):
    (tmp_path / "o.h5.partial-1").touch()
    with open(tmp_path / "o.h5.partial-2", "w") as written:
        fcntl.flock(written, fcntl.LOCK_EX)
        call("run", "s.toml", "--out=o.h5", *KEPT)
    assert [path.name for path in tmp_path.glob("*.partial-*")] == ["o.h5.partial-2"]


def test_a_run_that_had_saved_only_its_weights_finishes(call, tmp_path):
    words = ["run", "s.toml", "--out=o.h5", "--save-weights=w", *KEPT]
    call(*words)
    (tmp_path / "o.h5").unlink()
    call(*words)
    (tmp_path / "o.h5").unlink()
    (tmp_path / "w").write_text("another run's")
    assert "other weights" in call(*words, status=2).stderr
    assert (tmp_path / "w").read_text() == "another run's"


def test_an_alarm_about_a_checkpoint_outlasts_a_restart(call):
    words = ["run", "s.toml", "--json", "--set=checks={checkpoint={every=12}}", *KEPT]
    words += ["--set=recovery.enabled=false", "--set=faults=[{site='checkpoint',step=5,bit=20}]"]
    assert json.loads(call(*words, "--set=train.stop_after=10").stdout)["alarms"] == []
    assert [alarm["step"] for alarm in json.loads(call(*words).stdout)["alarms"]] == [12]


def test_one_wrong_bit_anywhere_in_a_results_file_is_found(call, tmp_path):
    call("run", "s.toml", "--out=o.h5")
    sound = (tmp_path / "o.h5").read_bytes()
    for offset in (sound.index(b"learning_rate = "), len(sound) // 2, len(sound) - 1):
        damaged = bytearray(sound)
        damaged[offset] ^= 1
        (tmp_path / "d.h5").write_bytes(damaged)
        assert "is damaged" in call("report", "d.h5", "-o", "d.html", status=2).stderr
        with pytest.raises(ValueError, match="is damaged"):
            ringfault.read(tmp_path / "d.h5")


def test_a_results_file_that_another_program_has_changed_is_not_damaged(call, tmp_path):
    call("run", "s.toml", "--out=o.h5")
    with h5py.File(tmp_path / "o.h5", "r+") as file:
        file["steps/loss"][0] = 7
    call("report", "o.h5", "-o", "o.html")
    assert ringfault.read(tmp_path / "o.h5")["steps"]["loss"][0] == 7


def test_output_that_cannot_be_written_is_a_failure(call):
    with open("/dev/full", "w") as full:
        assert "standard output" in call("run", "s.toml", status=3, stdout=full).stderr


def test_a_job_that_stops_without_an_injected_fault_has_failed(call):
    done = call("run", "s.toml", "--json", "--set=train.learning_rate=1e30", status=1)
    assert json.loads(done.stdout)["stopped"]


def test_a_shard_must_keep_its_results(call):
    assert "--shard needs --out" in call("campaign", "quick", "--shard=0/2", status=2).stderr


def test_errors_that_fec_would_meet_together_are_not_simulated_apart(call):
    def links(second):
        return f"--set=links=[{{from=1, pre_fec_ber=1e-4}}, {{from=1, pre_fec_ber={second}}}]"

    call("sim", "s.toml", links(1e-9))
    assert "their sum of 0.0002" in call("sim", "s.toml", links(1e-4), status=2).stderr


def test_an_expectation_needs_its_faults_to_fire(call):
    words = ["run", "s.toml", "--set=expect.damage=none", "--set=faults=[{step=99}]"]
    assert "expected a firing" in call(*words, status=1).stderr


@pytest.mark.parametrize("words", [("run", "--out"), ("run", "--junit"), ("sim", "--csv")])
def test_no_command_writes_over_its_input(call, tmp_path, words):
    call(*words, "./s.toml", "s.toml", "--force", status=2)
    assert (tmp_path / "s.toml").read_text().startswith(TINY)


def test_wrong_values_in_nccl_tests_are_told_first(call, tmp_path):
    def table(wrong):
        rows = [
            f"{n * 10**7} 1 float sum -1 {n * 1000} 10.00 10.00 {wrong}\n" for n in (1, 2, 4, 8)
        ]
        return ALL_REDUCE + "".join(rows)

    for text, status in (
        (table(0), 0),
        (table(16), 1),
        (table(0) + "# Out of bounds values : 1 FAILED", 1),
    ):
        (tmp_path / "t.txt").write_text(text)
        lines = call("sim", "--calibrate=t.txt", status=status).stdout.splitlines()
        assert ("silent data corruption" in lines[1]) == (status == 1)


def test_a_histogram_may_have_its_counts_as_floats(call, tmp_path):
    answers = []
    for end in ("", ".0"):
        (tmp_path / "h.csv").write_text(f"bin,count\n0,1000000000{end}\n1,500{end}\n2,3{end}\n")
        answers.append(call("link", "fec", "--histogram=h.csv", "--json").stdout)
    assert answers[0] == answers[1]
