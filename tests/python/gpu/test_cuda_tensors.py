"""The kernels, the injector and the guard on one device's tensors, against the CPU's kernels."""

import contextlib
import math
import os
from unittest import mock

import pytest
import torch
from torch import nn

import ringfault.torch as rf

FLOATS = [torch.float32, torch.bfloat16, torch.float16]
SITES = {"activation": "1", "backward": "1", "gradient": "1.weight", "reduced": "1.weight"}
SITES |= {"weight": "1.weight", "optimizer": "1.weight"}


def cpu_kernels():
    return mock.patch.dict(os.environ, RINGFAULT_HOST_DEVICE="cpu")


@contextlib.contextmanager
def side_stream(device):
    """The stream starts with a long wait, so that work in another stream would come too early."""
    streams = torch.get_device_module(device)
    streams.synchronize()
    with streams.stream(streams.Stream()):
        hold_up(device)
        yield
    streams.synchronize()


def hold_up(device):
    if device.type == "cuda":
        torch.cuda._sleep(50_000_000)


def small_job(device, dtype=torch.float32):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 16), nn.Linear(16, 8)).to(device, dtype)
    return model, torch.optim.AdamW(model.parameters()), torch.randn(4, 8).to(device, dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_view_at_any_offset_gives_the_cpus_bits(device, dtype):
    values = torch.randn(3 * 8192 + 11, generator=torch.Generator().manual_seed(1)).to(dtype)
    on_device = values.to(device)
    for offset in (0, 1, 2, 3, 4, 7):
        with cpu_kernels():
            expected = rf.fingerprint(values[offset:]), rf.summarize(values[offset:])
        assert (rf.fingerprint(on_device[offset:]), rf.summarize(on_device[offset:])) == expected


def test_the_last_element_of_a_huge_tensor_counts(device):
    """On a GPU its index needs more than 31 bits."""
    values = torch.zeros((1 << 31 if device.type == "cuda" else 1 << 16) + 5, device=device)
    before = rf.fingerprint(values)
    values[-2:] = torch.tensor([3, math.nan], device=device)
    summary = rf.summarize(values)
    assert (summary.nans, summary.largest_magnitude) == (1, 3)
    assert summary.fingerprint == rf.fingerprint(values) != before


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_the_kernels_wait_for_a_side_streams_work(device, dtype):
    values = torch.zeros(20_000, device=device, dtype=dtype)
    with side_stream(device):
        # The first call loads the kernel, which can wait for the whole GPU.
        rf.summarize(values)
        hold_up(device)
        assert rf.summarize(values.fill_(2)).sum_of_squares == 4 * values.numel()


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
@pytest.mark.parametrize("site", SITES)
def test_a_fault_in_a_side_stream_strikes_as_on_the_cpu(device, dtype, site):
    def injections_on(place):
        model, optimizer, inputs = small_job(place, dtype)
        text = f"[[faults]]\nsite = '{site}'\ntensor = '{SITES[site]}'\nstep = 2\nkind = 'nan'"
        with rf.Injector(model, optimizer, text=text) as faults, side_stream(place):
            for _ in range(2):
                optimizer.zero_grad()
                model(inputs).square().sum().backward()
                optimizer.step()
        assert any(weight.isnan().any() for weight in model.parameters())
        return [(hit.step, hit.index, math.isnan(hit.after)) for hit in faults.injections]

    with cpu_kernels():
        ((step, index, _),) = injections_on(torch.device("cpu"))
    assert injections_on(device) == [(step, index, True)]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_fault_in_a_view_leaves_its_neighbours_alone(device, dtype):
    flat = torch.ones(19, device=device, dtype=dtype)
    model = nn.Linear(4, 4, bias=False)
    model.weight = nn.Parameter(flat[1:17].view(4, 4))
    text = "[[faults]]\nsite = 'weight'\ntensor = 'weight'\nkind = 'zero'\nindex = 0\ncount = 16"
    with rf.Injector(model, None, text=text):
        model(flat[:4])
    assert flat.tolist() == [1] + [0] * 16 + [1, 1]


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_a_guard_in_a_side_stream_stops_at_a_nan_and_not_before(device, dtype, tmp_path):
    model, optimizer, inputs = small_job(device, dtype)
    text = (
        "[checks]\nnonfinite = {}\nseal = {}\n[[faults]]\nkind = 'nan'\nstep = 4\ntensor = '0.bias'"
    )
    guard = rf.Guard(model, optimizer, text=text, state_dir=tmp_path)

    def train():
        for _ in range(5):
            hold_up(device)
            guard.loss(lambda batch: model(batch).square().sum(), inputs).backward()
            optimizer.step()
            optimizer.zero_grad()

    injector = rf.Injector(model, optimizer, text=text)
    with injector, side_stream(device), pytest.raises(rf.Stopped):
        train()
    assert [(a.step, a.check, a.tensors) for a in guard.alarms] == [(4, "nonfinite", ["0.bias"])]
    assert all(weight.isfinite().all() for weight in model.parameters())
