"""The kernels through DLPack, against the fingerprint's definition and PyTorch's arithmetic."""

import math

import numpy as np
import pytest
import torch

import ringfault.torch as rf
from ringfault._native import kernels as native
from ringfault.torch import kernels
from ringfault.torch.checks.readout import Readout, StatsTable, TensorStats

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
TYPES = [
    *(torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.float8_e4m3fn),
    *(torch.complex64, torch.int64, torch.int32, torch.int16, torch.uint8, torch.bool),
]


@pytest.fixture(params=["cpu", "cuda-emulated", pytest.param("cuda", marks=needs_gpu)])
def device(request, monkeypatch):
    emulated = request.param == "cuda-emulated"
    monkeypatch.setenv("RINGFAULT_HOST_DEVICE", request.param if emulated else "cpu")
    place = torch.device("cpu" if emulated else request.param)
    ours = kernels.device_of(place)
    before = ours.dispatches
    yield place
    assert ours.dispatches > before, "the kernels ran on that device"


def mix(words):
    for multiplier in (0xD2511F52, 0xCD9E8D56, 0x85EBCA6A, 0xC2B2AE36):
        words = words ^ (words & np.uint64(0xFFFFFFFF)) * np.uint64(multiplier)
        words = words << np.uint64(32) | words >> np.uint64(32)
    return words


def by_definition(data: bytes) -> int:
    words = np.frombuffer(data + bytes(-len(data) % 8), "<u8")
    keys = np.arange(1, len(words) + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return int(mix(np.append(words ^ keys, np.uint64(len(data)))).sum())


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_a_fingerprint_is_that_of_the_bytes(device, dtype):
    for count in (1, 3, 1001):
        data = np.random.default_rng(count).bytes(count * dtype.itemsize)
        data = bytes(byte & 1 for byte in data) if dtype == torch.bool else data
        tensor = torch.frombuffer(bytearray(data), dtype=dtype).to(device)
        assert rf.fingerprint(tensor) == by_definition(data)
        assert rf.fingerprint(tensor[1:]) == by_definition(data[dtype.itemsize :])


def test_the_layout_in_memory_does_not_matter(device):
    base = torch.randn(4, 3, 5, 6, device=device, requires_grad=True)
    views = [
        *(
            base.mT,
            base[:, 1],
            base[..., ::2],
            base[0, 0, 0, 0],
            base[:0],
            base[:1, 0, 0, 0].half(),
        ),
        base[:1].expand(2, -1, -1, -1),
        base.contiguous(memory_format=torch.channels_last),
        base.double()[:1, 0, 0, 0],
        torch.complex(base, base).conj(),
    ]
    for view in views:
        expected = by_definition(view.detach().resolve_conj().cpu().numpy().tobytes())
        assert rf.fingerprint(view) == expected
    assert rf.fingerprint(base.detach().to_sparse()) == rf.fingerprint(base)


@pytest.mark.parametrize("dtype", TYPES[:4], ids=str)
def test_a_summary_agrees_with_pytorch(device, dtype):
    values = torch.randn(20_001).to(device, dtype)
    summary = rf.summarize(values)
    assert summary.norm == pytest.approx(values.double().norm().item(), rel=1e-7)
    assert summary.largest_magnitude == values.abs().max().float().item()
    assert summary.fingerprint == rf.fingerprint(values.float())
    values[[5, 9000, 20_000]] = torch.tensor([math.nan, math.inf, -math.inf]).to(values)
    summary = rf.summarize(values)
    assert (summary.nans, summary.infinities) == (1, 2)


def test_a_huge_value_is_finite(device):
    assert rf.summarize(torch.tensor([3e38, 3e38], device=device)).norm < math.inf
    assert rf.summarize(torch.tensor([1e300], dtype=torch.float64, device=device)).nonfinite == 0


def test_queueing_downloads_nothing(device):
    tensors = [torch.randn(size, device=device) for size in (0, 7, 9000)]
    before = kernels.device_of(device).downloads
    prints, rows = kernels.queue_fingerprints(tensors), kernels.queue_summaries(tensors)
    assert kernels.device_of(device).downloads == before
    assert [summary.fingerprint for summary in kernels.read_summaries(rows)] == [
        value % 2**64 for value in prints.tolist()
    ]


def test_what_the_kernels_cannot_read_is_refused():
    with pytest.raises(rf.InputError, match="none for meta"):
        rf.fingerprint(torch.empty(3, device="meta"))
    with pytest.raises(ValueError, match="not contiguous"):
        kernels.borrow(torch.zeros(3, 3).T)
    three, row = kernels.borrow(torch.zeros(3)), kernels.borrow(torch.zeros(10))
    with pytest.raises(ValueError, match="one aligned row"):
        native.summarize(three, three, row)
    with pytest.raises(ValueError, match="scratch tensor is too small"):
        native.summarize(three, row, three)


@pytest.mark.parametrize("path", ["summarize", "guard"])
def test_the_cuda_kernels_work_in_memory_from_pytorch(monkeypatch, path):
    monkeypatch.setenv("RINGFAULT_HOST_DEVICE", "cuda-emulated")
    values = torch.ones(3 * 8192)
    scratch = torch.zeros(native.scratch_bytes(len(values)), dtype=torch.uint8)
    monkeypatch.setattr(kernels, "scratch_for", lambda *_: kernels.borrow(scratch))
    if path == "guard":
        StatsTable(TensorStats([values], Readout(values.device)), sketched=False).measure(0, values)
    else:
        rf.summarize(values)
    # The first word of each block's part is the block's sum of squares.
    assert scratch.view(torch.float64)[::5].tolist() == [8192] * 3


@needs_gpu
def test_a_summary_can_be_captured_in_a_cuda_graph():
    """The capture has a stream of its own, in which a cudaMalloc would be an error."""
    values = torch.ones(1 << 22, device="cuda")
    rf.summarize(values[:8])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        rows = kernels.queue_summaries([values])
    values.fill_(2)
    graph.replay()
    assert kernels.read_summaries(rows)[0].sum_of_squares == 4 * len(values)


@needs_gpu
def test_the_kernels_follow_the_work_of_the_current_stream():
    values = torch.zeros(1 << 20, device="cuda")
    expected = rf.fingerprint(torch.ones(1 << 20))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        rf.fingerprint(values)
        torch.cuda._sleep(1_000_000_000)
        queued = kernels.queue_fingerprints([values.fill_(1)])
        assert not torch.cuda.current_stream().query()
        assert queued.item() % 2**64 == expected
