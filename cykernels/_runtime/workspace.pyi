# Only Cython calls this module: see workspace.pxd.
