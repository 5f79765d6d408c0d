"""What the guard does for GPUs and their networks, as far as that shows without one."""

import sys
import types
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from test_guard_alone import Job, _own_folder  # noqa: F401

import ringfault.torch as rf
from ringfault.torch.checks import cuda_graphs, gloo
from ringfault.torch.checks.module_state import ModuleState
from ringfault.torch.checks.tensor_copy import copy_of
from ringfault.torch.checks.transfer import pack, unpack

CPU = torch.device("cpu")
INTERFACES = ["lo", "docker0", "eth0", "eth1", "eth10"]


@pytest.fixture
def graph_of():
    """A stand-in for CUDA's graphs, whose replay calls a function."""

    class Graph:
        def __init__(self, captured):
            self._captured = captured

        def replay(self):
            self._captured()

    cuda_graphs._watch_replays.cache_clear()
    with mock.patch.object(torch.cuda, "CUDAGraph", Graph):
        yield Graph


def test_capturing_a_step_is_refused():
    job = Job()
    job.step()
    answers = {"is_initialized": lambda: True, "is_current_stream_capturing": lambda: True}
    with mock.patch.multiple(torch.cuda, **answers):
        for part_of_a_step in (job.step, job.optimizer.step):
            with pytest.raises(rf.InputError, match="a step that is a CUDA graph"):
                part_of_a_step()


def test_replaying_a_step_that_was_captured_earlier_is_refused(graph_of):
    job = Job()
    graph_of(lambda: job.model(torch.ones(3))).replay()
    with pytest.raises(rf.InputError, match="a step that is a CUDA graph"):
        graph_of(lambda: job.model.bias.data.add_(1)).replay()


def test_graphs_inside_the_function_rule_out_only_replays(graph_of):
    def step_with_a_graph(job):
        job.model.register_forward_hook(lambda *_: graph_of(list).replay())
        job.step()

    with pytest.raises(rf.InputError, match=r"checks\.replay does not work with CUDA graphs"):
        step_with_a_graph(Job())
    job = Job(text="checks.nonfinite = {}")
    step_with_a_graph(job)
    with pytest.raises(rf.Stopped):
        job.step(float("nan"))


def test_inductors_graphs_are_known_before_their_first_replay():
    trees = types.SimpleNamespace(get_manager=lambda _device, create_if_none_exists: object())
    job = Job()
    with (
        mock.patch.dict(sys.modules, {"torch._inductor.cudagraph_trees": trees}),
        pytest.raises(rf.InputError, match="reduce-overhead"),
    ):
        job.step()


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:, 3:9],
        lambda x: x.T[::2],
        lambda x: x[2:3, 1:].expand(5, -1),
        lambda x: x.flatten()[1:].unfold(0, 4, 2),
        lambda x: x[2, 5],
        lambda x: x[:, 4:4],
        lambda x: x.bfloat16()[:, 1::3],
        lambda x: (x > 0)[1:, 1:],
    ],
)
def test_a_view_reaches_the_auditor_with_its_strides_and_alignment(view):
    sent = view(torch.randn(6, 11))
    received = unpack(*pack(copy_of(sent), CPU))
    assert torch.equal(received, sent)
    assert (received.stride(), received.data_ptr() % 64) == (sent.stride(), sent.data_ptr() % 64)


def test_columns_of_a_whole_data_set_are_not_sent_with_it():
    sent = torch.arange(4 * 2_000_003, dtype=torch.int32).view(4, -1)[:, 5:13]
    header, payload = pack(copy_of(sent), CPU)
    received = unpack(header, payload)
    assert torch.equal(received, sent)
    assert payload.numel() < 1000
    assert not received.is_contiguous()
    assert [row.data_ptr() % 64 for row in received] == [row.data_ptr() % 64 for row in sent]


def test_an_attribute_that_names_the_owners_gpu_stays_the_auditors():
    def model_on(gpu):
        model = torch.nn.Identity()
        model.gpu, model.place, model.longest = gpu, f"cuda:{gpu}", 10 * gpu
        return model, ModuleState(model, torch.device("cuda", gpu))

    (_, owner), (model, auditor) = model_on(1), model_on(2)
    with auditor.preserved():
        auditor.take_on(owner.attributes(), owner.buffers(), 1)
        assert (model.gpu, model.place, model.longest) == (2, "cuda:2", 10)
    assert model.longest == 20


@pytest.mark.parametrize(
    ("names", "environment", "expected"),
    [
        (INTERFACES, {}, "eth0"),
        ([*INTERFACES, "ib0"], {}, "ib0"),
        (["lo", "docker0"], {}, "docker0"),
        (INTERFACES, {"NCCL_SOCKET_IFNAME": "bond,eth1"}, "eth1"),
        (INTERFACES, {"NCCL_SOCKET_IFNAME": "=eth,eth10"}, "eth10"),
        (INTERFACES, {"NCCL_SOCKET_IFNAME": "^=lo,docker0,eth0"}, "eth1"),
        (INTERFACES, {"LOCAL_WORLD_SIZE": "8", "WORLD_SIZE": "8"}, "lo"),
        (INTERFACES, {"LOCAL_WORLD_SIZE": "8", "WORLD_SIZE": "16"}, "eth0"),
    ],
)
def test_gloo_gets_the_interface_that_nccl_takes(names, environment, expected):
    assert gloo.choose_interface(names, environment) == expected


def test_a_gloo_group_that_cannot_connect_names_the_cause(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "missing0")
        with pytest.raises(rf.RunError, match=r"interface missing0\. Set GLOO_SOCKET_IFNAME"):
            Job()
    finally:
        dist.destroy_process_group()
