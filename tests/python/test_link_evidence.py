"""The link doctor calls nothing clean that its files speak against, or that it did not read."""

import json
import subprocess

import pytest

MLXLINK = """\
# mlxlink -d mlx5_3 -c
State : Active
Speed : IB-{speed}
Width : {width}x
Enabled Link Speed : 0x00000071 (HDR,EDR,FDR,SDR)
Supported Cable Speed : 0x00000071 (HDR,EDR,FDR,SDR)
Recommendation : {advice}
Physical Counters and BER Info
------------------------------
Time Since Last Clear [Min] : 600.0
Symbol BER : 15E-255
Effective Physical Errors : 0
"""
SOUND = MLXLINK.format(speed="HDR", width=4, advice="No issue was observed")
SETTINGS = """\
Host: a
Settings for eth0:
\tSupported link modes:   1000baseKX/Full
\t                        10000baseKR/Full
\t                        25000baseCR/Full
\tAdvertised link modes:  25000baseCR/Full
\tSpeed: 200000Mb/s
\tPHYAD: 0
\tCurrent message level: 0x000000c4 (196)
\t                       link rx_err tx_err
\tLink detected: yes
"""
TABLE = "time,host,port,crc_errors\n2026-03-02 09:00,a,eth0,0\n2026-03-02 10:00,a,eth0,0\n"
DRIVER = """\
$ ethtool -i eth0
driver: mlx5_core
version: 24.04-0.6.6
firmware-version: 28.41.1000 (MT_0000000001)
expansion-rom-version:
bus-info: 0000:17:00.0
supports-statistics: yes
"""


def statistics(*counters):
    """Returns two readings of `ethtool -S`, an hour apart, in which these counters rise."""
    return "".join(
        f"2026-03-02T{hour}:00:00Z\nme@a:~$ ethtool -S eth0\nNIC statistics:\n  rx_crc_errors: 0\n"
        + "".join(f"  {name}: {count}\n" for name in counters)
        for hour, count in (("09", 0), ("10", 30))
    )


def table_with(column, first, second):
    header, *rows = TABLE.splitlines()
    return f"{header},{column}\n{rows[0]},{first}\n{rows[1]},{second}\n"


@pytest.fixture
def ask(program, tmp_path):
    def answer(text, *words, status=0):
        (tmp_path / "in.txt").write_text(text)
        command = [program, "link", "doctor", "in.txt", "--json", *words]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout) if done.stdout else done.stderr

    return answer


def verdicts(result):
    return {port["name"]: port["verdict"] for port in result["ports"]}


@pytest.mark.parametrize(
    "text",
    [
        SOUND,
        SOUND.replace(" :", ":") + "Firmware Version: 28.1\nMFT Version: 4.3\nStatus Opcode: 0\n",
        "CRC errors in rack 12\n" + TABLE,
        SETTINGS + TABLE,
        DRIVER + statistics(),
        "Last login: Mon Mar  2 08:00:00 2026 from 10.1.1.1\n=== a eth0 ===\n" + statistics(),
        statistics("rx_vport_rdma_unicast_bytes", "ch3_poll", "rx_pp_recycle_ring", "multicast"),
        statistics("tx_size_1522.nic", "rx_65b_127b_frames", "rx_prio3_pause_duration"),
        "FEC parameters for eth0:\nConfigured FEC encodings: Auto\n" + statistics(),
        "go_threads 9\n# TYPE apt_upgrades gauge\napt_upgrades 3\n" + TABLE,
        table_with("rack", 12, 12),
        table_with("rx_multicast_packets", 5, 90),
        table_with("comment", "", ""),
        TABLE + "2026-03-02 10:30,a,eth0,N/A\n2026-03-02 11:00,a,eth0,0\nTotal,,,0\n",
    ],
)
def test_sound_files_pass(ask, text):
    assert ask(text, "--accept", "--speed=200G")["acceptance"]["result"] == "pass"


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (SOUND + "# opareport\n NodeGUID 0x1 port 3: [SymbolErrors == 7]\n", "line 14"),
        (SOUND + "LinkQualityIndicator:......2\n", "line 13"),
        (SOUND + "Port Align FCS\nEt1 0 5\nEt2 0 0\n", "line 13"),
        (SOUND + "$ other-tool\nx 1\ny 2\nz 3\n", "line 14"),
        (SOUND + "Lane 0 signal: 1\nLane 1 signal: 1\nLane 2 signal: 0\n", "line 13"),
        (SOUND + "bash: mlxlink: command not found\n", "line 13"),
        (SOUND + "ERROR: could not read the counters\n", "line 13"),
        (SOUND + "Module fault alarm : On\n", "line 13"),
        (SOUND + "link mlx5_3/1 state DOWN physical_state DISABLED\n", "line 13"),
        ("Port 3 has 70 symbol errors\n" + SOUND, "line 1"),
        (SOUND + "[88.1] eth4 Link Down\n", "line 13"),
        (SOUND + '{"counters": {"lost": 5}}\n', "line 13"),
        (TABLE + "2026-03-02 11:00,a,eth0,2.5K\n", "line 4"),
        (TABLE + "2026-03-02 11:00,a,eth0,2,500\n", "line 4"),
        (
            SOUND + "[7.5] mlx5_core 0000:17:00.0: Port module event: module 1, Cable out\n",
            "line 13",
        ),
        (SOUND + "$ dmesg -t\nmlx5_core 0000:17:00.0: sensor 2 is hot\n", "line 14"),
        (SOUND + "Das Kabel ist lose\n", "line 13"),
        ("module_unplug: 3\n" + statistics(), "line 1"),
        (SOUND.replace("Active", "Close port"), "line 2"),
        (table_with("health", "OK", "FAILED"), "line 2"),
        (table_with("healthy", 0, 0), "line 2"),
        (table_with("carrier_changes", 2, 42), "line 2"),
        (table_with("UCW", 0, 400), "line 2"),
        (table_with("loss", 0.5, 0.5), "line 2"),
        (TABLE + "2026-03-02 11:00,a,eth0,inf\n", "line 4"),
        (TABLE + "Total,,,900\n", "line 4"),
        (TABLE + "N/A,a,eth0,9\n", "line 4"),
    ],
)
def test_what_is_not_understood_is_reported_and_clears_nothing(ask, text, place):
    result = ask(text, status=2)
    assert result["unread"][0]["cause"].startswith(place)
    assert "clean" not in verdicts(result).values()
    assert result["cause"] == "unknown"
    assert ask(text, "--accept", "--speed=200G", status=1)["acceptance"]["result"] == "incomplete"


@pytest.mark.parametrize(
    ("speed", "width", "advice", "rule"),
    [
        ("HDR", 4, "Bad signal integrity", "advice"),
        ("EDR", 4, "No issue was observed", "speed"),
        ("HDR", 1, "No issue was observed", "width"),
    ],
)
def test_what_mlxlink_says_against_a_port_counts(ask, speed, width, advice, rule):
    text = MLXLINK.format(speed=speed, width=width, advice=advice)
    (port,) = ask(text)["ports"]
    assert (port["verdict"], port["rules"]) == ("watch", [rule])
    assert ask(text, "--accept", status=1)["acceptance"]["result"] == "fail"


@pytest.mark.parametrize(
    "form",
    [
        "NIC statistics:\n  rx_crc_errors: 0\n  {}: {}\n  rxq0: rx_bytes: 5\n",
        "NIC statistics:\n  rx_crc_errors: 0\n  [3]: {}: {}\n",
        '{{"result": {{"Effective Physical Errors": "0", "{}": "{}"}}}}\n',
        "link mlx5_0/1 symbol_error 0 {} {}\n",
        "/sys/class/net/eth0/statistics/rx_crc_errors:0\n/sys/class/net/eth0/statistics/{}:{}\n",
        "IFACE STATE FEC_UNCORR {}\nEthernet0 U 0 {}\n",
        'node_ethtool_rx_crc_errors{{device="eth0"}} 0\nnode_ethtool_{}{{device="eth0"}} {}\n',
    ],
)
def test_an_unknown_counter_of_errors_is_a_finding(ask, form):
    (port,) = ask(form.format("mac_local_faults", 12))["ports"]
    assert (port["verdict"], port["rules"]) == ("watch", ["unknown_counter"])
    assert "mac_local_faults has reached 12" in port["reasons"][0]
    for name, count in (("mac_local_faults", 0), ("tcp_checksum_errs", 12)):
        assert list(verdicts(ask(form.format(name, count))).values()) == ["clean"]


@pytest.mark.parametrize(
    "text",
    [
        "GPU 0: A GPU\n  Link 0: Replay Errors: 9\n  Link 0: CRC Errors: 0\n",
        "finished step: 1, seconds: 2.5, loss: 3.5\n",
    ],
)
def test_another_tool_is_not_taken_for_a_known_one(ask, text):
    assert "in a known format" in ask(text, status=2)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (SETTINGS.replace("200000Mb", "25000Mb") + TABLE, "runs at 25G, and 200G is expected"),
        (SOUND.replace("4x", "2x"), "runs at 100G, and 200G is expected"),
        (table_with("speed", "200G", "100G"), "runs at 100G"),
        (table_with("speed", "400G", "200G"), "speed fell from 400G to 200G"),
        (
            table_with("speed", "200G", "200G")
            + "$ ethtool eth0\n"
            + SETTINGS.replace("200000Mb", "25000Mb"),
            "runs at 25G",
        ),
        (table_with("oper_state", "up", "down"), "1 link-down event"),
        (table_with("RxPower", -40, -40), "light"),
        (SOUND + "Loopback Mode : PHY Local Loopback\n", "PHY Local Loopback"),
        (SOUND + "Status Opcode : 15\n", "status opcode 15"),
    ],
)
def test_a_link_that_is_slow_or_broken_fails(ask, text, reason):
    (port,) = ask(text, "--accept", "--speed=200G", status=1)["acceptance"]["ports"]
    assert port["result"] == "fail"
    assert reason in port["why"]


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (statistics("module_unplug"), "unknown_counter"),
        (statistics("module_high_temp"), "unknown_counter"),
        (statistics("module_bus_stuck"), "unknown_counter"),
        (statistics("rx_jabbers_phy"), "unknown_counter"),
        (statistics("rx_never_heard_of_packets"), "unknown_counter"),
        (TABLE + "2026-03-02 11:00,a,eth0,N/A\n", "missing"),
        (table_with("speed", "400G", "100G"), "speed"),
    ],
)
def test_what_may_hide_a_fault_is_not_clean(ask, text, rule):
    result = ask(text)
    assert [(port["verdict"], port["rules"]) for port in result["ports"]] == [("watch", [rule])]
    assert "a:eth0 is not clean" in result["answer"]
    ask(text, "--accept", "--speed=200G", status=1)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (SETTINGS.replace("yes", "no") + TABLE, "a:eth0"),
        (SETTINGS.replace("yes", "no (Autoneg, No partner detected)") + TABLE + SOUND, "a:eth0"),
        (SETTINGS.replace("yes", "no") + table_with("status", "up", "up"), "a:eth0"),
        (SOUND.replace("Active", "Polling"), "mlx5_3"),
        ('node_network_up{device="eth2"} 0\n', "eth2"),
    ],
)
def test_a_port_that_is_down_is_the_answer(ask, text, name):
    assert ask(text, status=1)["answer"] == f"The link at {name} is down."


def test_junos_has_one_port_for_all_its_lanes(ask):
    text = "Physical interface: et-0/0/7:1\n  Module temperature : 40 degrees C / 104 degrees F\n"
    for lane, power in enumerate(["1.0 mW / 0.00", "0.000 mW / -40.00", "1.0 mW / 0.00"]):
        text += f"  Lane {lane}\n    Laser output power : 1.0 mW / 0.00 dBm\n"
        text += f"    Laser receiver power : {power} dBm\n"
    result = ask(text, status=1)
    assert result["files"][0]["formats"] == ["Junos optics"]
    assert verdicts(result) == {"et-0/0/7:1": "bad"}
    assert result["ports"][0]["lane"] == 1


def test_a_modules_own_flag_is_not_clean(ask):
    text = "Module temperature : 40 degrees C\nModule voltage low alarm : On\nrx_crc_errors: 0\n"
    assert ask(text)["ports"][0]["rules"] == ["flag"]


def test_counters_that_grep_has_left_are_understood(ask):
    text = "27:rx_wqe_err: 0\n30:rx_buff_alloc_err: 0\n41:tx_cqe_err: 0\n77:rx_crc_errors_phy: 0\n"
    assert list(verdicts(ask(text)).values()) == ["clean"]


def test_merged_cells_hold_for_the_rows_below(ask):
    text = "host,port,time,crc\na,eth0,0,0\n,,60,7\n,eth1,0,0\n,,60,0\nTotal,,,7\n"
    assert verdicts(ask(text, status=1)) == {"a:eth0": "bad", "a:eth1": "clean"}


@pytest.mark.parametrize(
    "text",
    [
        "step;step_ms;loss\n1;1.500;2,5\n2;2.250;2\n",
        "step;step_ms;loss\n1;1500.000;2.5\n2;2250.000;2\n",
        "step;seconds\n1;1.500\n2;2.250\n",
        "step,step_time,loss\n,[ms],\n1,1500,2\n2,2250,2\n",
        "time,step,seconds\n100,1,1.5\n103,2,2.25\nSum,3,3.75\n",
    ],
)
def test_a_spreadsheets_steps(ask, text):
    assert [(one["step"], one["seconds"]) for one in ask(text)["steps"]] == [(1, 1.5), (2, 2.25)]


def test_a_point_that_could_mean_either_is_refused(ask):
    assert "thousands or decimals" in ask("step;step_ms\n1;1.500\n", status=2)


def test_a_row_of_unknown_units_is_reported(ask):
    result = ask("step,step_time\n-,ticks\n1,1500\n", status=2)
    assert result["unread"][0]["cause"].startswith("line 2")


def test_a_linked_folder_is_read_once(ask, tmp_path):
    (tmp_path / "dumps").mkdir()
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/b.csv").write_text("port,crc\nb:eth1,5\n")
    (tmp_path / "dumps/kept").symlink_to("../kept")
    (tmp_path / "kept/back").symlink_to("../dumps")
    result = ask(TABLE, "dumps", status=1)
    assert (result["suspects"], result["unread"]) == (["b:eth1"], [])


def test_no_other_tools_output_lets_a_sound_port_pass(ask, root):
    samples = sorted((root.parent / "shared/samples/unread").glob("*.txt"))
    if not samples:
        pytest.skip("../shared/samples is not there")
    known = ("ethtool-S", "junos-optics", "steps-", "cumulus")
    for sample in samples:
        if not sample.name.startswith(known):
            ask(SOUND + sample.read_text(), "--accept", status=1)
            ask(sample.read_text() + SOUND, "--accept", status=1)


def test_input_that_gave_nothing_is_no_success(ask):
    assert "clears no link" in ask(TABLE, "missing.txt", status=2)["answer"]
    assert "leaves out" in ask(TABLE, "--since=2026-03-03", status=2)["unread"][0]["cause"]
    assert "no dates in in.txt" in ask(SOUND, "--since=2026-03-03", status=2)
