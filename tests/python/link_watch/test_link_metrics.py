import json
import re
import subprocess
import time
from urllib.parse import urlencode

import pytest


@pytest.fixture
def deploy(root):
    return root / "deploy/link-watch"


def test_it_listens_on_loopback_and_promtool_finds_no_fault(machine, installed):
    machine.start(listen=None)
    machine.until(lambda: "127.0.0.1:9753" in machine.log())
    if "cannot listen" in machine.log():
        pytest.skip("the default port is taken")
    text = machine.metrics_with("watch_store_up 1")
    for line in (
        'bit_errors_total{device="eth0"} 90',
        'lane_bit_errors_total{device="eth0",lane="0"} 90',
        'fec_bin_codewords_total{bin="1-3",device="eth0"} 12',
        'rx_bytes_total{device="mlx5_1"} 100',
        'speed_bytes_per_second{device="mlx5_1"} 25000000000',
        'bias_amperes{device="eth0",lane="0"} 0.04',
        'rx_power_dbm_limit{device="eth0",limit="low_alarm"} -10',
    ):
        assert f"\nringfault_link_{line}\n" in text
    roce, _ = machine.diagnosis(machine.write("scrape", text))["ports"]
    assert (roce["corrected"], roce["rx_power_dbm"]) == (90, [0, -9])
    assert "rx_power" in roce["rules"]
    subprocess.run([installed("promtool"), "check", "metrics"], input=text, text=True, check=True)


def test_the_carrier_that_was_down_at_boot_is_no_link_down_in_a_scrape(machine):
    machine.write("sys/class/net/eth0/carrier_down_count", "1\n")
    machine.start()
    text = machine.metrics_with('ringfault_link_carrier_down_changes_total{device="eth0"} 1')
    roce, _ = machine.diagnosis(machine.write("scrape", text))["ports"]
    assert "link_down" not in roce["rules"]


def test_a_dark_lane_is_bad_in_the_saved_files_and_in_a_scrape(machine):
    module = (machine.home / "ethtool/-m_eth0").read_text()
    module += "\tLaser tx bias current (Channel 2) : 40.000 mA\n"
    # With a lit lane behind it, the dark one is not merely unused.
    module += "\tRcvr signal avg optical power(Channel 3) : 1.0000 mW / 0.00 dBm\n"
    machine.write("ethtool/-m_eth0", module.replace("0.1259 mW / -9.00", "0.0000 mW / -inf"))
    machine.start()
    scrape = machine.write("scrape", machine.metrics_with("watch_store_up 1"))
    for source in (machine.folder, scrape):
        roce, _ = machine.diagnosis(source)["ports"]
        assert roce["verdict"] == "bad"
        assert "dark" in roce["rules"]


def test_a_real_prometheus_scrapes_it_alerts_and_answers_the_dashboard(machine, installed, deploy):
    machine.start("--every=100ms")
    job = {"job_name": "links", "static_configs": [{"targets": [machine.url().split("/")[2]]}]}
    config = {"global": {"scrape_interval": "200ms", "evaluation_interval": "200ms"}}
    config |= {"scrape_configs": [job], "rule_files": [str(deploy / "alerts.yml")]}
    flags = [f"--config.file={machine.write('prometheus.yml', json.dumps(config))}"]
    flags += [f"--storage.tsdb.path={machine.home}/tsdb", "--web.listen-address=127.0.0.1:0"]
    log = machine.write("prometheus.log", "")
    with log.open("w") as file:
        machine.started.append(subprocess.Popen([installed("prometheus"), *flags], stderr=file))
    address = machine.until(lambda: re.search(r'Listening on" address=(\S+)', log.read_text()))[1]

    def ask(path, **query):
        return machine.get(f"http://{address}/api/v1/{path}?{urlencode(query)}")

    def has_series(query):
        return '"metric"' in ask("query", query=query)

    machine.until(lambda: has_series("rate(ringfault_link_crc_errors_total[1m])"))
    assert not has_series('ALERTS{alertstate="firing"}')
    machine.set_counters(crc=40)
    machine.until(lambda: has_series('ALERTS{alertname="LinkLosesFrames",alertstate="firing"}'))
    assert has_series('ALERTS{alertname="LinkLightNearFloor",lane="1"}')

    empty = []
    for panel in json.loads((deploy / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            query = re.sub(r"\$(instance|device)", ".*", target["expr"])
            reply = json.loads(ask("query", query=query.replace("$__rate_interval", "1m")))
            empty += (
                [] if reply["data"]["result"] else re.findall(r"link_(\w+)_total", query) or [query]
            )
    # This machine does not count these.
    assert empty == ["out_of_sequence", "timeouts", "rx_pause", "rx_missed", "out_of_buffer"]

    now = time.time()
    reply = ask("query_range", query='{job="links"}', start=now - 60, end=now + 1, step=0.2)
    roce, _ = machine.diagnosis(machine.write("reply", reply))["ports"]
    assert (roce["verdict"], roce["growth"]["crc_errors"]["increase"]) == ("bad", 40)


# Each alert's series with a value every 5 minutes: of a port that must raise it, and one that not.
ALERTS = {
    "LinkLosesFrames": {"uncorrectable_codewords_total": ("0+1x500", "9+0x500")},
    "LinkWentDown": {"link_downs_total": ("0+1x500", "9+0x500")},
    "LinkBerHigh": {
        "bit_errors_total": ("0+24000000x500", "0+12000000x500"),
        "speed_bytes_per_second": ("5e10+0x500", "5e10+0x500"),
    },
    "LinkErrorsDoubled": {"bit_errors_total": ("0+10x300 3030+30x200", "0+10x300 3015+15x200")},
    "LinkLightNearFloor": {
        'rx_power_dbm lane="0"': ("-9+0x500", "-40+0x500"),
        'rx_power_dbm_limit limit="low_alarm"': ("-10+0x500", "-10+0x500"),
    },
    "LinkModuleHot": {"temperature_celsius": ("71+0x500", "69+0x500")},
    "LinkWatchNotRecording": {"watch_store_up": ("0+0x500", "1+0x500")},
}


def test_each_alert_fires_for_its_port_alone(machine, installed, deploy):
    rules = deploy / "alerts.yml"
    assert re.findall(r"alert: (\w+)", rules.read_text()) == list(ALERTS)
    cases = []
    for alert, metrics in ALERTS.items():
        series = [
            {"series": f'ringfault_link_{name}{{device="{device}",{label}}}', "values": values}
            for metric, pair in metrics.items()
            for name, _, label in [metric.partition(" ")]
            for device, values in zip(("bad", "good"), pair, strict=True)
        ]
        fired = [{"labels": f'{{alertname="{alert}",device="bad"}}', "value": 1}]
        query = 'count by (alertname, device) (ALERTS{alertstate="firing"})'
        check = {"expr": query, "eval_time": "36h", "exp_samples": fired}
        cases.append({"interval": "5m", "input_series": series, "promql_expr_test": [check]})
    tests = {"rule_files": [str(rules)], "evaluation_interval": "5m", "tests": cases}
    path = machine.write("rules_test.yml", json.dumps(tests))
    subprocess.run([installed("promtool"), "test", "rules", path], check=True)


def test_systemd_accepts_the_unit(machine, installed, deploy):
    name = "ringfault-link-watch.service"
    text = (deploy / name).read_text().replace("=ringfault link", f"={machine.program} link")
    command = [installed("systemd-analyze"), "verify", machine.write(f"unit/{name}", text)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0
    assert name not in done.stderr
