"""Loss, gradients and whole training runs, against Hugging Face's models and torch.optim."""

import json
import subprocess

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM
from transformers.models.llama.modeling_llama import LlamaRMSNorm

NO_DROPOUT = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}


def gpt2(layers=2, width=64, heads=4, context=64, vocabulary=256, **more):
    config = GPT2Config(
        n_layer=layers,
        n_embd=width,
        n_head=heads,
        n_positions=context,
        vocab_size=vocabulary,
        bos_token_id=0,
        eos_token_id=0,
        **NO_DROPOUT,
        **more,
    )
    return GPT2LMHeadModel(config)


def llama(**changes):
    sizes = {
        "num_hidden_layers": 2,
        "hidden_size": 48,
        "intermediate_size": 70,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "vocab_size": 256,
        "max_position_embeddings": 64,
        "tie_word_embeddings": True,
    }
    return LlamaForCausalLM(LlamaConfig(**sizes | changes))


LLAMA_3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


def scrambled(model):
    """Gains of 1, biases of 0 and flat attention would hide mistakes."""
    torch.manual_seed(1)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return model


def loss_of(model, batch):
    logits = model(batch[0]).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[1].flatten())


def loss_and_gradients(model, batch, names):
    model.zero_grad()
    loss = loss_of(model, batch)
    loss.backward()
    parameters = {
        name.removeprefix("transformer.").removeprefix("model."): value
        for name, value in model.named_parameters()
    }
    assert sorted(names) == sorted(parameters)
    return loss.item(), [parameters[name].grad.flatten().clone() for name in names]


def errors_by_tensor(flat, expected):
    """The largest of any element, relative to the largest element of its tensor."""
    pieces = flat.split([tensor.numel() for tensor in expected])
    pairs = zip(pieces, expected, strict=True)
    return torch.stack([(a - b).abs().max() / b.abs().max() for a, b in pairs])


def largest_error(flat, expected):
    return errors_by_tensor(flat, expected).max().item()


@pytest.mark.parametrize(
    ("family", "sizes"),
    [
        (gpt2, {}),
        (gpt2, {"layers": 3, "width": 42, "heads": 3, "context": 37, "vocabulary": 301}),
        (gpt2, {"tie_word_embeddings": False}),
        (llama, {}),
        (llama, {"tie_word_embeddings": False, "num_key_value_heads": 4, "rms_norm_eps": 0.01}),
        (llama, {"head_dim": 22, "num_key_value_heads": 1, "rope_parameters": LLAMA_3_ROPE}),
    ],
)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 5e-2)])
def test_loss_and_every_gradient(dump, tmp_path, family, sizes, precision, tolerance):
    model = scrambled(family(**sizes))
    model.save_pretrained(tmp_path / "model", max_shard_size="1GB" if family is gpt2 else "40KB")
    assert (tmp_path / "model/model.safetensors.index.json").exists() == (family is llama)
    ours = dump(f"model.weights = 'model'\nmodel.precision = '{precision}'")
    for rank, batch in enumerate(ours.batches[0]):
        loss, gradients = loss_and_gradients(model, batch, ours.names)
        error = largest_error(ours.gradients[0, rank], gradients)
        print(f"largest error of a gradient: {error:.1e}")
        assert ours.losses[0, rank].item() == pytest.approx(loss, rel=tolerance)
        assert error < tolerance


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "openai-community/gpt2"])
def test_published_weights_on_real_tokens(dump, root, tmp_path, name):
    try:
        folder = snapshot_download(
            name, allow_patterns=["model.safetensors", "config.json", "tokenizer.json"]
        )
    except LocalEntryNotFoundError as error:
        pytest.skip(f"huggingface.co cannot be reached: {error}")
    tokens = AutoTokenizer.from_pretrained(folder).encode((root / "LICENSE").read_text()[:3000])
    np.array(tokens, np.uint16).tofile(tmp_path / "train.bin")
    # The file alone, with no config.json beside it and no size in the scenario.
    (tmp_path / "alone.safetensors").symlink_to(f"{folder}/model.safetensors")
    ours = dump(
        "model.weights = 'alone.safetensors'\ndata.path = 'train.bin'", ranks=1, micro_batch=1
    )
    model = GPT2LMHeadModel.from_pretrained(folder, **NO_DROPOUT)
    # These weights are so ill-conditioned that PyTorch's own fp32 gradients are off by far more
    # than 1e-4. So both are measured against its fp64.
    loss, single = loss_and_gradients(model, ours.batches[0, 0], ours.names)
    _, double = loss_and_gradients(model.double(), ours.batches[0, 0], ours.names)
    our_error = largest_error(ours.gradients[0, 0], double)
    their_error = largest_error(torch.cat(single), double)
    print(f"against fp64: ringfault {our_error:.1e}, PyTorch's fp32 {their_error:.1e}")
    assert ours.losses[0, 0].item() == pytest.approx(loss, rel=1e-4)
    assert our_error < 3 * their_error < 0.05


def test_published_smollm2_on_real_tokens(dump, root, tmp_path, monkeypatch):
    try:
        folder = snapshot_download(
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            allow_patterns=["model.safetensors", "config.json", "tokenizer.json"],
        )
    except LocalEntryNotFoundError as error:
        pytest.skip(f"huggingface.co cannot be reached: {error}")
    text = (root / "LICENSE").read_text()[:3000]
    tokens = Tokenizer.from_file(f"{folder}/tokenizer.json").encode(text).ids
    np.array(tokens, np.uint16).tofile(tmp_path / "train.bin")
    ours = dump(
        f"model.weights = '{folder}'\nmodel.recompute = true\ndata.path = 'train.bin'",
        ranks=1,
        micro_batch=1,
    )
    model = LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    loss, single = loss_and_gradients(model, ours.batches[0, 0], ours.names)
    # Hugging Face's norm computes in fp32 whatever the model's type.
    monkeypatch.setattr(
        LlamaRMSNorm,
        "forward",
        lambda self, x: torch.rms_norm(x, x.shape[-1:], self.weight, self.variance_epsilon),
    )
    _, double = loss_and_gradients(model.double(), ours.batches[0, 0], ours.names)
    our_errors = errors_by_tensor(ours.gradients[0, 0], double)
    their_errors = errors_by_tensor(torch.cat(single), double)
    for name, errors in (("ringfault", our_errors), ("PyTorch's fp32", their_errors)):
        print(f"{name} against fp64: {errors.max():.1e}, and {errors.median():.1e} in the median")
    assert ours.losses[0, 0].item() == pytest.approx(loss, rel=1e-4)
    assert our_errors.median() < 3 * their_errors.median()
    # The last norms' gains follow a sum over 49,152 tokens, which we take as one chain.
    assert our_errors.max() < 1e-2


def test_a_saved_llama_loads_here_and_in_pytorch(run, tmp_path):
    text = b"the quick brown fox jumps over the lazy dog. " * 100
    (tmp_path / "text").write_bytes(text)
    start = scrambled(llama(rope_parameters=LLAMA_3_ROPE))
    start.save_pretrained(tmp_path / "start")
    (tmp_path / "end").mkdir()
    saved = tmp_path / "end/model.safetensors"
    changes = {"train.steps": 3, "data.path": tmp_path / "text", "data.held_out": 0}
    weights = {"model.weights": tmp_path / "start"}
    first = run("/dev/null", changes | weights, ["--save-weights", saved])
    # The file alone knows its heads and its rotary positions.
    again = run("/dev/null", changes | {"model.weights": saved, "train.learning_rate": 1e-30})
    assert again["held_out_loss"] == pytest.approx(first["held_out_loss"], rel=1e-6)
    start.config.save_pretrained(tmp_path / "end")
    model, report = LlamaForCausalLM.from_pretrained(tmp_path / "end", output_loading_info=True)
    assert not any(report.values())
    window = torch.tensor([list(text[-65:])])
    loss = loss_of(model, (window[:, :-1], window[:, 1:])).item()
    assert first["held_out_loss"] == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize(
    "feature",
    [
        {"model_type": "mistral"},
        {"hidden_act": "gelu"},
        {"attention_bias": True},
        {"mlp_bias": True},
        {"attention_dropout": 0.1},
        {"sliding_window": 16},
        {"quantization_config": {"bits": 4}},
        {"num_hidden_layers": 3},
        {"tie_word_embeddings": False},
        {"rope_scaling": {"type": "linear", "factor": 2.0}},
        {"rope_parameters": {"rope_type": "yarn", "factor": 2.0}},
    ],
    ids=lambda feature: next(iter(feature)),
)
def test_refuses_by_name_what_its_llama_lacks(program, tmp_path, feature):
    llama().save_pretrained(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | feature))
    command = [program, "run", "/dev/null", f"--set=model.weights={tmp_path}"]
    done = subprocess.run(command, capture_output=True, text=True)
    key, value = next(iter(feature.items()))
    assert done.returncode == 2
    assert f"config.json: {next(iter(value)) if key.startswith('rope') else key}" in done.stderr


def test_training_follows_adamw_with_clipping(dump, tmp_path):
    ours = dump("train.weight_decay = 0.1\ntrain.bucket_size = '50KB'", ranks=3, steps=20)
    initial = load_file(tmp_path / "initial.safetensors")
    model = gpt2()
    model.transformer.load_state_dict(initial)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, weight_decay=0.1)
    norms = []
    for batches, losses in zip(ours.batches, ours.losses, strict=True):
        optimizer.zero_grad()
        loss = torch.stack([loss_of(model, batch) for batch in batches]).mean()
        loss.backward()
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0))
        optimizer.step()
        assert losses.mean().item() == pytest.approx(loss.item(), rel=1e-5)
    assert max(norms) > 1, "clipping was never needed"
    final = load_file(tmp_path / "final.safetensors")
    for name, expected in model.transformer.state_dict().items():
        moved = (expected - initial[name]).norm()
        assert (final[name] - expected).norm() < 1e-3 * moved, name


def test_saved_weights_load_in_pytorch(run, tmp_path):
    # With the least held out, that is the last window of the text.
    text = b"the quick brown fox jumps over the lazy dog. " * 100
    (tmp_path / "text").write_bytes(text)
    changes = {"train.steps": 30, "data.path": tmp_path / "text", "data.held_out": 0}
    result = run("/dev/null", changes, ["--save-weights", tmp_path / "model.safetensors"])
    gpt2().config.save_pretrained(tmp_path)
    model, report = GPT2LMHeadModel.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    window = torch.tensor([list(text[-65:])])
    loss = loss_of(model, (window[:, :-1], window[:, 1:])).item()
    assert result["held_out_loss"] == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_reads_other_float_types_and_a_tied_copy(dump, tmp_path, dtype):
    model = scrambled(gpt2()).to(dtype)
    stored = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    assert "lm_head.weight" in stored
    save_file(stored, tmp_path / "w.safetensors")
    dump("model.weights = 'w.safetensors'")
    for name, tensor in load_file(tmp_path / "initial.safetensors").items():
        assert torch.equal(tensor, stored[f"transformer.{name}"].float()), name


@pytest.mark.parametrize(
    ("settings", "keep_config", "cause"),
    [
        ({"tie_word_embeddings": False}, True, "differs from 'wte.weight'"),
        ({"activation_function": "relu"}, True, "activation_function"),
        ({"width": 32}, False, "model.heads: must be given"),
    ],
)
def test_refuses_a_model_that_it_would_get_wrong(program, tmp_path, settings, keep_config, cause):
    gpt2(**settings).save_pretrained(tmp_path)
    if not keep_config:
        (tmp_path / "config.json").unlink()
    command = [
        program,
        "run",
        "/dev/null",
        f"--set=model.weights={tmp_path}",
        "--set=model.tied=true",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert cause in done.stderr
