"""How `guard.budget` chooses the operations that a step checks."""

import itertools
from unittest import mock

import pytest
import torch

from ringfault.torch.checks import stopwatch
from ringfault.torch.checks.own_pass import budget, turns

CPU = torch.device("cpu")


def checked_products(share, unsampled=0.0, seconds=4e-4, gradients=(0, "cpu"), steps=74):
    """On a made-up clock, a step takes 1 s, and has 100 products and 100 gradients."""
    clock, others = mock.Mock(now=1.0), stopwatch.Stopwatch()
    clock.monotonic = clock.perf_counter = lambda: clock.now
    with mock.patch.object(budget, "time", clock), mock.patch.object(stopwatch, "time", clock):
        sampler = budget.Budget(share, None, others)
        sampler.expect_gradients(*gradients)
        for step in range(1, steps + 1):
            sampler.begin(step)
            products = sampler.products.take(100)
            with sampler.timed(CPU):
                clock.now += seconds * len(products)
            with others.timed(CPU):
                clock.now += unsampled
            clock.now = step + 1.0
            sampler.end()()
            if step > 10:
                yield set(products), set(sampler.gradients.take(100))


@pytest.mark.parametrize(
    ("share", "unsampled", "checked"),
    [(0.01, 0, 25), (0.002, 0, 5), (0, 0, 1), (0.5, 0, 100), (0.01, 0.002, 20), (0.04, 0.05, 25)],
)
def test_the_budget_sets_the_sampling_from_the_measured_cost(share, unsampled, checked):
    counts = [len(products) for products, _ in checked_products(share, unsampled)]
    assert min(counts) >= 1
    assert sum(counts) / len(counts) == pytest.approx(checked, abs=0.5)


def test_a_rank_whose_checks_are_slower_checks_a_part_of_what_the_others_check():
    slow, fast = (list(checked_products(0.01, seconds=each)) for each in (4.7e-4, 4e-4))
    assert all(fewer < more for (fewer, _), (more, _) in zip(slow, fast, strict=True))


@pytest.mark.parametrize(("device", "size"), [("cuda", 2**27), ("cpu", 2**23)])
@pytest.mark.parametrize(("times", "sealed"), [(1, 100), (2, 50), (1000, 25)])
def test_the_gradients_of_a_large_model_take_turns(device, size, times, sealed):
    steps = [each for _, each in checked_products(0.01, gradients=(times * size, device))]
    assert sum(map(len, steps)) / len(steps) == pytest.approx(sealed, abs=0.5)
    assert set().union(*steps[:8]) == set(range(100))


@pytest.mark.parametrize("sample", [0.9, 0.3, 0.11, 0.013])
def test_no_operation_waits_for_twice_its_mean_turn(sample):
    chosen = list(filter(turns.nested(sample), range(4096)))
    assert len(chosen) == pytest.approx(4096 * sample, abs=1)
    assert max(b - a for a, b in itertools.pairwise(chosen)) < 2 / sample


def test_the_least_sample_takes_exactly_one_operation():
    for first, count in itertools.product(range(70), range(1, 40)):
        choice = turns.nested(turns.sample_with_one_of(first, count))
        assert len(turns.Turns(choice, first).take(count)) == 1
