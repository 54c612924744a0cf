"""For each kind of table, how to make a pass over it, and how to thin it where it is."""

from importlib import import_module
from typing import Any

from gpuimb._core.arrays import is_loaded_instance
from gpuimb._thinning.engines.base import Engine, InMemory
from gpuimb.containers.elsewhere import is_spark, refuse_if_elsewhere
from gpuimb.containers.proxies import is_proxy
from gpuimb.containers.streamed.order import is_dask, is_lazy_frame

_IN_MEMORY = {
    "pandas": ["DataFrame"],
    "polars": ["DataFrame"],
    "pyarrow": ["Table", "RecordBatch"],
    "cudf": ["DataFrame"],
}


def engine_of(table: Any) -> Engine:
    if is_proxy(table) or any(
        is_loaded_instance(table, m, *kinds) for m, kinds in _IN_MEMORY.items()
    ):
        return InMemory(table)
    modules = {
        "polars_lazy": is_lazy_frame(table),
        "dask_frames": is_dask(table) and hasattr(table, "columns"),
        "duckdb_relations": is_loaded_instance(table, "duckdb", "DuckDBPyRelation"),
        "spark_frames": is_spark(table),
        "hugging_face": is_loaded_instance(table, "datasets", "Dataset", "IterableDataset"),
    }
    for module, is_its in modules.items():
        if is_its:
            return import_module(f"{__name__}.{module}").ENGINE(table)
    refuse_if_elsewhere(table, "The table")
    raise TypeError(
        "StreamingUnderSampler takes a table with named columns, and not a "
        f"{type(table).__name__}. For arrays use ImportanceUnderSampler. For a stream of batches, "
        "call thin on each."
    )
