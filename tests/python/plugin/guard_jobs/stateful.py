"""Healthy models whose passes depend on more than weights and buffers, and views as inputs."""

import types

import torch
import torch.distributed as dist
from faulty import only
from healthy import twins
from rig import Gpt2, Mlp
from torch.nn.parallel import DistributedDataParallel as Ddp

AUDITS = only("replay.every = 1")


def case_dynamic_rope():
    class Llama(Gpt2):
        def model(self):
            from transformers import LlamaConfig, LlamaForCausalLM

            shape = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
            rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
            sizes = {"vocab_size": 64, "num_hidden_layers": 1, "max_position_embeddings": 8}
            config = LlamaConfig(**shape, **sizes, rope_parameters=rope, use_cache=False)
            return LlamaForCausalLM(config)

        def batch(self, generator, rank):
            length = int(torch.randint(5, 20, (), generator=generator))
            return torch.randint(64, (2, length), generator=generator)

    return twins(Llama(), AUDITS, steps=6, wrap=lambda net: Ddp(net, broadcast_buffers=False))


def case_state_of_every_kind():
    class Remembering(Mlp):
        def model(self):
            def remember(net, inputs, output):
                if not hasattr(net, "first"):
                    net.first = inputs[0].mean()
                net.calls += 1
                net.total += inputs[0].mean()
                net.means.append(float(inputs[0].mean()))
                net.schedule.rate *= 0.9
                factor = net.calls + net.first + net.total + sum(net.means) + net.schedule.rate
                return output * factor * net.weighting

            net = super().model()
            net.calls, net.total, net.means = 0, torch.zeros(()), []
            net.schedule = types.SimpleNamespace(rate=1.0 + dist.get_rank())
            net.weighting = 2.0 if dist.get_rank() == 1 else 1.0
            net.register_forward_hook(remember)
            return net

    return twins(Remembering(), AUDITS, steps=4)


def case_cache_that_cannot_be_sent():
    class Caching(Mlp):
        def model(self):
            def weigh_rows(net, _inputs, output):
                if net.rows != len(output):
                    weights = torch.linspace(1, 2, len(output))[:, None]
                    net.rows, net.weigh = len(output), lambda rows: rows * weights
                return net.weigh(output)

            net = super().model()
            net.rows = 0
            net.register_forward_hook(weigh_rows)
            return net

        def batch(self, generator, rank):
            return tuple(part[rank:] for part in super().batch(generator, rank))

    return twins(Caching(), AUDITS, steps=2)


def case_views_as_inputs():
    """As on a GPU, the kernel goes by the strides and the alignment of its input."""

    class Viewing(Mlp):
        def batch(self, generator, rank):
            inputs, targets = super().batch(generator, rank)
            return torch.cat((inputs, inputs), 1)[:, rank + 1 : rank + 13], targets

        def loss(self, model, batch):
            layout = batch[0].stride(0) + batch[0].data_ptr() % 64
            return super().loss(model, batch) * layout

    return twins(Viewing(), AUDITS, steps=2)
