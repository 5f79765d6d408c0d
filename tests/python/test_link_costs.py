"""The link doctor's causes and costs, against the truth of simulated incidents."""

import json
import subprocess

import h5py
import numpy as np
import pytest

MARCH_2 = 1772409600


@pytest.fixture
def simulated(program, tmp_path):
    def simulate(entries, *flags):
        (tmp_path / "s.toml").write_text(
            "cluster.nodes = 8\nsim = {engine = 'fast', steps = 1500, compute_time = '2s', "
            "gradient_size = '4GB', jitter = 0.01}\n" + entries
        )
        words = ["sim", "s.toml", "--json", "--force", "--record=r.h5"]
        truth = json.loads(subprocess.check_output([program, *words], cwd=tmp_path))
        words = ["link", "doctor", "r.h5", "--json", *flags]
        done = subprocess.run([program, *words], cwd=tmp_path, capture_output=True)
        return truth, json.loads(done.stdout)

    return simulate


@pytest.fixture
def exported(program, simulated, tmp_path):
    """As `simulated`, but the doctor gets files that do not say who sends to whom."""

    def simulate(entries, counters, log_every=1, checkpoint_seconds=0):
        truth, _ = simulated(entries)
        with h5py.File(tmp_path / "r.h5") as file:
            times, ends = file["samples/time"][:], file["steps/end_time"][:]
            counts = [file["counters"][name][:] for name in counters]
        # The step after each 250th waits for a checkpoint.
        later = ends + checkpoint_seconds * (np.arange(len(ends)) // 250)
        times = np.interp(times, [0, *ends], [0, *later])
        rows = [",".join(["time", "port", *counters])] + [
            f"{MARCH_2 + time:.3f},node{port}:eth0,"
            + ",".join(f"{each[at, port]:.0f}" for each in counts)
            for at, time in enumerate(times)
            for port in range(8)
        ]
        (tmp_path / "counters.csv").write_text("\n".join(rows) + "\n")
        logged = later[log_every - 1 :: log_every]
        lines = (
            f"[2026-03-02 {int(end) // 3600:02}:{int(end) // 60 % 60:02}:{int(end) % 60:02}] "
            f"iteration {log_every * number}/ 9000 | "
            f"elapsed time per iteration (ms): {1e3 * seconds / log_every:.1f} |\n"
            for number, (end, seconds) in enumerate(
                zip(logged, np.diff(logged, prepend=0), strict=True), 1
            )
        )
        (tmp_path / "train.log").write_text("".join(lines))
        words = ["counters.csv", "train.log", "--json"]
        done = subprocess.run(
            [program, "link", "doctor", *words], cwd=tmp_path, capture_output=True
        )
        return truth["link_slowdown"], json.loads(done.stdout)

    return simulate


def test_a_bad_link_does_not_hide_a_switch_that_drops_packets(simulated):
    spells = "probability = 0.3, episode = '1min'"
    truth, result = simulated(
        "seed = 6\nnetwork.timeout = '268ms'\n"
        f"links = [{{from = 3, pre_fec_ber = 5e-6, burst_length = 200, {spells}}}, "
        f"{{from = 6, drop_ratio = 1e-3, {spells}}}]"
    )
    (other,) = result["other_causes"]
    assert (other["cause"], other["follows_steps"]) == ("congestion", True)
    assert "node7" in other["evidence"]
    (switch,) = (link["slowdown"] for link in truth["link_costs"] if link["from"] == 6)
    on_top = (1 + truth["link_slowdown"]) / (1 + switch) - 1
    assert cost_of(result)["slowdown"] == pytest.approx(on_top, rel=0.25)


def test_the_modelled_costs_of_several_links_overlap(simulated):
    entries = (
        "network.nic = 'connectx-6'\n"
        "links = [{from = [0, 1, 2, 3, 4, 5, 6], pre_fec_ber = 5e-6, burst_length = 200}]"
    )
    # That NIC resends after 6 us.
    truth, told = simulated(entries, "--set=steps.drop_cost=6us")
    assert told["total_cost"]["slowdown"] == pytest.approx(truth["link_slowdown"], rel=0.25)
    _, result = simulated(entries)
    low, high = result["total_cost"]["interval"]
    assert low <= truth["link_slowdown"] <= high
    assert high < sum(link["slowdown"] for link in truth["link_costs"])


def test_equal_links_that_go_bad_together_get_equal_costs(simulated):
    truth, result = simulated(
        "seed = 3\nnetwork.timeout = '268ms'\n"
        "links = [{from = [1, 3, 5], pre_fec_ber = 5e-6, burst_length = 200, start = '20min'}]"
    )
    costs = [port["cost"] for port in result["ports"] if port["cost"]]
    third = truth["link_slowdown"] / 3
    assert [cost["slowdown"] for cost in costs] == pytest.approx([third] * 3, rel=0.2)


def test_several_bad_links_get_their_total_cost(simulated):
    sound, _ = simulated("")
    truth, result = simulated(
        "links = [{from = [1, 3, 5], pre_fec_ber = 2e-6, burst_length = 200}]"
    )
    cost = truth["mean_step_seconds"] / sound["mean_step_seconds"] - 1
    assert truth["link_slowdown"] == pytest.approx(cost)
    assert truth["slowdown"] > cost + 0.01
    assert result["total_cost"]["slowdown"] == pytest.approx(cost, rel=0.1)
    costs = {port["ranks"][0]: port["cost"]["slowdown"] for port in result["ports"] if port["cost"]}
    alone = {link["to"]: link["slowdown"] for link in truth["link_costs"]}
    assert costs == pytest.approx(alone, rel=0.15)


@pytest.mark.parametrize(
    ("senders", "ber", "timeout", "widest"),
    [
        ([1, 3, 5], 2e-6, "4.29s", 0.15),
        ([1, 3, 5], 5e-6, "268ms", 0.5),
        ([1], 5e-6, "268ms", 0.15),
        ([1, 2, 3, 5, 6], 4e-6, "4.29s", 0.6),
    ],
    ids=["long timeouts", "short timeouts", "steady drops beside timeouts", "stalls that overlap"],
)
def test_the_interval_holds_the_cost_of_links_that_are_always_bad(
    simulated, senders, ber, timeout, widest
):
    held, widths = 0, []
    for seed in range(101, 109):
        truth, result = simulated(
            f"seed = {seed}\nnetwork.timeout = '{timeout}'\n"
            f"links = [{{from = {senders}, pre_fec_ber = {ber}, burst_length = 200}}]"
        )
        low, high = cost_of(result)["interval"]
        held += low <= truth["link_slowdown"] <= high
        widths.append((high - low) / 2 / truth["link_slowdown"])
    # A 95% interval misses three times or more in eight with a chance of 0.6%.
    assert held >= 6
    assert sum(widths) / len(widths) < widest


def cost_of(result):
    return result["total_cost"] or next(one["cost"] for one in result["ports"] if one["cost"])


def five_links(ber, timeout):
    links = f"links = [{{from = [1, 2, 3, 5, 6], pre_fec_ber = {ber}, burst_length = 200}}]"
    return f"network.timeout = '{timeout}'\n{links}"


def test_links_that_triple_the_step_get_their_cost_from_the_steps_without_timeouts(simulated):
    truth, result = simulated(five_links(4e-6, "4.29s"))
    assert truth["link_slowdown"] > 1.5
    assert cost_of(result)["slowdown"] == pytest.approx(truth["link_slowdown"], rel=0.03)


def test_the_cost_is_a_lower_bound_if_every_step_has_timeouts(simulated):
    truth, result = simulated(five_links(3e-5, "268ms"))
    cost = cost_of(result)
    assert (cost["basis"], cost["interval"]) == ("lower_bound", None)
    assert truth["link_slowdown"] / 4 < cost["slowdown"] < truth["link_slowdown"]
    assert "Together they make steps at least" in result["answer"]


@pytest.mark.parametrize("seed", [1, 2])
def test_a_cost_that_rests_on_an_assumed_time_for_each_drop_is_told_as_a_range(simulated, seed):
    truth, result = simulated(
        f"seed = {seed}\nnetwork.nic = 'connectx-6'\n"
        "links = [{from = 3, pre_fec_ber = 1e-5, burst_length = 200}]"
    )
    low, high = cost_of(result)["interval"]
    assert low <= truth["link_slowdown"] <= high
    assert f"to {100 * high:.3g}% slower" in result["answer"]


def test_a_ber_that_loses_nothing_is_only_watched(simulated):
    _, result = simulated("links = [{from = 1, pre_fec_ber = 2e-7}]")
    assert (result["ports"][2]["verdict"], result["suspects"]) == ("watch", [])


def test_a_gpu_that_was_always_slow_is_named(simulated):
    _, result = simulated("slow_gpus = [{rank = 5, factor = 1.5}]")
    assert result["cause"] == "compute"
    assert "rank 5" in result["answer"]


@pytest.mark.parametrize(("senders", "suspects"), [(2, ["node3:nic0"]), ([2, 5], [])])
def test_drops_that_stay_on_one_path_make_its_port_a_suspect(simulated, senders, suspects):
    _, result = simulated(f"links = [{{from = {senders}, start = '10min', drop_ratio = 1e-2}}]")
    assert result["suspects"] == suspects


def one_link(ber, more=""):
    return f"links = [{{from = 3, pre_fec_ber = {ber}, burst_length = 200{more}}}]"


def test_timeouts_count_although_no_file_names_the_sender(exported):
    truth, result = exported(one_link(2e-6), ["crc_errors", "timeouts", "packet_seq_err"])
    assert result["suspects"] == ["node4:eth0"]
    assert cost_of(result)["slowdown"] == pytest.approx(truth, rel=0.1)


def test_the_timeouts_of_a_switchs_drops_are_not_a_links(exported):
    entries = one_link(1e-8)[:-1] + ", {from = 6, drop_ratio = 5e-4}]"
    truth, result = exported(entries, ["crc_errors", "timeouts", "packet_seq_err"])
    assert cost_of(result)["slowdown"] < 0.01 < truth / 5


def test_steady_losses_without_a_count_of_timeouts_are_not_called_harmless(exported):
    truth, result = exported(one_link(2e-6), ["crc_errors"])
    assert truth > 0.1
    assert "by an amount that these files do not show" in result["answer"]


def test_a_large_cost_comes_from_the_times_without_errors(exported):
    truth, result = exported(one_link(1e-5, ", start = '5min'"), ["crc_errors", "rx_bytes"])
    assert truth > 2
    assert cost_of(result)["slowdown"] == pytest.approx(truth, rel=0.05)
    assert "time zone" not in result["answer"]


def test_a_link_that_worsens_slowly_is_not_taken_for_a_slow_gpu(exported):
    entries = one_link(2e-6, ", doubles_every = '30min'")
    _, result = exported(entries, ["crc_errors", "rx_bytes"], log_every=10)
    assert result["runs"][0]["shift"] is not None
    assert (result["cause"], result["other_causes"]) == ("link", [])


def test_checkpoints_in_a_log_of_every_tenth_step_do_not_hide_the_cost(exported):
    entries = "network.timeout = '268ms'\n" + one_link(
        1e-5, ", probability = 0.3, episode = '3min'"
    )
    truth, result = exported(entries, ["crc_errors"], log_every=10, checkpoint_seconds=60)
    # The checkpoints take a tenth of the time, and the link does not lengthen them.
    assert cost_of(result)["slowdown"] == pytest.approx(0.9 * truth, rel=0.2)
