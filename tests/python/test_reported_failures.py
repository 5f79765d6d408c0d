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
        if "latency" in scenario["expect"]:
            assert latency == json.dumps(scenario["expect"]["latency"])
