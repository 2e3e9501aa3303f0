# Only Cython calls this module: see lists.pxd.
