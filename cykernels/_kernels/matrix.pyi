# Only Cython code uses this module: see matrix.pxd.
