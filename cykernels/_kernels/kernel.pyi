# Only Cython code uses this module: see kernel.pxd.
