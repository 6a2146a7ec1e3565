"""A Parquet file, read in batches."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from twisard.io.parts import Chunk
from twisard.io.sources import Source
from twisard.limits import MAX_COLUMNS, check_limit
from twisard.table.cells import without_extension

BATCH_CELLS = 2**20
"""Cells in one batch, which is about 8 MB of numbers."""
_MIN_BATCH_ROWS, _MAX_BATCH_ROWS = 2**8, 2**17
"""Bounds on a batch's rows. Each batch has a cost per column, and narrow tables a cost per row."""
_BUFFER_BYTES = 2**16
"""The read buffer is small because each column has its own."""

# Pandas registers its types with Arrow at its first conversion. Before that, a period is read as an integer.
pa.array(pd.array([], "period[D]"))


class ParquetPart:
    """A Parquet file. Its columns keep their types."""

    has_header = True
    delimiter = None

    def __init__(self, source: Source) -> None:
        self._source = source
        self.notes: list[str] = []
        with self._open() as file:
            self.names = tuple(name.strip() for name in file.schema_arrow.names)
        check_limit(f"the number of columns in {source.name}", len(self.names), MAX_COLUMNS)

    @contextmanager
    def _open(self) -> Iterator[ParquetFile]:
        try:
            # Reading ahead would hold on to whole row groups, and memory would grow with the file.
            with ParquetFile(self._source.path, pre_buffer=False, buffer_size=_BUFFER_BYTES) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            name = self._source.name
            raise ValueError(f"{name} is a truncated or damaged Parquet file ({error})") from None

    def chunks(self) -> Iterator[Chunk]:
        start, size = 0, min(max(BATCH_CELLS // max(len(self.names), 1), _MIN_BATCH_ROWS), _MAX_BATCH_ROWS)
        with self._open() as file:
            for batch in file.iter_batches(size, use_threads=False):

                def where(row: int, start: int = start) -> str:
                    return f"{self._source.name}, row {start + row + 1}"

                start += len(batch)
                cells = pa.table(list(map(_readable, batch.columns)), names=self.names)
                yield Chunk(cells, where, start / file.metadata.num_rows)


def _readable(column: pa.Array) -> pa.Array:
    """Periods, intervals and UUIDs as the text that a CSV file would have."""
    name = getattr(column.type, "extension_name", None)
    return without_extension(column) if name in ("pandas.period", "pandas.interval", "arrow.uuid") else column
