"""The kernels: tiling and threads, in Cython. They trust the checks in `_ops`."""
