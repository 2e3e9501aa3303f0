# Only Cython calls this module: see tiles.pxd.
