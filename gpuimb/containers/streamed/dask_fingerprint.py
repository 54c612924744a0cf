"""A cheap summary of a partition, which changes if a number in it does, or its rows' order."""

import zlib
from typing import Any

import numpy as np

from gpuimb._core.arrays import Array, device_of, namespace, on_device, to_host
from gpuimb.containers.in_memory.opening import open_local
from gpuimb.containers.proxies import real_pandas

_SAMPLE_ROWS = 512


def _bits(values: Array) -> int:
    if values.dtype.kind not in "biufmM" or values.dtype.itemsize > 8:
        return 0
    with on_device(device_of(values)):
        xp, words = namespace(values), values.view(f"u{values.dtype.itemsize}")
        of_rows = (
            words.sum(axis=tuple(range(1, words.ndim)), dtype=words.dtype)
            if words.ndim > 1
            else words
        )
        return int((of_rows * xp.arange(1, 2 * len(words), 2, dtype=np.uint64)).sum())


def fingerprint(part: Any) -> tuple[int, int, int]:
    """What identifies a partition: its length, its numbers' bits by row, and a checksum
    of a few.
    """
    step = len(part) // _SAMPLE_ROWS + 1
    if not hasattr(part, "iloc"):
        sample = to_host(part[::step])
        text = repr(sample.tolist()).encode() if sample.dtype == object else sample.tobytes()
        return len(part), _bits(part), zlib.crc32(text)
    part = part.to_frame() if part.ndim == 1 else part
    is_on_host = not hasattr(part, "to_pandas")
    plain = [c for _, c in part.items() if is_on_host and isinstance(c.dtype, np.dtype)]
    sample = part.iloc[::step] if is_on_host else part.iloc[::step].to_pandas()
    hashable = [kind != "other" for kind in open_local(sample).kinds()]
    hashes = [
        real_pandas().util.hash_pandas_object(column, index=False, categorize=False).to_numpy()
        for _, column in sample.loc[:, hashable].items()
    ]
    return (
        len(part),
        sum(_bits(c.to_numpy()) for c in plain),
        zlib.crc32(np.array(hashes).tobytes()),
    )
