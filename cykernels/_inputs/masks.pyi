# Only Cython calls this module: see masks.pxd.
