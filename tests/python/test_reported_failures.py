import json
import subprocess
import tomllib
from xml.etree import ElementTree

import pytest
import torch

SMALL = "model = { layers = 1, width = 8, context = 4 }\ntrain = { steps = 2 }\n"


def test_junit_is_xml_whatever_the_files_are_called(program, tmp_path):
    odd = 'a<&>"\x01\udcff'
    files = {
        odd: SMALL + "expect = { damage = 'none' }",
        "unmet": SMALL + "expect = { damage = 'fatal', alarms = 3 }",
        "wrong": "']]><x' = 1",
        "zero": SMALL,
    }
    for name, text in files.items():
        (tmp_path / f"{name}.toml").write_text(text)
    out = tmp_path / "out.xml"
    done = subprocess.run([program, "run", tmp_path, "--junit", out], capture_output=True)
    assert done.returncode == 2
    suite = ElementTree.parse(out).getroot().find("testsuite")
    counts = [suite.get(key) for key in ("tests", "failures", "errors", "skipped")]
    assert counts == ["4", "1", "1", "1"]
    good, unmet, wrong, unexpecting = suite
    assert good.get("name").startswith('a<&>"')
    assert [child.tag for child in good] == ["system-out"]
    assert len(unmet.find("failure").text.splitlines()) == 2
    assert "]]><x" in wrong.find("error").get("message")
    assert unexpecting.find("skipped") is not None


def test_pytorch_zeroes_the_gradient_as_the_scenario_does(run, root):
    weight = torch.nn.Parameter(torch.zeros(4))
    weight.grad = torch.tensor([1e20, 1.0, -2.0, 3.0])
    norm = torch.nn.utils.clip_grad_norm_([weight], 1.0)
    if norm.isfinite():
        pytest.skip("this PyTorch no longer adds up the norm in fp32")
    result = run(root / "scenarios/reported/pytorch-46849.toml")
    symptoms = {symptom["name"]: symptom["value"] for symptom in result["symptoms"]}
    assert symptoms["smallest_update"] == weight.grad.norm().item() == 0
    assert [hit["after"] for hit in result["injections"] if hit["site"] == "clip"] == ["inf"]


def test_the_table_in_the_docs_has_every_scenario_with_its_url_and_check(root):
    rows = (root / "docs/reported-failures.md").read_text().splitlines()
    for path in (root / "scenarios/reported").iterdir():
        scenario = tomllib.loads(path.read_text())
        (row,) = [row for row in rows if f"/{path.name})" in row]
        assert scenario["report"]["url"] in row
        check, latency = [cell.strip() for cell in row.split("|")[-3:-1]]
        if (expected := scenario["expect"].get("detected_by", "none")) != "none":
            assert f"`{expected}`" in check
        if "doctor" in scenario:
            assert f"`{scenario['expect']['cause']}`" in check
        if "latency" in scenario["expect"]:
            assert latency == json.dumps(scenario["expect"]["latency"])


@pytest.mark.parametrize(
    ("name", "cause", "slowdown"),
    [("nccl-378", "congestion", 0.30), ("bloom-slow-gpu", "compute", 111 / 105 - 1)],
)
def test_slow_steps_are_reproduced_and_blamed_on_no_link(run, root, name, cause, slowdown):
    result = run(root / f"scenarios/reported/{name}.toml")
    assert result["slowdown"] == pytest.approx(slowdown, rel=0.1)
    assert (result["doctor"]["cause"], result["doctor"]["suspects"]) == (cause, [])
    assert {port["verdict"] for port in result["doctor"]["ports"]} == {"clean"}
    assert (result["control"]["doctor"]["cause"], result["control"]["lost_frames"]) == ("none", 0)


def test_a_case_for_the_doctor_fails_when_the_line_is_at_fault(program, root, tmp_path):
    scenario = root / "scenarios/reported/nccl-378.toml"

    def call(command, *flags, status):
        words = [program, command, scenario, "--set=sim.steps=200", *flags]
        done = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == status, done.stderr
        return done.stderr

    lossy = "--set=links=[{from=8, post_fec_ber=1e-7}]"
    assert "expect.suspects is not met: expected [], got [16]" in call("run", lossy, status=1)
    call("run", lossy, "--junit=out.xml", status=1)
    failure = ElementTree.parse(tmp_path / "out.xml").find(".//failure")
    assert "expected congestion, got link" in failure.text
    assert "'cause'" in call("run", "--set=expect.cuase=link", status=2)
    assert "only simulated" in call("run", "--out=run.h5", status=2)
    call("sim", "--set=guard.every=3", status=0)
    call("plan", "--set=guard.every=3", status=0)
