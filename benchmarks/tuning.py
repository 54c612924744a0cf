"""The shapes of the CUDA search that `gpu_check --tune` times, each one change from the default."""

from gpuimb.backend.cuda.index import Tuning

TUNINGS = [
    Tuning(),
    *(Tuning(float16=float16) for float16 in (True, False)),
    *(Tuning(region_bits=n) for n in (0, 3, 5)),
    *(Tuning(stage_bits=n) for n in (1, 5)),
    *(Tuning(blocks_per_sm=n) for n in (12, 256)),
    *(Tuning(fewest_groups=n) for n in (1, 256)),
    *(Tuning(patience=n) for n in (256, 16_384)),
    Tuning(ordered_from=2**62),
]
