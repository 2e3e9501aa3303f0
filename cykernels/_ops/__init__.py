"""The public functions: they check, choose a shape, allocate and raise."""
