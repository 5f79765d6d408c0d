"""The link doctor sees what changes between two readings, and what hides behind a larger effect."""

import json
import random
import subprocess

import pytest

FLAPS = {
    "Arista": "Ethernet1/1 is up, line protocol is up (connected)\n"
    "  {} link status changes since last clear\n     0 input errors, 0 CRC\n",
    "Arista's PHY": "Ethernet1/1\n   Current State     Changes     Last Change\n"
    "  Interface state   up   {}   0:00:10 ago\n  FEC uncorrected codewords   0   0   never\n",
    "Junos": "Physical interface: et-0/0/1, Enabled, Physical link is Up\n"
    "    Carrier transitions: {}, Errors: 0\n    CRC/Align errors    0    0\n",
    "NX-OS": "Ethernet1/1 is up\nadmin state is up\n  {} interface resets\n    0 runts  0 CRC\n",
}
ERRORS = 'Errors for 0x7 "MF0;leaf1:MQM8700/U1"\n   GUID 0x7 port {}: {}\n'
LINK = "Switch: 0x7 MF0;leaf1:MQM8700/U1:\n     3    1[  ] ==( {} )\n"


@pytest.fixture
def doctor(program, tmp_path):
    def run(text, *flags):
        (tmp_path / "input.txt").write_text(text)
        command = [program, "link", "doctor", "input.txt", "--json", *flags]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return json.loads(done.stdout)

    return run


def an_hour_apart(first, second):
    return f"Mon Mar  2 09:00:00 UTC 2026\n{first}Mon Mar  2 10:00:00 UTC 2026\n{second}"


def verdicts(result):
    return [(port["verdict"], port["rules"]) for port in result["ports"]]


def rank_table(compute, wait, ranks=8, stages=1):
    noise, rows = random.Random(1), ["step,rank,compute_seconds,wait_seconds,step_seconds"]
    rows[0] += ",stage" * (stages > 1)
    for step in range(200):
        times = [compute(rank) + noise.gauss(0, 0.002) for rank in range(ranks)]
        end = max(times) + wait(step)
        for rank, time in enumerate(times):
            stage = f",{rank * stages // ranks}" * (stages > 1)
            rows.append(f"{step},{rank},{time:.4f},{end - time:.4f},{end + 0.02:.4f}{stage}")
    return "\n".join(rows) + "\n"


@pytest.mark.parametrize("form", FLAPS.values(), ids=FLAPS)
def test_a_switch_port_that_flaps_is_bad_and_one_that_only_came_up_is_clean(doctor, form):
    flapping = doctor(an_hour_apart(form.format(2), form.format(40)))
    assert verdicts(flapping) == [("bad", ["link_down"])]
    assert "38 link-state changes" in flapping["ports"][0]["reasons"][0]
    assert verdicts(doctor(an_hour_apart(form.format(2), form.format(2)))) == [("clean", [])]


@pytest.mark.parametrize(
    ("form", "line"),
    [("Junos", "  Active defects : LINK\n"), ("Arista's PHY", "  PCS high BER  high  1  never\n")],
)
def test_a_port_with_a_raised_alarm_is_not_clean(doctor, form, line):
    assert verdicts(doctor(FLAPS[form].format(2) + line)) == [("watch", ["advice"])]


@pytest.mark.parametrize(
    "form",
    [
        FLAPS["Arista"].format(2) + "     0 alignment, 0 symbol, {} input discards\n",
        FLAPS["NX-OS"].format(2) + "    0 input with dribble  {} input discard\n",
        FLAPS["Junos"].format(2) + "    Errors: 0, Drops: {}, Framing errors: 0\n",
        "IFACE STATE RX_DRP FEC_UNCORR\nEthernet0 U {} 0\n",
    ],
)
def test_what_a_switch_discards_at_its_input_is_congestion(doctor, form):
    result = doctor(an_hour_apart(form.format(10), form.format(9_000_010)))
    assert [other["cause"] for other in result["other_causes"]] == ["congestion"]
    assert "9,000,000" in result["other_causes"][0]["evidence"]
    assert [port["verdict"] for port in result["ports"]] == ["clean"]
    assert doctor(an_hour_apart(form.format(10), form.format(10)))["other_causes"] == []


@pytest.mark.parametrize("counts", ["70000 9", "9 70000"])
def test_a_switchs_larger_count_of_discards_is_told(doctor, counts):
    (cause,) = doctor(f"Port InDiscards OutDiscards\nEt3 {counts}\n")["other_causes"]
    assert "70,000" in cause["evidence"]


def test_an_infiniband_link_that_has_gone_down_is_not_taken_for_an_unused_port(doctor):
    up = LINK.format('4X  53.125 Gbps Active/  LinkUp)==>   11   1[  ] "gpu1 mlx5_0" (')
    down = LINK.format('           Down/ Polling)==>        [  ] "" (')
    assert doctor(an_hour_apart(up, down))["suspects"] == ["leaf1:1"]
    assert doctor(an_hour_apart(up, up))["suspects"] == []


def test_a_link_down_that_ibqueryerrors_shows_only_later_is_new(doctor):
    first, second = "[PortXmitWait == 5]", "[LinkDownedCounter == 9] [PortXmitWait == 5]"
    result = doctor(an_hour_apart(ERRORS.format(5, first), ERRORS.format(5, second)))
    assert verdicts(result) == [("bad", ["link_down"])]


@pytest.mark.parametrize(
    ("of_port", "unread"), [("[PortXmitWait == 5]", 1), ("[SymbolErrorCounter == 900]", 0)]
)
def test_a_switchs_total_needs_a_port_that_accounts_for_it(doctor, of_port, unread):
    text = ERRORS.format("ALL", "[SymbolErrorCounter == 900]") + f"   GUID 0x7 port 5: {of_port}\n"
    assert len(doctor(text)["unread"]) == unread


def test_a_pattern_for_the_lines_below_also_reads_the_steps_own_line(doctor, tmp_path):
    names = '[[steps]]\nline = "update {step} took {seconds} s"\nbelow = "xent={loss}"\n'
    (tmp_path / "own.toml").write_text(names)
    result = doctor("update 1 took 2 s xent=3.5\nupdate 2 took 2 s\nxent=2.5\n", "--names=own.toml")
    assert [step["loss"] for step in result["steps"]] == [3.5, 2.5]


def test_a_second_slow_rank_does_not_hide_the_first_but_a_whole_stage_is_not_blamed(doctor):
    two = doctor(rank_table(lambda rank: {3: 1.5, 6: 1.05}.get(rank, 1), lambda _: 0.05))
    assert "rank 3 takes" in two["answer"]
    stage = doctor(rank_table(lambda rank: 1.2 if rank >= 6 else 1, lambda _: 0.05))
    assert stage["cause"] != "compute"


@pytest.mark.parametrize(
    ("wait", "stages"),
    [(lambda step: 0.35 if step > 100 else 0.05, 2), (lambda step: 0.55 if step % 5 else 0.05, 1)],
    ids=["in a pipeline", "in most steps"],
)
def test_a_slow_network_is_named(doctor, wait, stages):
    assert doctor(rank_table(lambda _: 1, wait, stages=stages))["cause"] == "network"


def test_a_slow_rank_does_not_hide_a_slow_network(doctor):
    table = rank_table(lambda rank: 1.2 if rank == 5 else 1, lambda step: 0.05 + 0.5 * (step > 100))
    answer = doctor(table)["answer"]
    assert "rank 5 takes" in answer
    assert "all ranks wait longer" in answer


def test_an_own_name_for_changes_of_state_is_judged_like_the_known_ones(doctor, tmp_path):
    (tmp_path / "own.toml").write_text(
        '[[counters]]\nname = "hops"\nmeans = "link_state_changes"\n'
    )
    result = doctor("port,crc_errors,hops\neth0,0,2\neth1,0,40\n", "--names=own.toml")
    assert sorted(verdicts(result)) == [("clean", []), ("watch", ["link_down"])]


def switch_with(*links):
    """Returns what iblinkinfo shows of one switch, from each link's lane rate and far end."""
    return "Switch: 0x7 MF0;leaf1:MQM8700/U1:\n" + "".join(
        f'  3  {port}[  ] ==( 4X  {rate} Gbps Active/  LinkUp)==>  {10 + port}  1[  ] "{far}" ( )\n'
        for port, (rate, far) in enumerate(links, 1)
    )


def test_a_slow_link_is_found_from_the_switch_only_beside_links_to_the_same_device(doctor):
    sound = [(53.125, f"gpu{number} mlx5_0") for number in range(7)]
    slow = doctor(switch_with(*sound, (25.78125, "gpu7 mlx5_0")))
    assert [port["name"] for port in slow["ports"] if port["rules"] == ["speed"]] == ["leaf1:8"]
    assert "100G, where the link to mlx5_0 of most other hosts has 200G" in str(slow["ports"])
    storage = doctor(switch_with(*sound, (25.78125, "store1 mlx5_4")))
    assert not any(port["rules"] for port in storage["ports"])


def test_a_port_that_is_only_slower_than_its_neighbours_gets_a_note(doctor):
    form = "Ethernet{} is up, line protocol is up (connected)\n  Full-duplex, {}Gb/s\n  0 CRC\n"
    text = "".join(form.format(port, 100 if port == 3 else 400) for port in range(1, 9))
    result = doctor(text)
    assert verdicts(result) == [("clean", [])] * 8
    assert any("not Ethernet3 (100G)" in note for note in result["notes"])


def write_map(folder, ranked):
    rows = (f"gpu{i},mlx5_0,{i if i in ranked else ''},leaf1,{i + 1}\n" for i in range(8))
    (folder / "map.csv").write_text("host,port,ranks,peer_host,peer_port\n" + "".join(rows))
    return "--map=map.csv"


def links_with_slow(*slow):
    return switch_with(*((25.78125 if i in slow else 53.125, f"gpu{i} mlx5_0") for i in range(8)))


@pytest.mark.parametrize(
    ("slow", "ranked", "suspects"),
    [((7,), 8, ["leaf1:8"]), ((0, 1, 2), 8, ["leaf1:1", "leaf1:2", "leaf1:3"]), ((7,), 7, [])],
    ids=["one", "three of eight", "a host without ranks"],
)
def test_a_slow_link_to_a_rank_is_bad_from_the_switch(doctor, tmp_path, slow, ranked, suspects):
    result = doctor(links_with_slow(*slow), write_map(tmp_path, range(ranked)))
    assert sorted(result["suspects"]) == suspects
    assert sum(bool(port["rules"]) for port in result["ports"]) == len(suspects)


def test_the_slow_hosts_own_reading_does_not_hide_its_link(doctor, tmp_path):
    (tmp_path / "host.csv").write_text("host,port,crc_errors,speed_gbps\ngpu7,mlx5_0,0,100\n")
    result = doctor(links_with_slow(7), "host.csv", write_map(tmp_path, range(8)))
    assert result["suspects"] == ["gpu7:mlx5_0"]


def test_a_link_that_the_map_has_is_not_unused_when_it_is_down(doctor, tmp_path):
    down = LINK.format('           Down/ Polling)==>        [  ] "" (')
    assert "leaf1:1 is down" in doctor(down, write_map(tmp_path, range(8)))["answer"]


@pytest.mark.parametrize(
    "text",
    [
        "Port InDiscards OutDiscards\nEt3 1 0\n",
        an_hour_apart(
            "IFACE STATE RX_OK RX_DRP FEC_UNCORR\nEthernet0 U 1,000 8 0\n",
            "IFACE STATE RX_OK RX_DRP FEC_UNCORR\nEthernet0 U 30,000,001,000 1,208 0\n",
        ),
    ],
)
def test_a_healthy_switchs_few_discards_are_no_congestion(doctor, text):
    result = doctor(text)
    assert len(result["ports"]) == 1
    assert result["other_causes"] == []


def test_a_step_that_only_the_pattern_below_matches_is_told(doctor, tmp_path):
    names = '[[steps]]\nline = "update {step} took {milliseconds} ms"\nbelow = "xent={loss}"\n'
    (tmp_path / "own.toml").write_text(names)
    result = doctor("update 1 took 900 ms\nupdate 2 took 1.9 s xent=2.5\n", "--names=own.toml")
    assert [step["loss"] for step in result["steps"]] == [None]
    assert any("in 1 line from line 2 on" in note for note in result["notes"])


def test_links_that_a_later_list_lacks_are_told(doctor):
    links = [(53.125, f"gpu{number} mlx5_0") for number in range(3)]
    for kept, told in ((2, True), (3, False)):
        notes = doctor(an_hour_apart(switch_with(*links), switch_with(*links[:kept])))["notes"]
        assert any("lacks leaf1:3" in note for note in notes) == told


NETSTAT = "Kernel Interface table\nIface MTU RX_OK RX_ERR RX_DRP TX_OK Flg\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("host,port,crc_errors,rx_drp\nleaf1,Ethernet4,0,50000\n", "congestion"),
        ("host,port,crc_errors,rx_discards\nleaf1,HundredGigE1/0/8,0,50000\n", "congestion"),
        ("host,port,rx_discards,ingress_discards\nleaf1,swp1,50000,50000\n", "congestion"),
        ("$ ethtool -S swp1\nNIC statistics:\n     HwIfInBufferDrops: 50000\n", "congestion"),
        ("host,port,crc_errors,rx_drp\ngpu1,ens3,0,50000\n", "host"),
        (NETSTAT + "swp1 9216 900000 0 50000 900000 BMRU\n", "congestion"),
        (NETSTAT + "eth0 9216 900000 0 50000 900000 BMRU\n", "host"),
    ],
)
def test_drops_at_an_input_are_a_switchs_or_a_hosts_by_the_ports_name(doctor, text, cause):
    assert doctor(text)["cause"] == cause


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (NETSTAT + "eth0 1500 900000 0 50000 900 BMRU\nswp1 9216 900000 0 0 900 BMRU\n", "eth0"),
        ("Port InDiscards OutDiscards\nEt3 0 0\nMa1 50000 0\n", "Ma1"),
    ],
)
def test_a_switchs_management_port_is_left_out(doctor, text, name):
    result = doctor(text)
    assert (len(result["ports"]), result["other_causes"]) == (1, [])
    assert f"switches' management ports are left out: {name}" in result["notes"]


@pytest.mark.parametrize(
    "text",
    [
        "port,crc\neth0,7\nswp1,0\n",
        "host,port,crc\ngpu1,eth0,7\nleaf1,swp1,0\n",
        "Port FCS Align Symbol\nEt5 0 0 0\n$ ethtool -S eth0\nNIC statistics:\n rx_crc_errors: 7\n",
    ],
)
def test_a_hosts_port_in_one_file_with_switch_ports_is_judged(doctor, text):
    assert [name[-4:] for name in doctor(text)["suspects"]] == ["eth0"]


@pytest.mark.parametrize(("hosts", "slow", "watched"), [(3, 1, 1), (8, 3, 3), (8, 4, 0)])
def test_a_device_that_is_slower_than_on_most_hosts_is_watched(doctor, hosts, slow, watched):
    rows = (f"gpu{host},mlx5_0,0,{200 if host < slow else 400}\n" for host in range(hosts))
    result = doctor("host,port,crc,speed_gbps\n" + "".join(rows))
    assert verdicts(result).count(("watch", ["speed"])) == watched


def test_the_collectives_of_an_evaluation_are_no_slow_network(doctor):
    rows = ["step,rank,compute_seconds,wait_seconds,step_seconds"]
    for step in range(200):
        passes = 5 if step % 10 == 0 else 1
        rows += (
            f"{step},{rank},{passes},{0.1 * passes},{1.1 * passes + 0.02}" for rank in range(4)
        )
    assert doctor("\n".join(rows) + "\n")["other_causes"] == []


def test_a_state_without_a_time_is_judged_with_a_doubt(doctor, tmp_path):
    (tmp_path / "dated.csv").write_text("time,host,port,link_up,crc\n2026-03-02 09:00,a,eth0,1,0\n")
    notes = doctor("host,port,oper_status,crc\na,eth0,down,0\n", "dated.csv")["notes"]
    assert any("it has no time, so if it is older" in note for note in notes)
