"""The CPU's kernels: each index and each instruction set, held to brute force."""
