"""Faults inside a pass, eager and compiled, against tensors that the test corrupts itself."""

import json
import subprocess

import pytest
import torch
from small_llama import Llama, batch, differing, fault, one_pass
from torch import nn

import ringfault.torch as rf
from ringfault.torch import operators, taps

ONE_ELEMENT = {"site": "unit", "kind": "set", "value": 9.0, "run": 1, "count": 1, "index": 65}


def test_a_unit_has_the_elements_and_bits_that_it_has_in_the_program(program, tmp_path):
    keys = {"tensor": "mlp.c_fc", "during": "forward", "units": 3, "kind": "random", "count": 2}
    text = "seed = 5\n" + fault(site="unit", **{**keys, "tensor": "h.0.mlp.c_fc"})
    run = "[train]\nsteps = 2\nmicro_batch = 2\n[recovery]\nenabled = false"
    (tmp_path / "s.toml").write_text(text + run)
    printed = subprocess.check_output([program, "run", tmp_path / "s.toml", "--json"])
    model = nn.Sequential()
    model.mlp = nn.Sequential()
    model.mlp.c_fc = nn.Linear(64, 256)
    with rf.Injector(model, None, text="seed = 5\n" + fault(site="unit", **keys)) as faults:
        output = model(torch.ones(2, 64, 64)).flatten()
    expected = json.loads(printed)["injections"]
    assert len(expected) >= 32
    assert [hit.index for hit in faults.injections] == [hit["index"] for hit in expected]
    finite = [hit for hit in expected if isinstance(hit["after"], float)]
    assert torch.equal(
        output[[hit["index"] for hit in finite]], torch.tensor([hit["after"] for hit in finite])
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_a_unit_owns_every_nth_tile_of_batched_and_grouped_products(dtype):
    class Products(nn.Module):
        def forward(self, a, b):
            into = torch.empty(128, 128, dtype=dtype)
            torch.mm(a.flatten(0, 1), b[0], out=into)
            ends = torch.tensor([64, 128], dtype=torch.int32)
            return into, a @ b, torch._grouped_mm(a.flatten(0, 1), b, ends)

    a, b = torch.ones(2, 64, 8, dtype=dtype), torch.ones(2, 8, 128, dtype=dtype)
    b[:, :, 64:] = 2
    keys = {"units": 3, "unit": 0, "index": 0, "stride": 32, "lifetime": "permanent"}
    model, expected = Products(), a.flatten(0, 1) @ b[0]
    # Of the tiles 0 and 3, only the second has values as large as 16.
    for column in (64, 96):
        expected[64::32, column : column + 4] *= -1
    text = fault(site="unit", bit=8 * dtype.itemsize - 1, min_magnitude=10, **keys)
    with rf.Injector(model, None, text=text) as faults:
        outputs = model(a, b)
        assert (a @ b).min() == 8, "a product outside the model's pass is left alone"
    assert all(torch.equal(output.view(128, 128), expected) for output in outputs)
    assert (faults.tallies[0].firings, faults.tallies[0].changed) == (3, 48)


def test_a_unit_that_is_drawn_has_a_tile_in_every_product():
    for stream in range(5):
        model = nn.Sequential(nn.Linear(8, 512), nn.Linear(512, 8))
        text = fault(site="unit", lifetime="permanent", kind="zero", stream=stream)
        with rf.Injector(model, None, text=text) as faults:
            model(torch.ones(4, 8)).sum().backward()
        assert {hit.tensor for hit in faults.injections} == {f"product.{n}" for n in range(5)}


def test_once_strikes_the_first_product_beneath_a_wrapper_that_is_older(ringfault_faults):
    model, seen = Llama(), []
    wrapping = operators.Wrapping(["aten::mm"], lambda _, run: seen.append(run()) or seen[-1])
    faults = ringfault_faults(model, None, text=fault(**ONE_ELEMENT))
    one_pass(model)
    wrapping.remove()
    assert [(hit.tensor, hit.index) for hit in faults.injections] == [("product.0", 97)]
    assert [i for i, product in enumerate(seen) if (product == 9).any()] == [0]


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("reentrant", [False, True])
def test_each_product_of_a_module_is_told_apart(reentrant, autocast):
    """All three products of `out` are 32 x 32, so their shapes cannot tell them apart."""

    def run(**keys):
        model = Llama(reentrant)
        text = fault(**ONE_ELEMENT, **keys) if keys else ""
        with rf.Injector(model, None, text=text) as faults:
            with torch.autocast("cpu", enabled=autocast):
                loss = model(batch())
            loss.backward()
        assert [hit.tensor for hit in faults.injections] == ([keys["tensor"]] if keys else [])
        return loss.item(), {name: p.grad for name, p in model.named_parameters()}

    name = "layers.1.attention.out"
    loss, healthy = run()
    assert run(tensor=name, during="forward")[0] != loss
    same, gradients = run(tensor=name, during="recomputed")
    assert same == loss
    assert "layers.1.up.weight" in differing(gradients, healthy)
    gradients = run(tensor=name, during="weight_gradient")[1]
    assert differing(gradients, healthy) == {f"{name}.weight"}
    assert gradients[f"{name}.weight"][1, 1] == 9
    changed = differing(run(tensor=name, during="backward")[1], healthy)
    assert "layers.1.attention.qkv.weight" in changed
    assert f"{name}.weight" not in changed


def test_a_unit_strikes_attention_and_its_three_gradients(ringfault_faults):
    model, seen = Llama(layers=1), {}
    attention = model.layers[0].attention
    attention.out.register_forward_pre_hook(lambda _, x: seen.update(context=x[0]))
    attention.qkv.register_full_backward_pre_hook(lambda _, g: seen.update(qkv=g[0]))
    keys = {**ONE_ELEMENT, "count": "all", "stride": 32, "units": 1, "lifetime": "permanent"}
    ringfault_faults(model, None, text=fault(tensor="*.attention", **keys))
    one_pass(model)
    assert (seen["context"].flatten(0, 1) == 9).nonzero().tolist() == [[1, 1]]
    assert (seen["qkv"].flatten(0, 1) == 9).nonzero().tolist() == [[1, 1], [1, 33], [1, 65]]


def with_saved_input_set(model, layer):
    """The pass in which element 5 of the layer's input becomes 9 after the forward pass."""
    inputs = []
    layer.register_forward_pre_hook(lambda _, x: inputs.append(x[0]))
    loss = model(batch())
    inputs[0].data.view(-1)[5] = 9
    loss.backward()
    return loss.item(), {name: p.grad for name, p in model.named_parameters()}


@pytest.mark.parametrize("reentrant", [None, False, True])
@pytest.mark.parametrize("tensor", ["layers.1", "layers.1.norm1"])
def test_a_saved_input_changes_between_the_passes(ringfault_faults, reentrant, tensor):
    model, twin = Llama(reentrant), Llama(reentrant)
    text = fault(site="saved", tensor=tensor, index=5, kind="set", value=9.0)
    ringfault_faults(model, None, text=text)
    (loss, gradients), (healthy_loss, healthy) = one_pass(model), one_pass(Llama(reentrant))
    assert loss == healthy_loss
    assert differing(gradients, healthy)
    assert not differing(gradients, with_saved_input_set(twin, twin.layers[1])[1])


def test_under_autocast_the_saved_copy_is_struck(ringfault_faults):
    model, inputs = nn.Sequential(nn.Linear(3, 2)), torch.ones(1, 3)
    faults = ringfault_faults(model, None, text=fault(site="saved", index=1, bit=15))
    with torch.autocast("cpu"):
        model(inputs).sum().backward()
    assert model[0].weight.grad.tolist() == [[1, -1, 1]] * 2
    assert (inputs.tolist(), faults.tallies[0].first_shift) == ([[1, 1, 1]], 2)


def test_a_fault_that_names_no_module_draws_one_that_fits_its_site():
    def drawn(site):
        text = "".join(fault(site=site, stream=stream) for stream in range(60))
        with rf.Injector(Llama(), None, text=text) as faults:
            return {tally.tensor for tally in faults.tallies}

    assert drawn("saved") == {"layers.0", "layers.1"}
    parts = {f"layers.{n}.{part}" for n in (0, 1) for part in ("norm1", "norm2", "act")}
    assert drawn("nonlinear") == parts | {"norm"}


@pytest.mark.parametrize("during", ["forward", "recomputed"])
def test_a_norm_is_wrong_in_one_of_its_two_passes(ringfault_faults, during):
    model, seen = Llama(False), []
    model.layers[0].up.register_forward_pre_hook(lambda _, x: seen.append(x[0].flatten()[3] == 9))
    keys = {"index": 3, "kind": "set", "value": 9.0, "lifetime": "permanent"}
    ringfault_faults(
        model, None, text=fault(site="nonlinear", tensor="0.norm2", during=during, **keys)
    )
    one_pass(model)
    assert seen == [during == "forward", during == "recomputed"]


def test_a_gradient_changes_in_its_own_memory_and_unseen(ringfault_faults):
    model, seen = nn.Linear(4, 1), []
    ringfault_faults(model, None, text=fault(tensor="weight", index=2, kind="zero"))
    order = taps.HookOrder
    for place in (order.AS_PRODUCED, order.SCRIPT):
        taps.on_gradient(model.weight, lambda g: seen.append((g, g._version, g.tolist())), place)
    # The gradient of a sum is one number, seen four times.
    model.weight.sum().backward()
    assert (seen[0][0] is seen[1][0], seen[0][1] == seen[1][1]) == (True, True)
    assert [values for *_, values in seen] == [[[1, 1, 1, 1]], [[1, 1, 0, 1]]]


def test_a_step_ends_when_all_optimizers_have_stepped(ringfault_faults):
    model = nn.Linear(2, 2)
    optimizers = [torch.optim.SGD([model.weight]), torch.optim.Adam([model.bias])]
    text = fault(site="optimizer", tensor="bias", state="exp_avg", index=0, step=3, kind="nan")
    ringfault_faults(model, optimizers, text=text)
    finite = []
    for _ in range(3):
        model(torch.ones(2)).sum().backward()
        for optimizer in optimizers:
            optimizer.step()
        finite.append(bool(model.bias.isfinite().all()))
    assert finite == [True, True, False]


@pytest.mark.parametrize("whole", [True, False], ids=["model", "blocks"])
def test_compiled_code_is_struck_as_eager_code_is(whole):
    """The second block shares its graph with the first, and both were compiled without a fault."""
    keys = {"index": 5, "kind": "set", "value": 9.0}
    text = (
        fault(site="activation", tensor="layers.1.up", lifetime="permanent", **keys)
        + fault(site="nonlinear", tensor="layers.1.act", lifetime="permanent", **keys)
        + fault(site="backward", tensor="layers.1.down", **keys)
        + fault(site="gradient", tensor="head.weight", **keys)
        + fault(**ONE_ELEMENT, tensor="product.2")
        + ("" if whole else fault(site="saved", tensor="layers.1", **keys))
    )
    eager, model = Llama(False), Llama(False)
    options = {"backend": "aot_eager", "fullgraph": True}
    if whole:
        model = torch.compile(model, **options)
    else:
        for layer in model.layers:
            layer.compile(**options)
    one_pass(model)
    with rf.Injector(eager, None, text=text):
        loss, expected = one_pass(eager)
    with rf.Injector(model, None, text=text) as faults:
        compiled_loss, gradients = one_pass(model)
    assert [tally.changed for tally in faults.tallies] == [2, 2, 1, 1, 1] + [1] * (not whole)
    assert compiled_loss == pytest.approx(loss)
    torch.testing.assert_close(gradients, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"site": "unit", "scope": "software"}, "hardware"),
        ({"site": "unit", "part": "matrix"}, "fp32 products run on the vector units"),
        ({"site": "unit", "unit": 100}, "has no work"),
        ({"site": "unit", "tensor": "*.mlp.*"}, "matches no module"),
        ({"site": "unit", "stride": 65}, "stride"),
        ({"site": "nonlinear", "tensor": "head"}, 'no tensor "head"'),
        ({"site": "saved", "tensor": "layers.0.up"}, "a block saves only its own input"),
        ({"site": "saved", "during": "forward"}, "during"),
    ],
)
def test_what_cannot_be_struck_is_refused_by_name(keys, cause):
    model = Llama(False)
    with pytest.raises(rf.InputError, match=cause), rf.Injector(model, None, text=fault(**keys)):
        one_pass(model)


def test_compiled_code_hides_the_module_of_a_product():
    model = torch.compile(Llama(), backend="eager")
    with pytest.raises(rf.InputError, match=r"tensor: torch\.compile hides which module"):
        rf.Injector(model, None, text=fault(site="unit", tensor="head"))
