"""Triton kernels for PyTorch tensors on a GPU. The ops in `_kernels` check the arguments."""

import ml_dtypes  # noqa: F401 (it teaches NumPy the names of bfloat16 and the float8 types)
import triton  # noqa: F401 (so that a call says at once if it is missing)
