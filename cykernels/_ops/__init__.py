"""The public functions: a signature, a docstring and one call."""
