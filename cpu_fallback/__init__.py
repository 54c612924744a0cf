"""gpuimb's CPU back end: arrays in, arrays out. Internal, with no stable API.

Every operation has a plain NumPy form for small inputs and a Numba form for large ones.
Modules whose names start with `jit_` import Numba, so they are imported on first use only.
"""
