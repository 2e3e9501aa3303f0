# Only Cython calls this module: see heads.pxd.
