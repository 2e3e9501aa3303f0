# Only Cython calls this module: see linear_loss.pxd.
