"""python/examples/ddp.py under the real torchrun, which restarts it."""

import re

import pytest
import torch
from guard_jobs.launch import ROOT, torchrun

EXAMPLE = ROOT / "python/examples/ddp.py"
# Importing these takes longer than the jobs. test_wheel.py starts the example without such help.
SLOW_IMPORTS = {"gpt2": ["transformers.models.gpt2.modeling_gpt2"], "conv": ["torch._dynamo"]}


def without_ringfault(script):
    script = script.replace("guard.loss(loss_of, ", "loss_of(").replace("guard.resume()", "None")
    script = re.sub(r"rf\.healthy_device\(.*\)", 'torch.device("cpu")', script)
    return "\n".join(
        line for line in script.splitlines() if not re.search(r"\b(rf|guard)\b\.|as rf", line)
    )


@pytest.mark.parametrize(("model", "processes"), [("gpt2", 3), ("conv", 4)])
def test_the_job_restarts_without_the_faulty_device(tmp_path, model, processes):
    flags = f"--model={model}", "--steps=45"
    options = {"cwd": tmp_path, "preload": SLOW_IMPORTS[model]}
    faulty = torchrun(processes, EXAMPLE, *flags, "--out=faulty", restarts=1, **options)
    assert faulty.returncode == 0, faulty.stderr
    assert "step 40: replay" in faulty.stderr
    assert re.findall(r"suspect: rank (\d), device \S+/(\w+), node (\S+)", faulty.stderr) == [
        ("1", "cpu1", "gpu-7")
    ]
    assert "resumes after step 20" in faulty.stderr
    assert "first went wrong in step 33, in the gradient of rank 1" in faulty.stderr

    script = EXAMPLE.read_text()
    (tmp_path / "plain.py").write_text(plain_script := without_ringfault(script))
    # The five lines of the guard and the two of the drill are all that the working job lacks.
    code = script.split('"""', 2)[2].splitlines()
    assert len([line for line in code if line not in plain_script.splitlines()]) == 5 + 2
    plain = torchrun(processes, "plain.py", *flags, "--out=plain", **options)
    assert plain.returncode == 0, plain.stderr
    ours, theirs = (torch.load(tmp_path / out / "step-45.pt") for out in ("faulty", "plain"))
    torch.testing.assert_close(ours["model"], theirs["model"], rtol=0, atol=0)
