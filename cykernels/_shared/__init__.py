"""What several kernels use: tiles, pooling, scoring, grouping and sorting."""
