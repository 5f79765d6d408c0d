"""The link doctor's causes and costs, against the truth of simulated incidents."""

import json
import subprocess

import pytest


@pytest.fixture
def simulated(program, tmp_path):
    def simulate(entries):
        (tmp_path / "s.toml").write_text(
            "cluster.nodes = 8\nsim = {engine = 'fast', steps = 1500, compute_time = '2s', "
            "gradient_size = '4GB', jitter = 0.01}\n" + entries
        )
        words = ["sim", "s.toml", "--json", "--force", "--record=r.h5"]
        truth = json.loads(subprocess.check_output([program, *words], cwd=tmp_path))
        words = ["link", "doctor", "r.h5", "--json"]
        done = subprocess.run([program, *words], cwd=tmp_path, capture_output=True)
        return truth, json.loads(done.stdout)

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
    truth, result = simulated(
        "network.nic = 'connectx-6'\n"
        "links = [{from = [0, 1, 2, 3, 4, 5, 6], pre_fec_ber = 5e-6, burst_length = 200}]"
    )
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
