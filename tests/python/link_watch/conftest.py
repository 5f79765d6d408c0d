import json
import shutil
import subprocess
import time
import urllib.request

import pytest

ETHTOOL = """#!/bin/sh
echo "$*" >> "$HOME/calls"
IFS=_
exec /bin/cat "$HOME/ethtool/$*"
"""
MODULE = """\
\tIdentifier : 0x11 (QSFP28)
\tTransmitter technology : 0x40 (1310 nm DFB)
\tVendor SN : =A,"1
\tModule temperature : 41.50 degrees C / 106.70 degrees F
\tLaser tx bias current (Channel 1) : 40.000 mA
\tRcvr signal avg optical power(Channel 1) : 1.0000 mW / 0.00 dBm
\tRcvr signal avg optical power(Channel 2) : 0.1259 mW / -9.00 dBm
\tLaser rx power low alarm (Channel 2) : Off
\tLaser rx power low alarm threshold : 0.1000 mW / -10.00 dBm
"""
FEC = "FEC parameters for eth0:\nActive FEC encoding: RS\nStatistics:\n  uncorrectable_blocks: 0\n"
FEC += "  fec_bit_err_1_to_3: 12\n"


class Machine:
    """A sysfs and an ethtool of its own: a RoCE port, an InfiniBand port and a bridge."""

    def __init__(self, program, home):
        self.program, self.home, self.folder = program, home, home / "links"
        self.started = []
        self.write("bin/ethtool", ETHTOOL).chmod(0o755)
        self.write("ethtool/-m_eth0", MODULE)
        self.write("ethtool/-I_--show-fec_eth0", FEC)
        self.set_counters(crc=0)
        roce, infiniband = (f"infiniband/mlx5_{number}/ports/1" for number in (0, 1))
        for path, value in {
            "net/eth0/device/vendor": "0x15b3",
            "net/eth0/speed": 400000,
            "net/eth0/statistics/rx_crc_errors": 0,
            "net/docker0/statistics/rx_bytes": 1,
            f"{roce}/gid_attrs/ndevs/0": "eth0",
            f"{roce}/hw_counters/packet_seq_err": 7,
            f"{roce}/state": "4: ACTIVE",
            f"{infiniband}/counters/port_rcv_data": 25,
            f"{infiniband}/counters/symbol_error": 0,
            f"{infiniband}/rate": "200 Gb/sec (4X HDR)",
        }.items():
            self.write(f"sys/class/{path}", f"{value}\n")

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        (self.home / "partial").write_text(text)
        return (self.home / "partial").replace(path)

    def set_counters(self, crc):
        counts = {"rx_crc_errors_phy": crc, "rx_corrected_bits_phy": 90, "rx_err_lane_0_phy": 90}
        counts |= {"rx_bits_phy": 10**15, "rx_bytes_phy": 5}
        lines = "".join(f"     {name}: {count}\n" for name, count in counts.items())
        self.write("ethtool/-S_eth0", "NIC statistics:\n" + lines)

    def start(self, *flags, launcher=(), listen="127.0.0.1:0"):
        usual = {"--folder": self.folder, "--every": "20ms", "--host": "gpu7", "--listen": listen}
        usual |= {"--sysfs": self.home / "sys"} | dict(flag.partition("=")[::2] for flag in flags)
        words = [
            f"{key}={value}" if value else key for key, value in usual.items() if value is not None
        ]
        with (self.home / "log").open("w") as log:
            process = subprocess.Popen(
                [*launcher, self.program, "link", "watch", *words],
                env={"HOME": str(self.home), "PATH": str(self.home / "bin")},
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.started.append(process)
        return process

    def run(self, *flags, status=0, **options):
        process = self.start(*flags, **options)
        output, _ = process.communicate(timeout=120)
        assert process.returncode == status, self.log()
        return output + self.log()

    def log(self):
        return (self.home / "log").read_text()

    def url(self):
        self.until(lambda: "/metrics" in self.log())
        return self.log().split("metrics at ")[1].split()[0]

    def get(self, url):
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(url, timeout=30).read().decode()
        except OSError:
            return ""

    def metrics_with(self, line):
        return self.until(lambda: line in (text := self.get(self.url())) and text)

    def until(self, condition):
        deadline = time.monotonic() + 120
        while not (result := condition()):
            assert time.monotonic() < deadline, self.log()
            time.sleep(0.02)
        return result

    def diagnosis(self, *files):
        command = [self.program, "link", "doctor", "--json", *(files or [self.folder])]
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
        assert result["unread"] == []
        return result


@pytest.fixture
def machine(program, tmp_path):
    machine = Machine(program, tmp_path)
    yield machine
    for process in machine.started:
        process.kill()
        process.communicate()


@pytest.fixture
def installed():
    def path_of(name):
        return shutil.which(name) or pytest.skip(f"{name} is not installed")

    return path_of
