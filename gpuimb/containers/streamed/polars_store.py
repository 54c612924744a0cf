"""Run a polars query once, into a temporary file that lasts as long as any query reads it."""

import re
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any, NoReturn

import polars as pl

_KEEPER = "gpuimb keeper"
_NO_ROOM = re.compile("os error (27|28|112|122)|out of specification")


class _Folder:
    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="gpuimb-"))
        self.remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def __call__(self, column: Any) -> Any:
        return column

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "This LazyFrame reads a temporary file, which ends with this process, so it cannot be "
            "pickled. Collect it, or sink it to a file of your own."
        )


def in_a_file(frame: Any) -> Any:
    folder = _Folder()
    path = folder.path / "rows.parquet"
    try:
        frame.sink_parquet(path, compression="lz4", statistics=False, engine="streaming")
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        scan.collect_schema()  # some releases leave a cut-off file with no error
    except Exception as error:
        folder.remove()
        if not _NO_ROOM.search(str(error)):
            raise
        raise OSError(
            f"The table could not be stored in {folder.path.parent}, which seems to be full. Set "
            "TMPDIR to a folder with more room, or sink the table to a file and scan that."
        ) from error
    # This column is never computed. It makes every query that builds on the scan hold the folder.
    keeper = pl.lit(0).map_batches(folder, pl.Int32, is_elementwise=True)
    return scan.with_columns(keeper.alias(_KEEPER)).drop(_KEEPER)
