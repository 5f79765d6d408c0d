"""Times the link doctor on a day of 1,000 ports, in each form that such a day comes in."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from measure import BUILD, report, timed
from numpy.typing import NDArray

START, EVERY = 1772442000, 10
# Ours, and node_exporter's.
METRICS = {
    "corrected_bits": "node_ethtool_received_corrected_bits_phy",
    "crc_errors": "node_ethtool_received_crc_errors_phy",
    "rx_bytes": "node_ethtool_received_bytes_phy",
}
PEER = "import pandas, sys; pandas.read_csv(sys.argv[1])"


@dataclass
class Day:
    times: list[int]
    ports: list[tuple[str, str]]
    # Samples x ports.
    counters: dict[str, NDArray[np.int64]]


def simulate(ports: int, samples: int) -> Day:
    """Every port corrects errors and carries traffic, and the last one loses frames."""
    random = np.random.default_rng(1)
    gains = {
        "corrected_bits": random.poisson(10 ** random.uniform(1, 4, ports), (samples, ports)),
        "crc_errors": random.poisson([0] * (ports - 1) + [3], (samples, ports)),
        "rx_bytes": random.integers(10**11, 4 * 10**11, (samples, ports)),
    }
    return Day(
        [START + EVERY * sample for sample in range(samples)],
        [(f"node{port // 8}", f"eth{port % 8}") for port in range(ports)],
        {name: np.cumsum(values, axis=0) for name, values in gains.items()},
    )


def series_labels(host: str, device: str) -> dict[str, str]:
    return {"device": device, "instance": f"{host}:9100"}


def write_csv(day: Day, path: Path) -> None:
    with path.open("w") as file:
        file.write(f"time,host,port,{','.join(day.counters)}\n")
        for sample, time in enumerate(day.times):
            columns = [values[sample].tolist() for values in day.counters.values()]
            rows = zip(day.ports, *columns, strict=True)
            file.writelines(f"{time},{host},{port},{a},{b},{c}\n" for (host, port), a, b, c in rows)


def write_scrapes(day: Day, path: Path) -> None:
    labels = [
        ",".join(f'{key}="{text}"' for key, text in series_labels(*port).items())
        for port in day.ports
    ]
    with path.open("w") as file:
        for sample, time in enumerate(day.times):
            for name, values in day.counters.items():
                front, end = METRICS[name] + "{", f" {time}000\n"
                rows = zip(labels, values[sample].tolist(), strict=True)
                file.write("".join([f"{front}{label}}} {value}{end}" for label, value in rows]))


def write_range_query(day: Day, path: Path) -> None:
    with path.open("w") as file:
        before = '{"status":"success","data":{"resultType":"matrix","result":['
        for name, values in day.counters.items():
            for port, column in zip(day.ports, values.T, strict=True):
                metric = json.dumps({"__name__": METRICS[name]} | series_labels(*port))
                rows = zip(day.times, column.tolist(), strict=True)
                pairs = ",".join([f'[{time},"{value}"]' for time, value in rows])
                file.write(f'{before}{{"metric":{metric},"values":[{pairs}]}}')
                before = ","
        file.write("]}}")


def write_steps(day: Day, path: Path) -> None:
    seconds = np.random.default_rng(2).normal(2, 0.05, len(day.times) * EVERY // 2)
    ends = START + np.cumsum(seconds)
    rows = (f"{i + 1},{ends[i]:.3f},{seconds[i]:.4f}\n" for i in range(len(seconds)))
    path.write_text("step,end_time,seconds\n" + "".join(rows))


def write_recording(day: Day, path: Path) -> None:
    ranks, times = np.arange(len(day.ports)), np.array(day.times) - START
    with h5py.File(path, "w") as file:
        file.attrs.update(format="ringfault-recording", version=1, source="simulated")
        file.attrs["bits_per_second"] = 400e9
        file["ports/name"] = [":".join(port) for port in day.ports]
        file["ports/rank"], file["ports/sends_to"] = ranks, np.roll(ranks, -1)
        file["samples/time"], file["steps/end_time"] = times, times[1:]
        file["steps/step"], file["steps/seconds"] = np.arange(1, len(times)), np.diff(times)
        for name, values in day.counters.items():
            file[f"counters/{name}"] = values


WRITERS: dict[str, Callable[[Day, Path], None]] = {
    "csv": write_csv,
    "range-query": write_range_query,
    "scrapes": write_scrapes,
    "recording": write_recording,
}


def check(day: Day, output: str) -> None:
    result = json.loads(output)
    corrected = day.counters["corrected_bits"]
    gains = [port["growth"]["corrected"]["increase"] for port in result["ports"]]
    if result["unread"] or gains != (corrected[-1] - corrected[0]).tolist():
        raise RuntimeError("the counters were misread")
    if result["suspects"] != [":".join(day.ports[-1])]:
        raise RuntimeError(f"the suspects are {result['suspects']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ports", type=int, default=1000)
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--forms", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--program", type=Path, default=BUILD / "ringfault")
    options = parser.parse_args()
    day = simulate(options.ports, round(options.hours * 3600 / EVERY))
    print(f"Measured: {options.ports:,} ports x {options.hours:g} h x 3 counters, and the steps.\n")
    for form in options.forms:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            files = [folder / "counters", folder / "steps"][: 1 if form == "recording" else 2]
            WRITERS[form](day, files[0])
            write_steps(day, folder / "steps")
            command = [
                options.program.absolute(),
                "link",
                "doctor",
                "--json",
                "--speed=400G",
                *files,
            ]
            output, seconds, megabytes = timed([*map(str, command)], folder)
            check(day, output)
            figures = f"{files[0].stat().st_size / 1e6:.0f} MB read and judged in {seconds:.1f} s"
            figures += f" and {megabytes:.0f} MB"
            if form == "csv":
                _, peer_seconds, peer_megabytes = timed(
                    [sys.executable, "-c", PEER, str(files[0])], folder
                )
                figures += f"; pandas loads it in {peer_seconds:.1f} s and {peer_megabytes:.0f} MB"
            report(form, figures, "under 30 s and 1 GB", seconds < 30 and megabytes < 1000)


if __name__ == "__main__":
    main()
