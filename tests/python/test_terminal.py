import json
import os
import pty
import re
import signal
import subprocess


def test_progress_is_a_bar_on_a_terminal_and_stays_out_of_the_json(program):
    screen, terminal = pty.openpty()
    done = subprocess.run(
        [program, "run", "/dev/null", "--json", "--set=train.steps=20"],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env={**os.environ, "TERM": "xterm"},
    )
    os.close(terminal)
    drawn = os.read(screen, 65536).decode()
    os.close(screen)
    assert json.loads(done.stdout)["steps"] == 20
    assert re.search(r"training \[#+ *\] \d+/20, ETA", drawn)
    assert drawn.endswith("\r\x1b[K")


def test_an_interrupted_run_leaves_no_file(program, tmp_path):
    command = [program, "run", "/dev/null", "--set=train.steps=100000", "--out", tmp_path / "r.h5"]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as job:
        try:
            assert job.stdout.readline().startswith(b"model")
            assert list(tmp_path.iterdir()), "the partial results file should be there by now"
        finally:
            job.terminate()
        assert job.wait(timeout=60) == -signal.SIGTERM
    assert not list(tmp_path.iterdir())
