"""gpuimb's CPU back end: arrays in, arrays out. Internal, with no stable API.

Every operation has a plain NumPy form, which defines it, and C++ kernels that give the same result.
"""
