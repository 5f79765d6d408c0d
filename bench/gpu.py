"""Measures the fused check and the fast path beside PyTorch on one GPU: `make bench-gpu`."""

import statistics
import sys
import time

import torch
import torch_gpt
from main import compare_step
from measure import BUILD, json_from, report
from torch_gpt import Shape

# The vocabulary is padded as in nanoGPT, since an odd one slows both sides' products.
GPT2_124M = Shape(
    layers=12, width=768, heads=12, context=1024, vocabulary=50304, micro_batch=8, ranks=1
)


def plain_read_rate() -> float:
    """Bytes a second of PyTorch's sum over 1 GiB, timed as selftest times its passes."""
    values = torch.zeros(1 << 28, device="cuda")
    rates = []
    for _ in range(5):
        start = time.perf_counter()
        sums = [values.sum() for _ in range(4)]
        sums[-1].item()
        rates.append(len(sums) * values.nbytes / (time.perf_counter() - start))
    return statistics.median(rates)


def rated_bandwidth() -> float:
    card = torch.cuda.get_device_properties(0)
    return float(2 * card.memory_clock_rate * 1e3 * card.memory_bus_width / 8)


def compare_fused_check() -> None:
    selftest = json_from([str(BUILD / "ringfault"), "selftest", "--device=cuda", "--json"])
    ours, rated = selftest["devices"][0]["bytes_per_second"]["summarize"], rated_bandwidth()
    figures = (
        f"{ours / 1e9:.0f} GB/s, {ours / rated:.0%} of the rated {rated / 1e9:.0f} GB/s "
        f"(PyTorch's sum: {plain_read_rate() / 1e9:.0f} GB/s)"
    )
    report("fused check", figures, "85%", ours >= 0.85 * rated)


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU, so nothing was measured.")
    print(f"Measured on {torch.cuda.get_device_name(0)}, beside PyTorch {torch.__version__}.\n")
    compare_fused_check()
    compare_step("step, GPT-2 124M, bf16", GPT2_124M, steps=30, target=1.0, device=torch_gpt.GPU)


if __name__ == "__main__":
    main()
