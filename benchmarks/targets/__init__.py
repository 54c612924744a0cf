"""The multi-label and regression samplers: `speed`, `memory` and `quality`."""
