"""Parquet files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from regrow.errors import InputError
from regrow.tables import limits
from regrow.tables.arrays import EXACT_INTEGERS, as_text, in_threads, strip
from regrow.tables.blocks import Block
from regrow.tables.header import spelt_as_expected

BLOCK_CELLS = 2**21
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def parquet_blocks(path: Path, expected: Sequence[str], whole: bool) -> Iterator[Block]:
    try:
        with pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            stored = file.schema_arrow.names
            limits.check_columns(len(stored))
            kept = [at for at, name in enumerate(stored) if not _PANDAS_INDEX.fullmatch(name)]
            if not kept:
                raise InputError("is empty; export the table again")
            names = spelt_as_expected([strip(stored[at]) or f"unnamed_{at + 1}" for at in kept], expected)
            line = 1
            for table in _tables(file, whole):
                cells = pa.table(
                    in_threads(_column, zip(names, table.select(kept).columns, strict=True)), names
                )
                yield Block(cells, line + np.arange(len(cells)), np.full(len(cells), len(names)))
                line += len(cells)
    except pa.ArrowException as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"is damaged or not a Parquet file ({reason}); export it again") from None


def _tables(file: pq.ParquetFile, whole: bool) -> Iterator[pa.Table]:
    rows, columns = file.metadata.num_rows, file.metadata.num_columns
    if whole or not rows:
        limits.check_cells(rows * columns)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        limits.check_unpacked_size(sum(group.total_byte_size for group in groups))
        yield file.read()
    else:
        for batch in file.iter_batches(batch_size=max(1, BLOCK_CELLS // columns)):
            yield pa.Table.from_batches([batch])


def _column(named: tuple[str, pa.ChunkedArray]) -> pa.ChunkedArray:
    """A column as float64, or as text where only that keeps what a CSV of the table would show."""
    name, cells = named
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if isinstance(cells.type, pa.BaseExtensionType):
        cells = _plain(cells)
    kind = cells.type
    if pa.types.is_nested(kind):
        raise InputError(f"column {name!r} holds lists or records; give each value a column of its own")
    if pa.types.is_duration(kind):
        return pa.chunked_array([cells.to_numpy() / np.timedelta64(1, "s")])
    if pa.types.is_float64(kind):
        return cells
    if pa.types.is_floating(kind):  # by way of its digits, or 0.1 would become 0.10000000149
        return cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        numbers = (cells if pa.types.is_integer(kind) else as_text(cells)).cast(pa.float64(), safe=False)
        if (pc.max(pc.abs(numbers)).as_py() or 0) < EXACT_INTEGERS:
            return numbers
    try:
        return as_text(cells)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(
            f"column {name!r} holds {kind} values that are not text; export it as text, or leave it out"
        ) from None


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of an extension type, in one of Arrow's own."""
    if isinstance(cells.type, pa.UuidType):
        return pa.chunked_array([[each and str(each) for each in cells.to_pylist()]], pa.string())
    return cells.cast(cells.type.storage_type)
