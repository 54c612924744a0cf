"""The search in NumPy and SciPy: the readable definition, and what runs without the kernels."""
