import csv
import gzip
import json
import signal
import subprocess
import sys
import time

import pytest


def rows_in(folder):
    rows = []
    for path in sorted(folder.glob("link-watch-2*")):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
            rows += csv.DictReader(file.readlines()[1:])
    return rows


def test_the_doctor_reads_what_it_saved(machine):
    output = machine.run("--samples=3", "--json")
    assert json.JSONDecoder().raw_decode(output)[0]["ports"] == ["eth0", "mlx5_1"]
    first, second, *_ = rows = rows_in(machine.folder)
    assert len(rows) == 6
    assert (first["packet_seq_err"], first["serial"]) == ("7", "'=A,\"1")
    assert (second["port_rcv_data"], second["rx_crc_errors_phy"]) == ("25", "")
    calls = (machine.home / "calls").read_text().splitlines()
    assert (calls.count("-S eth0"), calls.count("-m eth0")) == (3, 1)

    result = machine.diagnosis()
    roce, infiniband = result["ports"]
    assert (roce["name"], infiniband["name"]) == ("gpu7:eth0", "gpu7:mlx5_1")
    assert (roce["temperature_c"], roce["rx_power_dbm"], roce["corrected"]) == (41.5, [0, -9], 90)
    assert "rx_power" in roce["rules"]
    assert infiniband["crc_errors"] is None
    assert not [note for note in result["notes"] if "link-watch" in note]


def test_it_survives_kill_9_with_what_it_had(machine):
    for crc in (100, 200, 300):
        machine.set_counters(crc)
        process = machine.start()
        machine.metrics_with(f'crc_errors_total{{device="eth0"}} {crc}\n')
        process.send_signal(signal.SIGKILL)
        process.wait()
        # As a power cut leaves it.
        (newest,) = machine.folder.glob("*.csv")
        with newest.open("a") as file:
            file.write(newest.read_text().splitlines()[-2][:-3])
        (port, _) = machine.diagnosis()["ports"]
        assert port["crc_errors"] == crc
    assert port["growth"]["crc_errors"]["increase"] == 200
    assert len(list(machine.folder.glob("*.gz"))) == 2


def test_it_keeps_to_its_days_and_its_size_and_to_its_own_files(machine):
    def old_file(days, size):
        date = time.strftime("%Y%m%dT%H%M%S", time.gmtime(time.time() - days * 86400))
        return machine.write(f"links/link-watch-{date}.000Z.csv.gz", "x" * size)

    expired, oldest, older = old_file(31, 10), old_file(29, 30_000), old_file(28, 30_000)
    foreign = [
        machine.write(f"links/{name}", "mine") for name in ("a.csv", "link-watch-20200101.csv")
    ]
    machine.run("--samples=1")
    assert (expired.exists(), oldest.exists()) == (False, True)
    assert "holds only the last" in machine.run("--samples=120", "--every=10ms", "--max-size=64KiB")
    assert (oldest.exists(), older.exists()) == (False, True)
    assert sum(path.stat().st_size for path in machine.folder.iterdir()) <= 65536
    assert [path.read_text() for path in foreign] == ["mine", "mine"]
    older.unlink()
    assert len(rows_in(machine.folder)) == 2 * 121
    assert len(list(machine.folder.glob("*.gz"))) >= 3


def test_a_source_that_fails_is_unknown_and_no_other_stands_in(machine):
    machine.set_counters(crc=500)
    machine.start()
    machine.metrics_with('crc_errors_total{device="eth0"} 500\n')
    (machine.home / "ethtool/-S_eth0").unlink()
    text = machine.metrics_with('source="ethtool -S"} 0\n')
    assert "crc_errors_total" not in text
    machine.set_counters(crc=501)
    machine.metrics_with('crc_errors_total{device="eth0"} 501\n')
    assert machine.log().count("eth0: nothing from ethtool -S") == 1
    assert machine.diagnosis()["ports"][0]["growth"]["crc_errors"]["increase"] == 1


def test_mlxlink_gives_infinibands_ber(machine):
    script = '#!/bin/sh\n[ "$2" = mlx5_1 ] && echo "Raw Physical BER : 3E-5"'
    machine.write("bin/mlxlink", script).chmod(0o755)
    machine.run("--samples=1", "--mlxlink", "--port=mlx5_1")
    (port,) = machine.diagnosis()["ports"]
    assert (port["pre_fec_ber"], port["verdict"]) == (3e-5, "watch")


def test_it_goes_on_when_it_cannot_write(machine, installed):
    limit = [installed("prlimit"), "--fsize=1000"]
    log = machine.run("--samples=12", launcher=limit, status=3)
    assert "samples are not being saved" in log
    assert "samples are saved again" in log
    assert machine.diagnosis()["ports"][0]["growth"]["crc_errors"]["increase"] == 0


def test_a_second_watch_is_refused(machine):
    machine.start()
    address = machine.url().split("/")[2]
    assert "cannot listen" in machine.run(listen=address, status=3)
    assert "another process" in machine.run(status=3)


@pytest.mark.parametrize(
    "flag", ["--every=10", "--keep=0s", "--max-size=1kB", "--port=eth9", "--listen=:9753", "--json"]
)
def test_a_bad_flag_is_named(machine, flag):
    name, _, value = flag.partition("=")
    assert (value or name) in machine.run(flag, status=2)
    assert not machine.folder.exists()


def test_the_reading_benchmark_checks_each_form(root):
    command = [sys.executable, root / "bench/link_reading.py", "--ports=9", "--hours=0.5"]
    assert subprocess.check_output(command, text=True).count("read and judged") == 4
