# Only Cython calls this module: see attention_tasks.pxd.
