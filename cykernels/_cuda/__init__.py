"""The GPU kernels and their launchers. Importing these modules imports neither CuPy nor PyTorch."""
