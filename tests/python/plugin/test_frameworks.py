"""Trainer, accelerate, Lightning and torch.distributed.checkpoint, on two ranks of torchrun.

Each job takes 8 steps, and saves a checkpoint after every second step.
"""

import functools
import json

import pytest
from framework_jobs.launches import JOBS, Launches

from ringfault.torch import event_log

TRAINER, LIGHTNING = JOBS / "trainer_job.py", JOBS / "lightning_job.py"
ACCELERATE, DCP = JOBS / "accelerate_job.py", JOBS / "dcp_job.py"
LAUNCHER = "-m", "ringfault.torch", "--settings=job.toml"
SETTINGS = 'guard = { state_dir = "state", budget = 1 }\n'
# By the rule of the remaining risk, a job this short would mostly start over.
LAST_CLEAN = 'recovery.window = "last_clean"\n'
EVERY_STEP = LAST_CLEAN + "checks = { nonfinite = {}, matmul = {} }\n"
EVERY_FOURTH_STEP = "checks = { matmul = {}, fingerprint = { every = 4 } }\n"
FAULT = """
[[faults]]
site = "unit"
rank = 1
step = {step}
kind = "scale"
factor = 1.5
lifetime = "permanent"
"""


@pytest.fixture(scope="module")
def launches(tmp_path_factory):
    launches = Launches(tmp_path_factory.mktemp("launches") / "log")
    yield launches
    launches.close()


@pytest.fixture(scope="module")
def unguarded(launches, tmp_path_factory):
    """The final weights of a job that has no guard."""
    return functools.cache(
        lambda *words: launches.run(tmp_path_factory.mktemp("unguarded"), *words).weights
    )


@pytest.fixture
def run(launches, tmp_path):
    return functools.partial(launches.run, tmp_path)


@pytest.fixture
def settings(tmp_path):
    def write(checks="", fault_in=None):
        fault = FAULT.format(step=fault_in) if fault_in else ""
        (tmp_path / "job.toml").write_text(SETTINGS + checks + fault)

    return write


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def registered(folder):
    """The steps of the ledger's checkpoints."""
    entries = map(json.loads, (folder / "state/ledger.jsonl").read_text().splitlines())
    return sorted({entry["step"] for entry in entries if entry["event"] == "checkpoint"})


def assert_alarm(job, step):
    assert job.all(r"fault 0, at the site unit, fired [1-9]"), job.output
    assert job.all(r"ringfault: step (\d+): (\w+):") == [(str(step), "matmul")], job.output
    assert job.all(r"suspect: rank (\d)") == ["1"]


def assert_stopped(job, step):
    assert_alarm(job, step)
    assert job.status == 3, job.output


def assert_resumed(job, step, name):
    assert job.all(r"resumes after step (\d+), from \S+/out/(\S+)") == [(str(step), name)]
    assert job.all(r"has checked (\d+) steps") == [str(8 - step)], job.output


@pytest.mark.parametrize(
    ("script", "layout"),
    [
        pytest.param([TRAINER], "DDP", id="trainer"),
        pytest.param([ACCELERATE], "DDP", id="accelerate"),
        pytest.param([LIGHTNING], "DDP", id="lightning"),
        pytest.param([LIGHTNING, "--fsdp"], "FSDP2", id="lightning-fsdp2"),
    ],
)
def test_an_unedited_script_is_guarded(run, settings, unguarded, script, layout):
    settings()
    healthy = run(*LAUNCHER, *script)
    assert healthy.weights == unguarded(*script)
    assert f"guards 2 ranks ({layout} over 2)" in healthy.output
    assert {"matmul", "recompute", "attention"} <= set(healthy.all(r"  (\w+): sees"))
    assert healthy.all(r"has checked (\d+) steps, and in them (?:9\d|100)") == ["8"], healthy.output
    assert not healthy.all(r"ringfault: (?:step \d|warning)")

    settings(fault_in=5)
    assert_stopped(run(*LAUNCHER, *script), 5)


def test_an_unedited_script_cannot_end_on_its_suspect_final_checkpoint(run, settings, tmp_path):
    settings(fault_in=8)
    job = *LAUNCHER, LIGHTNING, '--saving={"save_last": true}', "--ckpt-path=last"
    assert_stopped(run(*job), 8)
    assert names_in(tmp_path / "out") == ["last.ckpt", "step=8.ckpt"]
    again = run(*job)
    assert again.status == 3
    assert "ended without taking a step, but since the alarm in step 8" in again.output


def test_trainer_resumes_from_the_safe_checkpoint_when_torchrun_restarts_it(
    run, settings, unguarded, tmp_path
):
    """By default `fingerprint` has last run in step 2, so the later checkpoints are in doubt."""
    settings(LAST_CLEAN, fault_in=7)
    job = run(*LAUNCHER, TRAINER, "--callback", "--resume=safe", restarts=1)
    assert_alarm(job, 7)
    assert_resumed(job, 2, "checkpoint-2")
    assert "first went wrong in step 7, in the gradient of rank 1" in job.output
    assert names_in(tmp_path / "out/ringfault-suspect") == ["checkpoint-4", "checkpoint-6"]
    assert job.weights == unguarded(TRAINER)


def test_trainer_neither_deletes_the_safe_checkpoint_nor_picks_a_later_one(
    run, settings, unguarded, tmp_path
):
    settings(LAST_CLEAN + EVERY_FOURTH_STEP, fault_in=8)
    job = *LAUNCHER, TRAINER, "--callback", '--arguments={"save_total_limit": 1}'
    assert_stopped(run(*job), 8)
    assert names_in(tmp_path / "out") == ["checkpoint-4", "checkpoint-6"]
    again = run(*job, "--resume=newest")
    assert again.all(r"has checked (\d+) steps") == ["4"], again.output
    assert again.weights == unguarded(TRAINER)


def test_trainer_without_the_launcher_may_load_the_best_model_and_train_again(run, tmp_path):
    arguments = {"load_best_model_at_end": True, "max_steps": 4}
    words = f"--arguments={json.dumps(arguments)}", "--twice"
    job = run(TRAINER, '--callback={"state_dir": "state"}', *words)
    assert job.weights == run(TRAINER, *words).weights
    assert "whose step 1 is the guard's step 5" in job.output
    assert not job.all(r"ringfault: step \d")
    assert registered(tmp_path) == [2, 4]


def test_lightning_keeps_the_safe_checkpoint_and_does_not_resume_from_the_last(
    run, settings, unguarded, tmp_path
):
    settings(EVERY_FOURTH_STEP, fault_in=7)
    saving = json.dumps({"save_last": True, "save_on_exception": True})
    job = *LAUNCHER, LIGHTNING, "--callback", f"--saving={saving}", "--ckpt-path=last"
    assert_stopped(run(*job), 7)
    assert names_in(tmp_path / "out") == ["last.ckpt", "ringfault-previous-4.ckpt", "step=6.ckpt"]
    again = run(*job)
    assert_resumed(again, 4, "ringfault-previous-4.ckpt")
    assert names_in(tmp_path / "out/ringfault-suspect") == ["last.ckpt", "step=6.ckpt"]
    assert again.weights == unguarded(LIGHTNING)


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        pytest.param(["--fsdp"], [], id="fsdp2"),
        pytest.param([], ["--in-background", "--package=pytorch_lightning"], id="in-background"),
    ],
)
def test_lightning_resumes_with_no_ckpt_path(run, settings, unguarded, tmp_path, layout, options):
    settings(EVERY_STEP, fault_in=6)
    job = run(*LAUNCHER, LIGHTNING, "--callback", *layout, *options, restarts=1)
    assert_alarm(job, 6)
    assert_resumed(job, 4, "step=4.ckpt")
    assert job.weights == unguarded(LIGHTNING, *layout)
    assert registered(tmp_path) == [2, 4, 6, 8]


def test_lightning_starts_over_if_no_checkpoint_is_safe(run, settings, unguarded, tmp_path):
    """The ledger also lists the checkpoints of an earlier run, which are left where they are."""
    settings(fault_in=5)
    (tmp_path / "state").mkdir()
    (earlier := tmp_path / "earlier.ckpt").touch()
    ledger = tmp_path / "state/ledger.jsonl"
    event_log.append(ledger, "checkpoint", step=100, path=str(earlier), last_clean={})
    saving = '--saving={"save_last": true}'
    job = run(*LAUNCHER, LIGHTNING, "--callback", saving, "--ckpt-path=last", restarts=1)
    assert_alarm(job, 5)
    assert job.all(r"resumes after step (\d+)") == ["0"]
    assert "last.ckpt" in names_in(tmp_path / "out/ringfault-suspect")
    assert earlier.exists()
    assert job.weights == unguarded(LIGHTNING)


def test_lightning_checks_a_second_fit_and_resumes_from_the_first(
    run, settings, unguarded, tmp_path
):
    settings(EVERY_STEP, fault_in=12)
    job = run(*LAUNCHER, LIGHTNING, "--callback", "--twice", restarts=1)
    assert_alarm(job, 12)
    assert "whose step 1 is the guard's step 9" in job.output
    assert job.all(r"resumes after step (\d+), from \S+/out/(\S+)") == [("8", "step=8.ckpt")]
    assert job.weights == unguarded(LIGHTNING, "--twice")
    assert registered(tmp_path) == [2, 4, 6, 8]


@pytest.mark.parametrize(
    ("script", "plain"),
    [
        pytest.param([ACCELERATE, "--register"], [ACCELERATE], id="accelerate"),
        pytest.param([DCP], [DCP, "--unguarded"], id="dcp.save"),
        pytest.param([DCP, "--in-background"], [DCP, "--unguarded"], id="dcp.async_save"),
    ],
)
def test_a_loop_registers_its_own_checkpoints(run, settings, unguarded, tmp_path, script, plain):
    settings(EVERY_STEP, fault_in=6)
    assert_stopped(run(*LAUNCHER, *script), 6)
    assert "step-6" in names_in(tmp_path / "out")
    assert registered(tmp_path) == [2, 4]
    again = run(*LAUNCHER, *script)
    assert set(again.all(r"loads (\S+);")) == {"step-4"}
    assert "first went wrong in step 6, in the gradient of rank 1" in again.output
    assert again.weights == unguarded(*plain)
    assert registered(tmp_path) == [2, 4, 6, 8]
