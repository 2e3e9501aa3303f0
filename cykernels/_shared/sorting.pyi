# Only Cython calls this module: see sorting.pxd.
