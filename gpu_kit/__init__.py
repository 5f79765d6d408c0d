"""The runner of the GPU kit, which docs/gpu-kit.md describes. It needs only Python's library."""
