"""Faults in one process, against what plain PyTorch gives when the test corrupts by hand."""

import copy
import json
import math
import subprocess

import pytest
import torch
from small_llama import fault
from torch import nn

import ringfault.torch as rf
from ringfault.torch import taps

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.Conv = nn.Conv2d(2, 3, 2)
        self.head = nn.Linear(12, 4)

    def forward(self, images, between=lambda features: features):
        return self.head(between(self.Conv(images).flatten(1)))


IMAGES = torch.randn(5, 2, 3, 3, generator=torch.Generator().manual_seed(1))


def gradients_of(model, **arguments):
    loss = model(IMAGES, **arguments).square().sum()
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(model.parameters()))])


def train(model, optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        model(IMAGES).square().sum().backward()
        optimizer.step()


def job():
    model = Net()
    return model, torch.optim.Adam(model.parameters())


def test_an_activation_is_wrong_for_all_that_follows(ringfault_faults):
    model = Net()
    text = fault(site="activation", tensor="Conv", index=7, kind="set", value=9.0)
    faults = ringfault_faults(model, None, text=text)
    seen = []
    gradients_of(model, between=lambda features: seen.append(features) or features)
    expected = Net().Conv(IMAGES).flatten(1).detach()
    before, expected[0, 7] = expected[0, 7].item(), 9
    assert torch.equal(seen[0], expected)
    assert faults.injections == [rf.Injection(0, 1, 0, "activation", "Conv", 7, before, 9, False)]


def test_the_backward_site_is_the_gradient_of_a_modules_input(ringfault_faults):
    def by_hand(features):
        features.register_hook(lambda g: g * torch.tensor([1.0, 0]).repeat(30).view_as(g))
        return features

    model = Net()
    text = fault(site="backward", kind="zero", index=1, stride=2, count="all")
    assert ringfault_faults(model, None, text=text).tallies[0].tensor == "head"
    assert torch.equal(gradients_of(model), gradients_of(Net(), between=by_hand))
    assert torch.equal(gradients_of(model), gradients_of(Net())), "it fires once"


def test_a_gradient_is_wrong_before_an_older_hook_sees_it(ringfault_faults):
    model, seen = Net(), []
    model.head.bias.register_hook(seen.append)
    ringfault_faults(model, None, text=fault(tensor="head.bias", index=2, bit=31))
    expected = gradients_of(Net())
    expected[-2] *= -1
    assert torch.equal(gradients_of(model), expected)
    assert torch.equal(seen[0], expected[-4:])


@pytest.mark.parametrize("site", ["reduced", "weight", "optimizer"])
def test_stored_values_are_struck_in_their_step(ringfault_faults, site):
    (model, optimizer), (twin, twins_optimizer) = job(), job()
    state = {"state": "exp_avg"} if site == "optimizer" else {}
    text = fault(site=site, tensor="head.bias", index=1, step=3, kind="set", value=0.5, **state)
    ringfault_faults(model, optimizer, text=text)
    train(model, optimizer, 4)
    train(twin, twins_optimizer, 2)
    if site == "reduced":
        hook = twin.head.bias.register_hook(lambda g: g.index_fill(0, torch.tensor(1), 0.5))
        train(twin, twins_optimizer, 1)
        hook.remove()
    else:
        bias = twin.head.bias
        (twins_optimizer.state[bias]["exp_avg"] if state else bias).data[1] = 0.5
        train(twin, twins_optimizer, 1)
    train(twin, twins_optimizer, 1)
    assert all(map(torch.equal, model.parameters(), twin.parameters()))


@pytest.mark.parametrize("device", ["cpu", "cuda-emulated", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_each_type_has_its_own_bits_and_values(monkeypatch, device, dtype):
    if device == "cuda-emulated":
        monkeypatch.setenv("RINGFAULT_HOST_DEVICE", device)
    place = "cuda" if device == "cuda" else "cpu"
    lowest_of_exponent = -round(math.log2(torch.finfo(dtype).eps))
    for keys, expected in [
        ({"bit": lowest_of_exponent}, 0.75),
        ({"kind": "stuck", "bit": 8 * dtype.itemsize - 1}, -1.5),
        ({"kind": "inf"}, math.inf),
        ({"kind": "set", "value": 3.0}, 3),
        ({"kind": "scale", "factor": 4.0, "count": 1}, 6),
    ]:
        model = Net().to(place, dtype, memory_format=torch.channels_last)
        weight = nn.init.constant_(model.Conv.weight, 1.5)
        version, text = weight._version, fault(site="weight", tensor="conv.weight", index=5, **keys)
        with rf.Injector(model, None, text=text):
            model(IMAGES.to(place, dtype))
        assert weight.flatten().tolist() == [1.5] * 5 + [expected] + [1.5] * 18
        assert weight._version == version


def test_a_fault_is_drawn_as_in_the_program(program, tmp_path):
    text = "seed = 5\n" + fault(site="weight", tensor="wpe.weight", kind="random", count=3)
    (tmp_path / "s.toml").write_text(text + "[train]\nsteps = 2\n[recovery]\nenabled = false")
    printed = subprocess.check_output([program, "run", tmp_path / "s.toml", "--json"])
    model = nn.Sequential()
    model.wpe = nn.Embedding(64, 64)
    with rf.Injector(model, None, tmp_path / "s.toml") as faults:
        model(torch.tensor([0]))
    assert [(hit.index, hit.after) for hit in faults.injections] == [
        (hit["index"], pytest.approx(hit["after"], abs=0))
        for hit in json.loads(printed)["injections"]
    ]
    assert len(faults.injections) == 3


def test_an_intermittent_fault_fires_at_its_rate(ringfault_faults):
    model = nn.Linear(3, 2)
    text = fault(site="activation", lifetime="intermittent", probability=0.25, log_limit=10)
    faults = ringfault_faults(model, None, text=text)
    for _ in range(400):
        model(IMAGES)
    assert 70 < faults.tallies[0].firings < 130
    assert len(faults.injections) == 10


@pytest.mark.parametrize(
    ("keys", "own_again", "anothers"),
    [
        ({"lifetime": "permanent"}, True, True),
        ({"lifetime": "once"}, False, False),
        ({"lifetime": "once", "scope": "software"}, True, False),
        ({"lifetime": "once", "scope": "race"}, False, False),
        ({"lifetime": "permanent", "scope": "race"}, True, True),
        ({"lifetime": "permanent", "scope": "race", "rank": 0}, True, False),
    ],
)
def test_what_an_audit_inherits(ringfault_faults, keys, own_again, anothers):
    model, healthy = Net(), gradients_of(Net())
    faults = ringfault_faults(model, None, text=fault(bit=30, **keys))
    for rank, wrong in ((0, own_again), (1, anothers)):
        with taps.recomputing(rank):
            assert torch.equal(gradients_of(model), healthy) != wrong
    assert not torch.equal(gradients_of(model), healthy)
    assert [hit.audit for hit in faults.injections] == [True] * (own_again + anothers) + [False]


def test_a_race_draws_anew_in_each_execution_and_on_any_device(tmp_path):
    def firings(device):
        model, optimizer = job()
        text = fault(scope="race", lifetime="intermittent", probability=0.25, step=3)
        with rf.Injector(model, optimizer, text=text, state_dir=tmp_path, device=device) as faults:
            for _ in range(200):
                with taps.recomputing(0):
                    gradients_of(model)
                train(model, optimizer, 1)
        return [{hit.step for hit in faults.injections if hit.audit == audit} for audit in (0, 1)]

    runs = [*firings("first"), *firings("spare")]
    assert all(30 < len(steps) < 70 and min(steps) >= 3 for steps in runs)
    # Independent draws share a quarter of their steps.
    assert all(len(runs[0] & steps) < 25 for steps in runs[1:])


def test_a_fault_stays_in_its_device_after_a_restart(tmp_path):
    def firings(folder, device, step, **keys):
        model, optimizer = job()
        text = fault(step=3, **keys)
        with rf.Injector(
            model, optimizer, text=text, step=step, state_dir=tmp_path / folder, device=device
        ) as faults:
            train(model, optimizer, 2)
        return [hit.step for hit in faults.injections]

    assert firings("a", "bad", 1, lifetime="permanent") == [3]
    assert firings("a", "bad", 0, lifetime="permanent") == [1, 2], "it is bad in earlier steps too"
    assert firings("a", "spare", 2, lifetime="permanent") == []
    assert firings("b", "bad", 1) == [3]
    assert firings("b", "bad", 1) == [], "once is once"
    assert firings("c", "bad", 1, lifetime="permanent", scope="software") == [3]
    assert firings("c", "spare", 1, lifetime="permanent", scope="software") == [3]
    with pytest.raises(rf.InputError, match=r"fault-0\.json: is the state of another fault"):
        firings("a", "bad", 0, kind="nan")


def test_a_state_that_an_older_release_stored_is_read(tmp_path):
    stored = (
        'seed = 1, bit = 3, tensor = "head.bias", site = "gradient", rank = 0, step = 1, '
        'stream = 0, lifetime = "once", scope = "hardware", kind = "flip", log_limit = 10000, '
        "count = 1, stride = 1"
    )
    state = {"version": 1, "fault": stored, "device": "bad", "trigger": [1, True, True]}
    (tmp_path / "fault-0.json").write_text(json.dumps(state))
    model, optimizer = job()
    text = fault(tensor="head.bias", bit=3)
    with rf.Injector(model, optimizer, text=text, state_dir=tmp_path, device="bad") as faults:
        train(model, optimizer, 2)
    assert (faults.tallies[0].here, faults.tallies[0].firings) == (True, 0), "it is spent"


def test_a_drawn_bit_lies_in_the_type_that_is_struck():
    for stream in range(20):
        model = nn.Linear(3, 2).bfloat16()
        before = model.weight.detach().clone().view(torch.int16)
        with rf.Injector(model, None, text=fault(site="weight", tensor="weight", stream=stream)):
            model(IMAGES.bfloat16())
        flipped = (model.weight.detach().view(torch.int16) ^ before).flatten().tolist()
        assert sum((bits & 0xFFFF).bit_count() for bits in flipped) == 1


def test_evaluation_and_a_closed_injector_are_left_alone():
    model = Net()
    text = fault(site="activation", kind="nan", lifetime="permanent")
    with rf.Injector(model, None, text=text):
        with torch.no_grad():
            assert model.eval()(IMAGES).isfinite().all()
        assert not model.train()(IMAGES).isfinite().all()
    assert copy.deepcopy(model)(IMAGES).isfinite().all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (fault(site="link"), r'text:2: faults\[0\].site: .* no site "link"'),
        (fault(site="clip", kind="skip"), 'no site "clip"'),
        (fault(kind="stale"), 'no kind "stale"'),
        (fault(ranks=[0, 1]), "ranks: is not a key of the PyTorch injector"),
        (fault(tensor="head.*"), "no pattern"),
        (fault(tensor="head.bais"), 'did you mean "head.bias"'),
        (fault(tensor="bias"), "could be Conv.bias or head.bias"),
        (fault(tensor="head.bias", index=4), "has elements 0 to 3"),
        (fault(rank=1), "there is no rank 1"),
        (fault(strid=3), "did you mean 'stride'"),
        (fault(site="optimizer", state="momentum", step=2), "exp_avg"),
        (fault(site="activation", index=10**6), "no tensor at this site is that large"),
        ("[[fault]]\nbit = 3", "did you mean 'faults'"),
        ("[[links]]\nfrom = 0", "links"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(text, cause):
    model, optimizer = job()
    with pytest.raises(rf.InputError, match=cause), rf.Injector(model, optimizer, text=text):
        train(model, optimizer, 2)


def test_jobs_that_would_hide_a_fault_are_refused(monkeypatch):
    model = Net().double()
    with pytest.raises(rf.InputError, match="float64"), rf.Injector(model, None, text=fault()):
        model(IMAGES.double()).sum().backward()
    monkeypatch.setenv("TORCHELASTIC_RESTART_COUNT", "1")
    with pytest.raises(rf.InputError, match="without a state_dir"):
        rf.Injector(Net(), None, text=fault())


def test_the_fixture_fails_a_test_whose_fault_never_fired(pytester):
    pytester.makepyfile(f"""
        import torch
        def test_short(ringfault_faults):
            model = torch.nn.Linear(2, 2)
            ringfault_faults(model, None, text={fault(step=9, tensor="bias")!r})
            model(torch.ones(2)).sum().backward()
    """)
    result = pytester.runpytest_inprocess("-p", "ringfault.pytest_plugin")
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*the fault in the gradient bias never fired*"])
