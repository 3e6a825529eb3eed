"""Tables whose columns already have types: Parquet files, and tables in memory."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet

from potstill.errors import InputError
from potstill.readers.data_file import DataFile
from potstill.readers.formats import damaged
from potstill.readers.table import BLOCK_CELLS, Block, Cells, Table, cell_text

_MAX_BLOCK_ROWS = 8192


def read_parquet(file: DataFile) -> Table:
    with _parquet(file) as source:
        names, metadata = source.schema_arrow.names, source.metadata
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        size = sum(group.total_byte_size for group in groups)
    file.limits.enforce("max_unpacked_bytes", size, "The table unpacks to {} bytes")

    def blocks(positions: list[int]) -> Iterator[Block]:
        chosen, first_row = [names[at] for at in positions], 0
        rows = max(1, min(_MAX_BLOCK_ROWS, BLOCK_CELLS // len(chosen)))
        with _parquet(file) as source:
            for batch in source.iter_batches(rows, columns=list(set(chosen)), use_threads=False):
                yield Block([_from_arrow(batch.column(name)) for name in chosen], first_row)
                first_row += len(batch)

    return Table(names, blocks)


def records(file: DataFile) -> Iterator[dict[str, Any]]:
    """A Parquet file's rows, with nested values as they are."""
    with _parquet(file) as parquet:
        for batch in parquet.iter_batches(256):
            yield from batch.to_pylist()


def from_memory(data: Any) -> Table | None:
    """A DataFrame, an Arrow table, a dict of columns or a list of dicts. None for anything else."""
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        data = {key: [row.get(key) for row in data] for key in keys}
    if isinstance(data, Mapping) or (hasattr(data, "items") and hasattr(data, "columns")):
        named, convert = list(data.items()), _from_python
    elif hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        table = pyarrow.table(data)
        named, convert = list(zip(table.column_names, table.columns, strict=True)), _from_arrow
    else:
        return None

    def blocks(positions: list[int]) -> Iterator[Block]:
        block = Block([convert(named[at][1]) for at in positions], 0)
        if len(lengths := sorted(set(map(len, block.columns)))) > 1:
            message = f"The columns have from {lengths[0]} to {lengths[-1]} values each."
            raise InputError("ragged_row", f"{message} Give each one value for every row.")
        if len(block):
            yield block

    return Table([str(name) for name, _ in named], blocks)


def _from_python(values: Any) -> Cells:
    # A list is not left to NumPy, which would pick one type for all its values.
    array = np.asarray(values, None if hasattr(values, "dtype") else object)
    array = array.reshape(-1) if array.size in (1, *array.shape[:1]) else array
    if array.ndim == 1 and array.dtype.kind in "iuf":
        return array
    return list(map(cell_text, array.astype(object).tolist()))


def _from_arrow(values: Any) -> Cells:
    is_whole = pyarrow.types.is_integer(values.type) and not values.null_count
    if is_whole or pyarrow.types.is_floating(values.type):
        return np.asarray(values)
    return list(map(cell_text, values.to_pylist()))


@contextmanager
def _parquet(file: DataFile) -> Iterator[Any]:
    try:
        with pyarrow.parquet.ParquetFile(file.path, buffer_size=1 << 16, pre_buffer=False) as table:
            yield table
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise damaged("Parquet file", error) from error
