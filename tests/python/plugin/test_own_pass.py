"""`matmul`, `recompute` and `attention` on PyTorch's operators, in one process.

The faults lie in the operators' kernels. Healthy results are PyTorch's own.
"""

import contextlib
import functools
import gc
import math
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import ringfault.torch as rf
from ringfault.torch.checks.own_pass import factors

sys.path.append(str(Path(__file__).resolve().parents[1] / "gpu/gpu_jobs"))
from llama_layouts import bad_kernel

CPU = torch.device("cpu")
F32, BF16, F16 = torch.float32, torch.bfloat16, torch.float16
FLASH = "_scaled_dot_product_flash_attention_for_cpu_backward"


def records_of(work, *changes, steps=1):
    """`work` runs in the forward pass of a step, and may return a further loss."""
    model, records = torch.nn.Linear(2, 2), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    settings = [
        "recovery.enabled=false",
        "checks.matmul={}",
        "checks.attention={}",
        "checks.recompute={}",
    ]
    guard = rf.Guard(
        model, optimizer, changes=[*settings, "guard.budget=1", *changes], on_record=records.append
    )

    def loss():
        further = work()
        return model.bias.sum() + (0 if further is None else further.float().sum())

    for _ in range(steps):
        guard.loss(loss).backward()
        optimizer.step()
    guard.close()
    return records


def alarms_in(records):
    return [(alarm.step, alarm.check, alarm.ranks) for record in records for alarm in record.alarms]


def zero_the_largest(result):
    result = result.data
    result[torch.unravel_index(result.abs().argmax(), result.shape)] = 0


def normal(*shape, dtype=F32):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def over_its_addend(make):
    out = make(150, 24)
    torch.addmm(out, make(150, 40), make(40, 24), out=out)


def grouped(a, b):
    return torch._grouped_mm(a, b, torch.tensor([24, 24, 96, 128], dtype=torch.int32))


SIGNS = torch.tensor([1.0, -1]).repeat(128)[:, None]
ONE, THREE, GROUPS = 150 * 40 * 24, 3 * 20 * 40 * 24, 128 * 32 * 16
# By name: the operator, its multiplications, and its call, which is given what makes a tensor.
PRODUCTS = {
    "plain": ("mm", ONE, lambda x: x(150, 40) @ x(40, 24)),
    "transposed": ("mm", ONE, lambda x: x(40, 150).T @ x(24, 40).T),
    "with gaps": ("mm", ONE, lambda x: x(150, 80)[:, ::2] @ x(40, 30)[:, :24]),
    "bias": ("addmm", ONE, lambda x: functional.linear(x(150, 40), x(24, 40), x(24))),
    "scaled": ("addmm", ONE, lambda x: x(150, 24).addmm(x(150, 40), x(40, 24), beta=-3, alpha=0.3)),
    "over its addend": ("addmm", ONE, over_its_addend),
    "batched": ("bmm", THREE, lambda x: x(3, 20, 40) @ x(3, 40, 24)),
    "with a mask": ("baddbmm", THREE, lambda x: x(20, 24).baddbmm(x(3, 20, 40), x(3, 40, 24))),
    "groups of rows": ("_grouped_mm", GROUPS, lambda x: grouped(x(128, 32), x(4, 32, 16))),
    "groups of columns": ("_grouped_mm", GROUPS, lambda x: grouped(x(4, 16, 32), x(32, 128))),
    "groups of depth": ("_grouped_mm", GROUPS, lambda x: grouped(x(32, 128), x(128, 16))),
}


@pytest.mark.parametrize("dtype", [F32, BF16, F16])
@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_is_right_until_one_element_is_zeroed(name, dtype):
    operator, multiplications, product = PRODUCTS[name]

    def work():
        product(functools.partial(normal, dtype=dtype))

    (healthy,) = records_of(work)
    assert healthy.alarms == []
    assert 0 < healthy.scores["matmul"] < 1
    assert healthy.checked_arithmetic == healthy.arithmetic == 2 * multiplications
    with bad_kernel(operator, CPU, zero_the_largest):
        assert alarms_in(records_of(work)) == [(1, "matmul", [0])]


@pytest.mark.parametrize("name", [name for name in PRODUCTS if name.startswith("groups")])
def test_groups_whose_ends_lie_on_a_gpu_are_checked_as_far_as_they_fit(name):
    def work():
        PRODUCTS[name][2](functools.partial(normal, dtype=BF16))

    def spoil(result):
        zero_the_largest(result[0] if result.dim() == 3 else result[:16, :16])

    with mock.patch.object(factors, "is_on_the_host", return_value=False):
        (healthy,) = records_of(work)
        with bad_kernel("_grouped_mm", CPU, spoil):
            assert alarms_in(records_of(work)) == [(1, "matmul", [0])]
    # The third group has 72 of the 128, and the window is 64.
    checked = 128 - 72 if name == "groups of depth" else 128 - 8
    assert (healthy.alarms, healthy.checked_arithmetic / healthy.arithmetic) == ([], checked / 128)


def test_the_worst_of_many_products_is_the_one_that_is_confirmed():
    def spoil(result):
        result.data[300, 0, 0] += 1
        result.data[600, 0, 0] += 1e-3

    with bad_kernel("bmm", CPU, spoil):
        records = records_of(lambda: normal(700, 4, 4) @ normal(700, 4, 4) * 0)
    assert alarms_in(records) == [(1, "matmul", [0])]


@pytest.mark.parametrize(("before", "after"), [(0, 300), (6, 300), (6, 0)])
def test_sound_suspects_with_higher_scores_hide_no_error(before, after):
    a, b = normal(64, 1) * 1e3 + normal(64, 256) * 1e-3, SIGNS

    def spoil(result):
        result.data[3, 1] += 0.2

    def work(is_faulty):
        for _ in range(before):
            a @ b
        if is_faulty:
            with bad_kernel("mm", CPU, spoil):
                normal(64, 256) @ normal(256, 8)
        for _ in range(after):
            a @ b

    (sound,) = records_of(lambda: work(False))
    assert (sound.alarms, sound.scores["matmul"]) == ([], 1)
    assert alarms_in(records_of(lambda: work(True))) == [(1, "matmul", [0])]


def test_the_sound_products_that_receive_a_huge_error_do_not_hide_it():
    for seed in range(10):
        torch.manual_seed(seed)
        layers = [torch.nn.Linear(128, 128, bias=False, dtype=BF16) for _ in range(4)]
        model, records = torch.nn.Sequential(*layers), []
        optimizer = torch.optim.SGD(model.parameters(), 0)
        fault = f"""faults = [{{site = "unit", tensor = "3", during = "backward", kind = "set", \
            value = 1e25, count = 2, step = 3, stream = {seed}}}]"""
        with rf.Injector(model, optimizer, text=fault):
            settings = "checks.matmul = {}\nguard.budget = 1\nrecovery.enabled = false"
            guard = rf.Guard(model, optimizer, text=settings, on_record=records.append)
            for _ in range(3):
                batch = torch.randn(128, 128).bfloat16()
                guard.loss(lambda m, x: m(x).float().square().mean(), model, batch).backward()
                optimizer.step()
                optimizer.zero_grad()
            guard.close()
        assert alarms_in(records) == [(3, "matmul", [0])], seed


@pytest.mark.parametrize("tokens", [8, 16, 24])
@pytest.mark.parametrize("outputs", [16, 24])
def test_an_alarm_says_which_of_a_layers_gradients_is_wrong(tokens, outputs):
    for name in ("input", "weight"):
        model, records = torch.nn.Sequential(torch.nn.Linear(16, outputs, bias=False)), []
        optimizer = torch.optim.SGD(model.parameters(), 0)
        batch, scales = normal(tokens, 16).requires_grad_(), normal(2, tokens, outputs)[0]
        right = scales @ model[0].weight.detach() if name == "input" else scales.T @ batch.detach()

        def spoil(result, right=right):
            if result.shape == right.shape and torch.allclose(result, right, atol=1e-4):
                zero_the_largest(result)

        settings = "checks.matmul = {}\nguard.budget = 1\nrecovery.enabled = false"
        guard = rf.Guard(model, optimizer, text=settings, on_record=records.append)
        with bad_kernel("mm", CPU, spoil):
            guard.loss(lambda m, x, s: (m(x) * s).sum(), model, batch, scales).backward()
        optimizer.step()
        guard.close()
        assert records[0].alarms[0].evidence.startswith(f"the {name} gradient of 0 ")


@pytest.mark.parametrize("depth", [1024, 16384, 131072])
def test_an_error_of_the_results_own_size_is_confirmed_at_any_depth(depth):
    def spoil(result):
        result.data[3, 1] += 0.5 * math.sqrt(depth)

    with bad_kernel("mm", CPU, spoil):
        records = records_of(lambda: normal(8, depth) @ normal(depth, 4) * 0)
    assert alarms_in(records) == [(1, "matmul", [0])]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (normal(64, 256), torch.ones(256, 8) * SIGNS),
        (normal(64, 1) * 1e3 + normal(64, 256) * 1e-3, SIGNS),
        ((normal(64, 32) * 200).half(), (normal(32, 8) * 200).half()),
        ((normal(64, 32) * 1e-4).half(), (normal(32, 8) * 1e-4).half()),
        (normal(64, 32) * 1e25, normal(32, 8) * 1e25),
        (torch.full((64, 32), math.nan), normal(32, 8)),
    ],
    ids=["signs", "cancelling", "fp16 overflow", "fp16 underflow", "overflow", "NaN"],
)  # fmt: skip
def test_what_rounding_or_the_data_explains_is_no_alarm(a, b):
    def work():
        a @ b

    assert alarms_in(records_of(work)) == []


def test_partial_sums_in_bf16_are_no_alarm():
    """As cuBLAS may add up the parts of a split product."""
    a, b = normal(256, 2048, dtype=BF16), normal(2048, 16, dtype=BF16)
    parts = [x.float() @ y.float() for x, y in zip(a.split(64, 1), b.split(64), strict=True)]

    def work():
        a @ b

    with bad_kernel(
        "mm", CPU, lambda result: result.data.copy_(sum(part.to(BF16) for part in parts))
    ):
        (record,) = records_of(work)
    assert (record.alarms, record.scores["matmul"]) == ([], 1)


def attention(dtype, kv_heads=4, keys=48, **options):
    shapes = (2, 48, 4, 16), (2, keys, kv_heads, 16), (2, keys, kv_heads, 16)
    q, k, v = (
        normal(i + 1, *shape, dtype=dtype)[0].requires_grad_().transpose(1, 2)
        for i, shape in enumerate(shapes)
    )
    out = functional.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)
    return out * normal(*out.shape, dtype=dtype)


# The second sequence is padded on the left, so that its first queries have no key.
PADDED = torch.ones(48, 48, dtype=torch.bool).tril() & (
    torch.arange(48) >= torch.tensor([0, 9])[:, None, None, None]
)
ATTENTIONS = {
    "causal": {"is_causal": True},
    "grouped": {"is_causal": True, "kv_heads": 2, "scale": 0.1},
    "cross": {"keys": 20, "kv_heads": 1},
    "bias for each head": {"attn_mask": normal(4, 48, 48)[None], "kv_heads": 2},
}


@pytest.mark.parametrize("dtype", [F32, BF16])
@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_is_right_until_one_element_of_a_gradient_is_wrong(name, dtype):
    (healthy,) = records_of(lambda: attention(dtype, **ATTENTIONS[name]))
    assert (healthy.alarms, 0 < healthy.scores["attention"] < 1) == ([], True)
    # With no threshold the CPU computes a head again, and must find all of PyTorch's results right.
    records = records_of(
        lambda: attention(dtype, **ATTENTIONS[name]), "checks.attention.threshold=0"
    )
    assert alarms_in(records) == []
    for gradient in range(3):
        with bad_kernel(FLASH, CPU, lambda results, i=gradient: zero_the_largest(results[i])):
            records = records_of(lambda: attention(dtype, **ATTENTIONS[name]))
        assert alarms_in(records) == [(1, "attention", [0])]


def test_attention_that_rests_on_its_first_key_is_not_suspect():
    """As in trained models. The gradients are then small beside the roundings inside the kernel."""

    def work():
        q, k, v = (normal(i, 2, 8, 128, 64)[0] for i in (1, 2, 3))
        q[..., 0], k[:, :, 0, 0] = 8, 16
        q, k, v = (each.to(BF16).requires_grad_() for each in (q, k, v))
        out = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return out * normal(*out.shape, dtype=BF16)

    assert 0 < records_of(work)[0].scores["attention"] < 1


@pytest.mark.parametrize("dtype", [F32, BF16])
@pytest.mark.parametrize("masked", [-math.inf, torch.finfo(BF16).min])
def test_queries_without_any_key_are_no_alarm(dtype, masked):
    mask = torch.where(PADDED, 0, masked).to(dtype)
    (record,) = records_of(lambda: attention(dtype, attn_mask=mask))
    assert (record.alarms, record.scores["attention"]) == ([], 1)


def test_attention_over_a_part_of_the_keys_is_left_alone():
    """Ring attention gives the kernel the output of the whole softmax, and some of its keys."""
    q, k, v = (normal(i, 1, 2, 32, 16)[0] for i in (1, 2, 3))

    def work():
        out, logarithms = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, k, v)
        part = q, q, k[:, :, :16], v[:, :, :16], out, logarithms.clone(), 0.0, False
        getattr(torch.ops.aten, FLASH)(*part)

    (record,) = records_of(work)
    assert (record.alarms, record.checked_arithmetic, record.arithmetic > 0) == ([], 0, True)


def test_attention_is_checked_although_a_compiler_has_copied_its_logarithms():
    q, k, v = (normal(i, 1, 2, 32, 16)[0] for i in (1, 2, 3))

    def work():
        out, logarithms = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, k, v)
        getattr(torch.ops.aten, FLASH)(q, q, k, v, out, logarithms.clone(), 0.0, False)

    with bad_kernel(FLASH, CPU, lambda results: zero_the_largest(results[0])):
        assert alarms_in(records_of(work)) == [(1, "attention", [0])]


def checkpointed(is_reentrant, block=lambda x: (functional.silu(x) * 2).sin().cos()):
    return lambda: checkpoint(block, normal(8, 8).requires_grad_(), use_reentrant=is_reentrant)


@pytest.mark.parametrize("is_reentrant", [False, True])
@pytest.mark.parametrize("call", [2, 3], ids=["first pass", "second pass"])
def test_a_block_whose_passes_differ_is_blamed(is_reentrant, call):
    calls = []

    def spoil(result):
        calls.append(None)
        if len(calls) == call + 1:
            zero_the_largest(result)

    with bad_kernel("silu", CPU, spoil):
        records = records_of(checkpointed(is_reentrant), steps=3)
    assert [record.scores["recompute"] for record in records] == [0, 1, 0]
    assert alarms_in(records) == [(2, "recompute", [0])]


def test_a_block_that_never_repeats_its_bits_is_left_out():
    draws = iter(range(1, 100))
    records = records_of(checkpointed(False, lambda x: (x * next(draws)).sin().cos()), steps=3)
    assert [(record.alarms, "recompute" in record.scores) for record in records] == [
        ([], False)
    ] * 3


def test_a_given_sample_checks_each_product_once_in_its_turn():
    def work():
        for width in (1, 2, 4, 8):
            torch.ones(1, 1) @ torch.ones(1, width)

    records = records_of(work, "guard.budget=0.01", "checks.matmul.sample=0.25", steps=4)
    assert sorted(record.checked_arithmetic for record in records) == [2, 4, 8, 16]


def test_what_no_check_covers_is_named_and_counted(capsys, tmp_path, request):
    class Elsewhere(torch.nn.Module):
        """It multiplies without any of PyTorch's products, as a Triton kernel does."""

        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(normal(16, 48))

        def forward(self, x):
            return (x[:, :, None] * self.weight).sum(1)

    # This hides the models of other tests from the guard.
    gc.freeze()
    request.addfinalizer(gc.unfreeze)
    model = torch.nn.Sequential(torch.nn.Linear(16, 16, bias=False), Elsewhere())
    optimizer, one = torch.optim.SGD(model.parameters()), torch.ones(())
    narrow = normal(16, 16).to(torch.float8_e4m3fn)
    with contextlib.closing(rf.attach(state_dir=tmp_path, changes=["guard.budget=1"])) as guard:
        torch._scaled_mm(narrow, narrow.T, one, one, out_dtype=F32)
        model(normal(16, 16)).sum().backward()
        optimizer.step()
    said = capsys.readouterr().err
    assert "not covered: fp8 and fp4 products" in said
    assert "not covered: the products with 1.weight, which bypass" in said
    # Two of three equal products were checked, and three quarters of the weights had none.
    assert guard.checked_share == pytest.approx(2 / 3 / 4)
