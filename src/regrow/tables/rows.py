"""Rows as a file holds them. A block is a table of `line`, `width` (its count of cells), then the cells."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from regrow.tables.cells import PADDING, as_text
from regrow.tables.limits import check

EMPTY, NUMBER, STAMP, WORD = range(4)
BLOCK_CELLS = 2**21
_KINDS = re.compile(r"($)|([-+\u2212]?[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?$)|(\d+[-/.:年]\d)|()")
_THREADS = min(os.cpu_count() or 1, 8)


def block_of(columns: Sequence[pa.Array], lines: np.ndarray) -> pa.Table:
    check("columns", len(columns))
    names = ["line", "width", *map(str, range(len(columns)))]
    return pa.table([lines, np.full(len(lines), len(columns)), *columns], names)


def below(block: pa.Table, line: int) -> pa.Table:
    return block[block["line"].to_numpy().searchsorted(line + 1) :]


def joined(blocks: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables(blocks, promote_options="default")


def in_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Like `map`, but a few items ahead on all cores: Arrow's kernels release the GIL."""
    with ThreadPoolExecutor(_THREADS) as pool:
        futures = (pool.submit(function, each) for each in items)
        ahead = deque(islice(futures, _THREADS))
        while ahead:
            ahead.extend(islice(futures, 1))
            yield ahead.popleft().result()


class Grid:
    """The rows of a short block that are not empty: their cells as text, and the kind of each."""

    def __init__(self, block: pa.Table) -> None:
        columns = [as_text(cells).to_pylist() for cells in block.columns[2:]]
        cells = np.array([[(cell or "").strip(PADDING) for cell in each] for each in columns], object).T
        used = (cells != "").any(1)
        self.lines, self.widths = block["line"].to_numpy()[used], block["width"].to_numpy()[used]
        self.cells, self.filled = cells[used], (cells[used] != "").sum(1)
        self.kinds = np.vectorize(lambda cell: _KINDS.match(cell).lastindex - 1, [int])(self.cells)  # type: ignore

    def row(self, at: int) -> list[str]:
        return [cell for cell in self.cells[at] if cell]

    def recurs(self, at: int) -> np.ndarray:
        """For each word in a row, whether it comes again in its column, as values do and names do not."""
        same = self.cells[at + 1 :] == self.cells[at]
        return same[~same.all(1)].any(0)[self.kinds[at] == WORD]
