"""Runs of rows as a file holds them, before any column is settled as numbers or text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.tables.arrays import as_text


class Block(NamedTuple):
    """Consecutive rows. A column is text, float64, or a sheet's mixture: a struct of `number` and `text`.

    >>> Block(pa.table({"load": ["1", "2"]}), np.array([2, 3]), np.array([1, 1])).keep([False, True]).lines
    array([3])
    """

    cells: pa.Table
    lines: np.ndarray
    widths: np.ndarray  # how many cells each row really had

    def keep(self, mask: Sequence[bool] | np.ndarray) -> "Block":
        return Block(self.cells.filter(pa.array(mask, pa.bool_())), self.lines[mask], self.widths[mask])


class Source(NamedTuple):
    """An opened table: at least one block, with named columns.

    >>> Source(iter([])).separator is None
    True
    """

    blocks: Iterator[Block]
    separator: str | None = None


def joined(blocks: Sequence[Block]) -> Block:
    cells, lines, widths = zip(*blocks, strict=True)
    return Block(pa.concat_tables(cells), np.concatenate(lines), np.concatenate(widths))


def table_of(columns: Sequence[pa.Array]) -> pa.Table:
    return pa.table(list(columns), names=[str(position) for position in range(len(columns))])


def mixed_as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_struct(cells.type):
        return pc.coalesce(as_text(pc.struct_field(cells, "number")), pc.struct_field(cells, "text"))
    return as_text(cells)
