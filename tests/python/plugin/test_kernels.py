"""The kernels on tensors, against the fingerprint's definition and PyTorch's arithmetic."""

import ctypes
import math
from pathlib import Path

import numpy as np
import pytest
import torch

import ringfault.torch as rf
from ringfault.torch import kernels
from ringfault.torch.checks.readout import Readout
from ringfault.torch.checks.tensor_stats import StatsTable, TensorStats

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
    as_read = values if dtype == torch.bfloat16 else values.float()
    assert summary.fingerprint == rf.fingerprint(as_read)
    values[[5, 9000, 20_000]] = torch.tensor([math.nan, math.inf, -math.inf]).to(values)
    summary = rf.summarize(values)
    assert (summary.nans, summary.infinities) == (1, 2)
    assert summary.largest_magnitude == values[values.isfinite()].abs().max().float().item()


def bytes_of(tensor):
    return tensor.cpu().contiguous().view(torch.uint8).numpy().tobytes()


def mixed_list(device, count):
    """Tensors of both types that start at any element of a buffer. The second one is empty."""
    values = torch.randn(40_000, generator=torch.Generator().manual_seed(1)).to(device)
    sources = values, values.bfloat16(), values.bfloat16()
    sizes = [20_001, 0, 16_384, 1, *(7 * i % 300 for i in range(4, count))]
    return [sources[i % 3][i : i + size] for i, size in enumerate(sizes)]


def test_each_tensor_of_a_long_list_gets_its_own_results(device):
    tensors = mixed_list(device, 130)
    summaries = kernels.read_summaries(kernels.queue_summaries(tensors))
    prints = kernels.queue_fingerprints(tensors).tolist()
    for tensor, summary, fingerprint in zip(tensors, summaries, prints, strict=True):
        assert summary.fingerprint == fingerprint % 2**64 == by_definition(bytes_of(tensor))
        assert summary.norm == pytest.approx(tensor.double().norm().item(), rel=1e-13)
        assert summary.largest_magnitude == max(tensor.abs().tolist(), default=0)


def test_a_list_whose_copies_are_large_is_read_in_batches(device, monkeypatch):
    monkeypatch.setattr(kernels, "_MOST_COPIED_BYTES", 1000)
    tensors = [torch.randn(20, 20, device=device) for _ in range(5)]
    given = [
        tensors[0],
        tensors[1].T,
        tensors[2].to_sparse(),
        tensors[3],
        torch._neg_view(tensors[4]),
    ]
    expected = [by_definition(bytes_of(tensor.to_dense().resolve_neg())) for tensor in given]
    before = kernels.device_of(device).dispatches
    summaries = kernels.read_summaries(kernels.queue_summaries(given))
    assert kernels.device_of(device).dispatches == before + 3
    assert [summary.fingerprint for summary in summaries] == expected
    assert [value % 2**64 for value in kernels.queue_fingerprints(given).tolist()] == expected
    stats = TensorStats(given, Readout(tensors[0].device))
    assert stats.fingerprints(stats.of(given, sketched=True)) == expected


def test_291_tensors_take_a_few_launches(monkeypatch):
    """A 7B Llama has 291 tensors. A table holds 124, and takes one launch for each pass."""
    monkeypatch.setenv("RINGFAULT_HOST_DEVICE", "cuda-emulated")
    tensors = [torch.ones(8, dtype=torch.bfloat16) for _ in range(291)]
    stats = TensorStats(tensors, Readout(tensors[0].device))
    kernels.device_of(tensors[0].device)
    mapped = Path("/proc/self/maps").read_text().splitlines()
    path = next(line.split(maxsplit=5)[-1] for line in mapped if "_cuda_emulated." in line)
    counter = ctypes.CDLL(path).ringfault_launches

    def launches(call, *arguments):
        before = counter()
        call(*arguments)
        return counter() - before

    assert launches(kernels.queue_fingerprints, tensors[:1]) == 1
    assert launches(kernels.queue_fingerprints, tensors) == 3
    assert launches(kernels.queue_summaries, tensors) == 6
    assert launches(stats.of, tensors, True) == 12


def signs_by_definition(first, count):
    """Of a row that starts at the position `first`."""
    bits = (np.arange(first, first + count, 32, dtype=np.uint32) + 1) * np.uint32(0x9E3779B1)
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
    negative = np.unpackbits((bits ^ bits >> 16).astype(">u4").view(np.uint8))
    return 1 - 2.0 * negative[:count]


@pytest.mark.parametrize("random_signs", [True, False])
def test_a_sketch_has_the_sum_and_the_norm_of_each_segment(device, random_signs):
    # With 262,145 to 524,288 elements in all, a segment has two rows of 4,096.
    tensors = [*mixed_list(device, 9), torch.randn(290_001, device=device).bfloat16()]
    tensors.append(torch.randn(5000, device=device))
    missing, length = 2, 8192
    values, signs = [], []
    position = 0
    for index, tensor in enumerate(tensors):
        end = position + tensor.numel()
        values.append(tensor.double().cpu().numpy() * (index != missing))
        while position < end:
            count = min(4096, length - position % length, end - position)
            signs.append(signs_by_definition(position, count))
            position += count
    terms = np.concatenate(values) * (np.concatenate(signs) if random_signs else 1)
    segments = np.pad(terms, (0, -len(terms) % length)).reshape(-1, length)

    stats = TensorStats(tensors, Readout(tensors[0].device), random_signs)
    table = StatsTable(stats, sketched=True)
    pairs = [pair for pair in enumerate(tensors) if pair[0] != missing][::-1]
    for bucket in (pairs[:1], [], pairs[1:]):
        table.measure(bucket)
    reading = table.finish()
    sums, norms = np.frombuffer(stats.totals([reading]).sketch, np.float32).reshape(-1, 2).T
    assert sums == pytest.approx(segments.sum(1), abs=1e-4)
    assert norms == pytest.approx(np.linalg.norm(segments, 2 if random_signs else 1, 1), rel=1e-6)
    assert stats.fingerprints(reading) == [
        0 if index == missing else by_definition(bytes_of(tensor))
        for index, tensor in enumerate(tensors)
    ]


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
    freed = torch.zeros(3)
    freed.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="no memory of its own"):
        rf.summarize(freed)
    with pytest.raises(rf.InputError, match="not on one"):
        kernels.queue_summaries([torch.zeros(3), torch.empty(3, device="meta")])
    stats = TensorStats([torch.zeros(3)], Readout(torch.device("cpu")))
    with pytest.raises(ValueError, match="another size"):
        stats.of([torch.zeros(4)], sketched=False)
    with pytest.raises(IndexError):
        stats.of([None, torch.zeros(3)], sketched=False)


@pytest.mark.parametrize("path", ["summarize", "guard"])
def test_the_cuda_kernels_work_in_memory_from_pytorch(monkeypatch, path):
    monkeypatch.setenv("RINGFAULT_HOST_DEVICE", "cuda-emulated")
    values = torch.ones(3 * 8192)
    scratch = torch.zeros(4 * 40, dtype=torch.uint8)
    monkeypatch.setattr(kernels, "allocator_of", lambda _: lambda size: scratch[:size])
    if path == "guard":
        TensorStats([values], Readout(values.device)).of([values], sketched=False)
    else:
        rf.summarize(values)
    # The first word of each block's part is the block's sum of squares.
    assert scratch.view(torch.float64)[:15:5].tolist() == [8192] * 3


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
