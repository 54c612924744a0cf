"""Test and time the CUDA back end on a GPU, the most telling steps first: `make gpu-check`.

It runs from the source tree, with no install or network, and rewrites its record after every
figure. A wrong answer stops it. The exit status is 0 only if every step finished and was right.
"""

import hashlib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def source_hash():
    digest, folder = hashlib.sha256(), ROOT / "gpuimb" / "backend" / "cuda"
    for path in sorted(p for p in folder.rglob("*") if p.suffix in (".py", ".cu", ".cuh")):
        digest.update(path.relative_to(folder).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()
