"""What several kernels use: tiles, pooling, scoring and sorting."""
