"""ringfault.torch's fingerprint of each parameter, beside SHA-1 of each as Megatron-LM takes it.

Both run on one core, in turns. On a GPU, SHA-1 includes the copy to the host that it needs.
"""

import hashlib
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from measure import ratio_of, report

from ringfault.torch.kernels import queue_fingerprints

ROUNDS = 15
TARGET = 5


def gpt2_parameters(layers: int, width: int, tokens: int, device: str) -> list[torch.Tensor]:
    products = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    block = [*products, *((outputs,) for _, outputs in products), *[(width,)] * 4]
    shapes = [(tokens, width), (1024, width), *block * layers, (width,), (width,)]
    return [torch.nn.Parameter(torch.randn(shape, device=device)) for shape in shapes]


def ours(parameters: list[torch.Tensor]) -> list[int]:
    return queue_fingerprints(parameters).tolist()


def sha1(parameters: list[torch.Tensor]) -> list[bytes]:
    return [hashlib.sha1(p.data.cpu().float().numpy().data).digest() for p in parameters]


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def compare(parameters: list[torch.Tensor]) -> bool:
    pair: list[Callable[[], object]] = [partial(ours, parameters), partial(sha1, parameters)]
    rounds = [[seconds_of(work) for work in pair] for _ in range(1 + ROUNDS)][1:]
    own, peer = [list(times) for times in zip(*rounds, strict=True)]
    count = sum(p.numel() for p in parameters)
    speeds = [4 * count / statistics.median(times) / 1e9 for times in (own, peer)]
    ratio, words = ratio_of(peer, own)
    report(
        f"{count / 1e6:.0f}M parameters, {parameters[0].device.type}",
        f"{len(parameters)} tensors at {speeds[0]:.1f} GB/s, SHA-1 at {speeds[1]:.2f}: {words}",
        f"{TARGET}x",
        ratio >= TARGET,
    )
    return ratio >= TARGET


def main() -> int:
    torch.set_num_threads(1)
    devices = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
    met = [
        compare(gpt2_parameters(*shape, device))
        for device in devices
        for shape in ((6, 384, 256), (12, 768, 50257))
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
