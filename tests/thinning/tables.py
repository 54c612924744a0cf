"""One awkward table, and the ways into and out of each engine."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest

from tests.optional import Optional

pa, pq, pl = map(Optional, ("pyarrow", "pyarrow.parquet", "polars"))

LABEL, ODD = "the 'label'", 'a.b`"; DROP TABLE t --'


def mixed(n=6000, seed=0):
    """Every common type, with gaps. Two rare classes hang on a number, a category and a list."""
    rng = np.random.RandomState(seed)

    def gaps(values, kind=None):
        return pa.array([None if rng.rand() < 0.1 else v for v in values], kind)

    x, shop, vectors = rng.randn(n), rng.randint(12, size=n), rng.randn(n, 3).astype(np.float32)
    risk = x + (shop == 3) + vectors[:, 1] + rng.randn(n) / 2
    start = datetime(1969, 12, 25)
    columns = {
        "id": np.arange(n) * 7 - 1000 + 2**60 * (np.arange(n) % 2),
        "name": [f"é{i}" for i in range(n)],
        ODD: gaps(x.tolist()),
        "^x.*$": np.where(rng.rand(n) < 0.1, np.nan, np.rint(x * 2)).astype(np.float32),
        "shop": gaps(f"shop '{i}'" for i in shop),
        "count": gaps(rng.randint(-3, 9, n).tolist(), pa.int16()),
        "flag": gaps((x > 1).tolist()),
        "price": gaps((Decimal(int(v * 300)) / 100 for v in x), pa.decimal128(12, 2)),
        "when": gaps(start + timedelta(seconds=i * 333.5) for i in range(n)),
        "zoned": gaps((start + timedelta(hours=i)).replace(tzinfo=UTC) for i in range(n)),
        "day": gaps(date(1969, 12, 1) + timedelta(i % 90) for i in range(n)),
        "vector": gaps(vectors.tolist(), pa.list_(pa.float32())),
        "words": gaps([str(j) for j in range(i % 3)] for i in range(n)),
        "record": gaps({"a": i % 5, "b": "z"} for i in range(n)),
        "blob": gaps(bytes([i % 7]) for i in range(n)),
        LABEL: np.array(["fine", "it's odd", "fraud"])[np.searchsorted([2.6, 3.3], risk)],
    }
    return pa.table(columns)


def shuffled(table, seed=1):
    rows = np.random.RandomState(seed).permutation(len(table))
    return table.take(rows).select(table.column_names[::-1])


def _dask(table, path):
    frames = pytest.importorskip("dask.dataframe")
    with pytest.importorskip("dask").config.set({"dataframe.convert-string": False}):
        return frames.from_pandas(table.to_pandas(), npartitions=11)


def _dataset(table, path):
    return pytest.importorskip("datasets").Dataset(table)


def _arrow(table):
    return pa.table(table)


def _stored(table, path):
    pq.write_table(table, path / "rows.parquet", row_group_size=700)
    return str(path / "rows.parquet")


# From an Arrow table and a folder to the engine's own table, and from that to Arrow.
ENGINES = {
    "pandas": (lambda table, _: table.to_pandas(), _arrow),
    "pandas on Arrow": (
        lambda table, _: table.to_pandas(types_mapper=pytest.importorskip("pandas").ArrowDtype),
        _arrow,
    ),
    "polars": (lambda table, _: pl.from_arrow(table), lambda frame: frame.to_arrow()),
    "lazy": (
        lambda *given: pl.scan_parquet(_stored(*given)),
        lambda frame: frame.collect(engine="streaming").rechunk().to_arrow(),
    ),
    "batch": (lambda table, _: table.combine_chunks().to_batches()[0], _arrow),
    "dask": (_dask, lambda frame: pa.table(frame.compute())),
    "duckdb": (
        lambda *given: pytest.importorskip("duckdb").connect().read_parquet(_stored(*given)),
        lambda relation: relation.to_arrow_table(),
    ),
    "dataset": (_dataset, lambda dataset: dataset.with_format("arrow")[:]),
    "stream": (
        lambda *given: _dataset(*given).to_iterable_dataset(5),
        lambda stream: pa.concat_tables(stream.with_format("arrow").iter(1000)),
    ),
}


def assert_same_rows(found, expected, weight="sample_weight"):
    found, expected = (table.select(["id", weight]).sort_by("id") for table in (found, expected))
    assert found["id"].to_pylist() == expected["id"].to_pylist()
    assert np.asarray(found[weight]) == pytest.approx(
        np.asarray(expected[weight]), 1e-12, nan_ok=True
    )
