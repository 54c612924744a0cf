"""One file for each way to search: when it applies, and how its kernels are called."""
