"""The shapes of the CUDA search that `gpu_check --tune` times, each one change from the default."""

from gpuimb.backend.cuda.index import Tuning

TUNINGS = [
    Tuning(),
    *(Tuning(halves=halves) for halves in (True, False)),
    *(Tuning(branch_tiles=n) for n in (8, 128)),
    *(Tuning(warps_per_sm=n) for n in (12, 96)),
    *(Tuning(patience=n) for n in (256, 16_384)),
    *(Tuning(growth=n) for n in (4, 64)),
    Tuning(ordered_from=2**62),
]
