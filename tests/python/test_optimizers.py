"""Each update rule, fed ringfault's own gradients, against torch.optim or the published formula."""

import pytest
import torch
from safetensors.torch import load_file

RATE = 0.01
DECAY = {"weight_decay": 0.1}


class Formula:
    """An optimizer from a generator of weights, which is sent one gradient after another."""

    def __init__(self, rule, parameters, **settings):
        (self.weights,) = parameters
        self.steps = rule(self.weights.detach().clone(), **settings)
        next(self.steps)

    def step(self):
        self.weights.data = self.steps.send(self.weights.grad)


def lion(w, lr, weight_decay):
    """Chen et al. 2023, Symbolic Discovery of Optimization Algorithms."""
    m = torch.zeros_like(w)
    while True:
        g = yield w
        w = w - lr * (torch.sign(0.9 * m + 0.1 * g) + weight_decay * w)
        m = 0.99 * m + 0.01 * g


def ftrl(w, lr, beta, l1, l2):
    """McMahan et al. 2013, Ad Click Prediction: a View from the Trenches."""
    z, n = torch.zeros_like(w), torch.zeros_like(w)
    while True:
        g = yield w
        z = z + g - (torch.sqrt(n + g**2) - torch.sqrt(n)) / lr * w
        n = n + g**2
        solved = torch.where(z.abs() <= l1, 0, -(z - z.sign() * l1) / ((beta + n.sqrt()) / lr + l2))
        w = torch.where(n > 0, solved, w)


def proximal_gd(w, lr, l1, l2):
    while True:
        g = yield w
        w = torch.nn.functional.softshrink(w - lr * g, lr * l1) / (1 + lr * l2)


# Our name and keys; the reference, and what else it needs.
CASES = [
    ("adamw", {}, torch.optim.AdamW, {}),
    ("adam", DECAY, torch.optim.Adam, {}),
    ("amsgrad", DECAY, torch.optim.Adam, {"amsgrad": True}),
    ("adamax", DECAY, torch.optim.Adamax, {}),
    ("nadam", DECAY, torch.optim.NAdam, {}),
    ("sgd", DECAY, torch.optim.SGD, {}),
    ("gd", {}, torch.optim.SGD, {}),
    ("minibatch_gd", {}, torch.optim.SGD, {}),
    ("momentum", DECAY, torch.optim.SGD, {"momentum": 0.9}),
    ("rmsprop", DECAY, torch.optim.RMSprop, {}),
    ("adagrad", DECAY, torch.optim.Adagrad, {}),
    ("adadelta", DECAY, torch.optim.Adadelta, {}),
    ("lion", DECAY, lion, None),
    ("ftrl", {"beta": 0.001, "l1": 0.002, "l2": 0.01}, ftrl, None),
    ("proximal_gd", {"l1": 0.01, "l2": 0.5}, proximal_gd, None),
]


@pytest.mark.parametrize(("name", "keys", "reference", "more"), CASES, ids=[c[0] for c in CASES])
def test_rule_with_clipping_by_norm_and_value(dump, tmp_path, name, keys, reference, more):
    settings = {"optimizer": name, "learning_rate": RATE, "clip_norm": 0.5, "clip_value": 0.02}
    lines = [f"train.{key} = {value!r}" for key, value in (settings | keys).items()]
    ours = dump("\n".join(["model.width = 16", "model.context = 16", *lines]), ranks=1, steps=25)

    def flat(file):
        tensors = load_file(tmp_path / file)
        return torch.cat([tensors[tensor].flatten() for tensor in ours.names]).double()

    initial = flat("initial.safetensors")
    weights = torch.nn.Parameter(initial.clone())
    if more is None:
        optimizer = Formula(reference, [weights], lr=RATE, **keys)
    else:
        optimizer = reference([weights], lr=RATE, **keys, **more)
    clipped_by_norm = clipped_by_value = False
    for gradient in ours.gradients[:, 0]:
        weights.grad = gradient.double()
        clipped_by_norm |= bool(torch.nn.utils.clip_grad_norm_([weights], 0.5) > 0.5)
        clipped_by_value |= bool(weights.grad.abs().max() > 0.02)
        torch.nn.utils.clip_grad_value_([weights], 0.02)
        optimizer.step()
    assert clipped_by_norm
    assert clipped_by_value
    error = (flat("final.safetensors") - weights).norm() / (weights - initial).norm()
    assert error < 1e-4
