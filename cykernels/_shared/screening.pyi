# Only Cython calls this module: see screening.pxd.
