"""The CUDA back end: CuPy arrays, and our own kernels compiled at first use."""
