"""Triton kernels for PyTorch tensors on a GPU. The ops in `_kernels` check the arguments."""
