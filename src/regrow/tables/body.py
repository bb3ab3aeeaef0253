"""The rows under a header: leaving out what is not data, and refusing what does not fit."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from regrow.errors import InputError
from regrow.tables.arrays import stripped
from regrow.tables.blocks import Block, joined, mixed_as_text
from regrow.tables.cells import name_key
from regrow.tables.header import NUMBER, WORD, Header, Row, kind_of

logger = logging.getLogger(__name__)

_TAIL_ROWS = 30
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe:?|gesamt:?|[合总總][计計]:?")
_REMARK = re.compile(r"# |```|\(\d+ rows?\b")


def data_blocks(blocks: Iterable[Block], header: Header, path: Path) -> Iterator[Block]:
    """The data rows of one or more blocks, under their names."""
    held: Block | None = None
    unnamed: list[int] | None = None
    for block in map(_without_empty_rows, blocks):
        if held is None or min(len(block.lines), len(held.lines)) < _TAIL_ROWS:
            held = joined([held, block]) if held else block
            continue
        unnamed = _unnamed(held, header) if unnamed is None else unnamed
        yield _named(held, header, unnamed)
        held = block
    assert held is not None
    held = _without_footer(held, header, path)
    yield _named(held, header, _unnamed(held, header) if unnamed is None else unnamed)


def _without_empty_rows(block: Block) -> Block:
    empty = np.arange(len(block.lines))
    for cells in block.cells.itercolumns():
        if not len(empty):
            return block
        suspects = cells if len(empty) == len(cells) else cells.take(empty)
        empty = empty[stripped(mixed_as_text(suspects)).is_null().to_numpy()]
    keep = np.ones(len(block.lines), dtype=bool)
    keep[empty] = False
    return block.keep(keep)


def _filled_lines(block: Block, position: int) -> np.ndarray:
    return block.lines[pc.is_valid(stripped(mixed_as_text(block.cells[position]))).to_numpy()]


def _nameless(block: Block, header: Header) -> list[int]:
    return [at for at in range(block.cells.num_columns) if not any(header.names[at : at + 1])]


def _unnamed(block: Block, header: Header) -> list[int]:
    """Positions that hold values but have no name."""
    return [at for at in _nameless(block, header) if len(_filled_lines(block, at))]


def _named(block: Block, header: Header, unnamed: Sequence[int]) -> Block:
    _refuse_ragged_rows(block)
    for at in _nameless(block, header):
        if at not in unnamed and len(lines := _filled_lines(block, at)):
            raise InputError(f"line {lines[0]} has a value in column {at + 1}, which has no name; name it")
    names = {at: name for at, name in enumerate(header.names) if name}
    for at in unnamed:
        names[at] = f"unnamed_{at + 1}"
        while names[at] in header.names:
            names[at] += "_"
    positions = sorted(names)
    return block._replace(cells=block.cells.select(positions).rename_columns([names[at] for at in positions]))


def _refuse_ragged_rows(block: Block) -> None:
    width = block.cells.num_columns
    for at in np.flatnonzero(block.widths != width)[:1]:
        fix = (
            "complete or delete that line"
            if block.widths[at] < width
            else "quote cells that hold the separator, or name the right one with --set files.separator=CHARACTER"
        )
        raise InputError(f"line {block.lines[at]} has {block.widths[at]} cells instead of {width}; {fix}")


def _without_footer(block: Block, header: Header, path: Path) -> Block:
    if header.width < 2 or len(block.lines) < 2:
        return block
    columns = [stripped(mixed_as_text(cells[-_TAIL_ROWS:])).fill_null("") for cells in block.cells.columns]
    cells = zip(*(column.to_pylist() for column in columns), strict=True)
    tail = [Row(int(line), list(row)) for line, row in zip(block.lines[-_TAIL_ROWS:], cells, strict=True)]
    end = _start_of_notes(tail)
    if end > 1 and _is_total(tail[end - 1], tail[: end - 1]):
        end -= 1
    if end == len(tail):
        return block
    logger.warning(
        "%s: left out the footer from line %d on: %r", path, tail[end].line, _first_cell(tail[end])
    )
    return block.keep(block.lines < tail[end].line)


def _first_cell(row: Row) -> str:
    return next(cell for cell in row.cells if cell)


def _start_of_notes(tail: Sequence[Row]) -> int:
    """Where closing remarks begin: short rows of words, marked as such or set off by an empty row."""
    most = max(row.filled for row in tail)
    start = len(tail)
    for at in range(len(tail) - 1, 0, -1):
        row, above = tail[at], tail[at - 1]
        if row.filled > min(2, most // 2) or kind_of(_first_cell(row)) != WORD:
            break
        # In a double-spaced file, an empty line sets nothing off.
        set_off = row.line > above.line + 1 and at > 1 and above.line == tail[at - 2].line + 1
        if set_off or _REMARK.match(_first_cell(row)):
            start = at
    return start


def _is_total(row: Row, above: Sequence[Row]) -> bool:
    word = _first_cell(row)
    at = row.cells.index(word)
    if not _TOTAL.fullmatch(name_key(word)) or any(other.cells[at] == word for other in above):
        return False
    if any(kind_of(cell) != NUMBER for cell in row.cells[at + 1 :] if cell):
        return False
    if kind_of(above[-1].cells[at]) != WORD or row.filled < min(other.filled for other in above):
        return True
    raise InputError(f"line {row.line} starts with {word!r} and may be a row of totals; delete or relabel it")
