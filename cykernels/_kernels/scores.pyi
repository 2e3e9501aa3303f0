"""Used from Cython only: see scores.pxd."""
