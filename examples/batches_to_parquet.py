"""From a memory-mapped file to a balanced Parquet file, holding neither in memory."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.datasets import make_classification

from gpuimb.over_sampling import SMOTE

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    X, y = make_classification(50_000, 8, weights=[0.98], random_state=0)
    np.save(folder / "X.npy", X)

    X = np.load(folder / "X.npy", mmap_mode="r")
    plan = SMOTE(random_state=0).plan(X, y)
    schema = pa.schema([*((f"x{j}", pa.float64()) for j in range(8)), ("label", pa.int64())])
    with pq.ParquetWriter(folder / "balanced.parquet", schema) as writer:
        for rows, labels in plan.batches(X, 20_000, shuffle=True, random_state=0):
            writer.write_batch(pa.record_batch([*rows.T, labels], schema=schema))
    print(pq.read_metadata(folder / "balanced.parquet").num_rows, "rows written of", len(plan))
