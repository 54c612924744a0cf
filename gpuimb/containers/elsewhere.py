"""Tables that no container reads, and the way to bring each in."""

from os import PathLike
from typing import Any

from gpuimb._core.arrays import is_loaded_instance

_OR_THIN = ", or thin it where it is with gpuimb.under_sampling.StreamingUnderSampler"


def is_spark(table: Any) -> bool:
    return type(table).__module__.startswith("pyspark.sql") and hasattr(table, "mapInArrow")


def _route_for(table: Any) -> tuple[str, str] | None:
    if isinstance(table, str | PathLike):
        return "a path", "polars.scan_parquet(path) or polars.scan_csv(path)"
    if is_loaded_instance(table, "duckdb", "DuckDBPyRelation"):
        return "a DuckDB relation", "relation.to_arrow_table()" + _OR_THIN
    if is_spark(table):
        return "a Spark DataFrame", "frame.toPandas()" + _OR_THIN
    if is_loaded_instance(table, "pyarrow.dataset", "Dataset"):
        return (
            "a pyarrow dataset",
            "polars.scan_pyarrow_dataset(dataset), of polars 1.35 or later, and y by name",
        )
    if is_loaded_instance(table, "datasets", "IterableDataset"):
        return "an IterableDataset", "datasets.Dataset.from_list(list(stream))" + _OR_THIN
    if is_loaded_instance(table, "datasets", "DatasetDict", "IterableDatasetDict"):
        return "a dict of splits", "one split, such as splits['train']"
    return None


def refuse_if_elsewhere(table: Any, name: str) -> None:
    if route := _route_for(table):
        raise TypeError(f"{name} is {route[0]}, which this call cannot read. Pass {route[1]}.")
