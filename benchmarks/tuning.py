"""The shapes of the CUDA search that `gpu_check --tune` times, each one change from the default."""

from gpuimb.backend.cuda.launch import Tuning

TUNINGS = [
    Tuning(),
    Tuning(depth=16),
    Tuning(tile_references=64, depth=16),
    Tuning(tile_references=64),
    Tuning(tile_queries=64, tile_references=64),
    Tuning(tile_queries=256, depth=16, tile_references=64),
    *(Tuning(span=span) for span in (8, 128)),
    *(Tuning(growth=growth) for growth in (2, 8)),
]
