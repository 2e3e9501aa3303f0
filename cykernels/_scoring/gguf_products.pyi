"""Only for Cython: see gguf_products.pxd."""
