# Only Cython calls this module: see neighbors.pxd.
