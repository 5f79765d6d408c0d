"""What `matmul`, `recompute` and `attention` measure inside a rank's own pass."""
