"""Parquet files, and other columns that come with a type."""

import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from regrow.errors import InputError
from regrow.tables.cells import EXACT_INTEGERS, as_text
from regrow.tables.header import spelt_as_expected
from regrow.tables.limits import check
from regrow.tables.rows import BLOCK_CELLS


def parquet_rows(stream: BinaryIO, expected: list[str], whole: bool) -> Iterator[pa.Table]:
    file, line = pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False), 1
    stored, groups = file.schema_arrow.names, list(map(file.metadata.row_group, range(file.num_row_groups)))
    kept = [at for at, name in enumerate(stored) if not re.fullmatch(r"__index_level_\d+__", name)]
    names = spelt_as_expected([stored[at].strip() or f"unnamed_{at + 1}" for at in kept], expected)
    check("columns", len(stored))
    if whole or not file.metadata.num_rows:
        check("cells", file.metadata.num_rows * len(stored))
        check("bytes when unpacked", sum(group.total_byte_size for group in groups))
        parts = [file.read()]
    else:
        parts = file.iter_batches(BLOCK_CELLS // len(stored))
    for part in parts:
        columns = map(plain, names, pa.table(part).select(kept).columns)
        yield pa.table([line + np.arange(len(part)), *columns], ["", *names])
        line += len(part)


def plain(name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column as float64, or as text where only that keeps what a CSV of the table would show."""
    if isinstance(kind := cells.type, pa.UuidType):
        return pa.chunked_array([[each and str(each) for each in cells.to_pylist()]], pa.string())
    if isinstance(kind, pa.BaseExtensionType | pa.DictionaryType):
        return plain(name, cells.cast(kind.value_type if pa.types.is_dictionary(kind) else kind.storage_type))
    if pa.types.is_duration(kind):
        return pa.chunked_array([cells.to_numpy() / np.timedelta64(1, "s")])
    if pa.types.is_floating(kind):  # float32 by way of its digits, or 0.1 would become 0.10000000149
        return cells if kind == pa.float64() else cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        numbers = (as_text(cells) if pa.types.is_decimal(kind) else cells).cast(pa.float64(), safe=False)
        if (pc.max(pc.abs(numbers)).as_py() or 0) < EXACT_INTEGERS:
            return numbers
    try:
        return as_text(cells)
    except pa.ArrowException:
        what = "lists or records" if pa.types.is_nested(kind) else f"{kind} values that are not text"
        raise InputError(f"column {name!r} holds {what}; export plain values, or leave it out") from None
