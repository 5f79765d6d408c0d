import json
import subprocess
import sys


def test_a_job_under_torchrun_gives_the_bits_of_one_process(program, root, run):
    scenario = root / "scenarios/bad-gpu.toml"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--no-python", "--nproc-per-node=5"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [*torchrun, *loopback, program, "run", scenario, "--json", "--set=train.steps=50"],
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["transport"] == "TCP, started by torchrun"
    assert result["recoveries"][0]["nodes"] == [2]
    assert result["fingerprint"] == run(scenario, {"train.steps": 50})["fingerprint"]
