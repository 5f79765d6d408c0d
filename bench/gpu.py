"""Measures ringfault beside PyTorch on one GPU: `make bench-gpu`, and stages of the GPU kit."""

import argparse
import dataclasses
import json
import os
import sys
from collections.abc import Iterator
from functools import partial

import torch
import torch_gpt
from gpu_guard import guard_cost
from gpu_timing import Figure, Place
from main import ringfault_command
from measure import BUILD, json_from, report
from torch_gpt import Shape

from ringfault.torch.kernels import queue_fingerprints, queue_summaries

GPT2_124M = Shape(layers=12, width=768, heads=12, context=1024, micro_batch=8, ranks=1)
TINY_GPT2 = Shape(layers=1, width=16, heads=2, context=4, micro_batch=1, ranks=1)


def rated_bandwidth() -> float:
    card = torch.cuda.get_device_properties(0)
    return float(2 * card.memory_clock_rate * 1e3 * card.memory_bus_width / 8)


def bandwidth(place: Place) -> Iterator[Figure]:
    values = torch.randn(1 << (12 if place.rehearsal else 28), device=place.device)
    plain = values.nbytes / place.median_seconds(values.sum, repeats=10)
    rated = plain if place.rehearsal else rated_bandwidth()
    for name, queue in (("fused check", queue_summaries), ("fingerprint", queue_fingerprints)):
        ours = values.nbytes / place.median_seconds(partial(queue, [values]), repeats=10)
        words = (
            f"{ours / 1e9:.0f} GB/s, {ours / rated:.0%} of the rated {rated / 1e9:.0f} GB/s "
            f"(PyTorch's sum: {plain / 1e9:.0f} GB/s)"
        )
        rates = {"bytes_per_second": ours, "rated": rated, "pytorch_sum": plain}
        yield Figure(name, words, rates, "85%", ours >= 0.85 * rated)


def sgemm(place: Place) -> Iterator[Figure]:
    size = 32 if place.rehearsal else 4096
    result = json_from([str(BUILD / "matmul_bench"), place.backend, str(size)])
    if result["wrong_elements"]:
        raise RuntimeError(f"{result['wrong_elements']} elements of the product are wrong")
    # Or cuBLAS could round the factors to TF32.
    torch.set_float32_matmul_precision("highest")
    left, right = 2 * torch.rand(2, size, size, device=place.device) - 1
    ours = 2 * size**3 / result["seconds"]
    theirs = 2 * size**3 / place.median_seconds(partial(torch.mm, left, right), repeats=4)
    words = f"{ours / 1e12:.1f} TFLOP/s, PyTorch in fp32 {theirs / 1e12:.1f}: {ours / theirs:.0%}"
    rates = {"flops_per_second": ours, "pytorch": theirs}
    yield Figure(f"exact product, {size} wide", words, rates, "85%", ours >= 0.85 * theirs)


def gpt2(place: Place) -> Iterator[Figure]:
    """With GPT-2's own vocabulary the largest products are unaligned; nanoGPT pads it."""
    model, steps = (TINY_GPT2, 2) if place.rehearsal else (GPT2_124M, 20)
    # Only the steps are timed, so all else is kept short.
    changes = ["checks={}", "cluster.spare_nodes=0", "data.held_out_sequences=1"]
    for vocabulary in (256, 257) if place.rehearsal else (50304, 50257):
        shape = dataclasses.replace(model, vocabulary=vocabulary)
        flags = [f"--set={change}" for change in changes]
        result = json_from(ringfault_command(shape, steps, *flags, device=place.backend))
        if result["parameters"] != torch_gpt.parameter_count(shape):
            raise RuntimeError("the two models differ in size")
        ours = result["seconds_per_step"]
        theirs = torch_gpt.seconds_per_step(shape, steps, place.device)
        words = (
            f"ringfault {1e3 * ours:.1f} ms, PyTorch {1e3 * theirs:.1f} ms: {theirs / ours:.2f}x"
        )
        seconds = {"seconds": ours, "pytorch": theirs}
        yield Figure(f"step, {vocabulary} tokens", words, seconds, "1.0x", ours <= theirs)


BENCHMARKS = {"bandwidth": bandwidth, "sgemm": sgemm, "gpt2": gpt2, "guard": guard_cost}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=BENCHMARKS, help="only this benchmark")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each figure")
    parser.add_argument("--rehearse", action="store_true", help="try the code without a GPU")
    arguments = parser.parse_args()
    place = Place(arguments.rehearse)
    if place.rehearsal:
        os.environ["RINGFAULT_HOST_DEVICE"] = place.backend
    elif not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU, so nothing was measured.")
    hardware = "the CPU, as a rehearsal" if place.rehearsal else torch.cuda.get_device_name(0)
    print(f"Measured on {hardware}, beside PyTorch {torch.__version__}.\n", file=sys.stderr)
    for name in [arguments.name] if arguments.name else BENCHMARKS:
        for figure in BENCHMARKS[name](place):
            met = None if place.rehearsal else figure.met
            if arguments.json:
                print(json.dumps(dataclasses.asdict(figure) | {"met": met}), flush=True)
            else:
                report(figure.name, figure.words, figure.target, met)
        # The next benchmark may need the memory in another process.
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
