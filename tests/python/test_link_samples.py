"""The link doctor reads public outputs of other tools as ../shared/samples/unread says."""

import json
import subprocess

import pytest

FORMATS = {
    "arista": "Arista EOS",
    "cumulus": "Cumulus",
    "dmesg": "Xid",
    "ethtool": "ethtool -S",
    "junos-fec": "Junos",
    "junos-optics": "Junos optics",
    "nccl": "NCCL",
    "nvlink": "NVLink",
    "nxos": "Cisco NX-OS",
    "steps-deepspeed": "DeepSpeed",
    "steps-gpt-neox": "Megatron",
    "steps-lightning": "Lightning",
    "steps-llm-foundry": "LLM Foundry",
    "steps-maxtext": "MaxText",
    "steps-nemo": "NeMo",
    "steps-olmo": "OLMo",
    "steps-torchtitan": "torchtitan",
}


def has_values(found, wanted):
    def agrees(key, value):
        if key == "name_ends":
            return found["name"].endswith(value)
        if key == "name_has":
            return all(part in found["name"] for part in value)
        if key in ("name", "verdict"):
            return found[key] in (value if isinstance(value, list) else [value])
        if value is None:
            return found[key] is None
        return found[key] == pytest.approx(value, rel=1e-3)

    return all(agrees(key, value) for key, value in wanted.items())


def test_every_expected_value_is_read(program, root):
    folder = root.parent / "shared/samples/unread"
    if not folder.exists():
        pytest.skip("../shared/samples is not there")
    for name, wanted in json.loads((folder / "expected.json").read_text()).items():
        if "calibration" in wanted:
            command = [program, "sim", "--calibrate", folder / name, "--json"]
            assert has_values(json.loads(subprocess.check_output(command)), wanted["calibration"])
            continue
        command = [program, "link", "doctor", folder / name, "--json"]
        result = json.loads(subprocess.run(command, capture_output=True).stdout)
        tool = next((v for k, v in FORMATS.items() if name.startswith(k)), name.split("-")[0])
        assert (result["files"][0]["formats"], result["unread"]) == ([tool], []), name
        ports, steps = result["ports"], result["steps"]
        counts = {
            "port_count": len(ports),
            "bad_count": sum(port["verdict"] == "bad" for port in ports),
            "cause": result["cause"],
        }
        assert all(wanted.get(key, value) == value for key, value in counts.items()), name
        for place, port in enumerate(wanted.get("ports", [])):
            is_named = any(key.startswith("name") for key in port)
            assert any(has_values(p, port) for p in (ports if is_named else [ports[place]])), name
        if events := wanted.get("events"):
            (event,) = result["events"]
            assert {key: event.get(key, event["code"]) for key in events} == events, name
        if "steps" in wanted:
            assert len(steps) == wanted["steps"]["count"], name
            assert has_values(steps[0], wanted["steps"]["first"]), name
            assert has_values(steps[-1], wanted["steps"]["last"]), name
