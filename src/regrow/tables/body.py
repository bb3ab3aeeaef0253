"""The rows under a header: leaving out what is not data, and refusing what does not fit."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.errors import InputError
from regrow.tables.arrays import matching, stripped
from regrow.tables.blocks import Block, joined, mixed_as_text
from regrow.tables.cells import name_key
from regrow.tables.header import NUMBER, WORD, Header, Row, kind_of

logger = logging.getLogger(__name__)

Test = Callable[[pa.ChunkedArray], pa.ChunkedArray]

FOOTER_ROWS = 30
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe:?|gesamt:?|[合总總][计計]:?")
_REMARK = re.compile(r"# |```|\(\d+ rows?\b")


def data_blocks(blocks: Iterable[Block], header: Header, path: Path) -> Iterator[Block]:
    """The data rows of one or more blocks, under their names."""
    held: Block | None = None
    unnamed: list[int] | None = None
    if header.has_units:
        logger.warning("%s: left out line %d, which holds units", path, header.line)
    for block in blocks:
        block = _without(block, [""] * block.cells.num_columns)
        if header.width > 1:  # files joined end to end repeat their header
            block = _without(block, header.names[: block.cells.num_columns])
        if held is None or min(len(block.lines), len(held.lines)) < FOOTER_ROWS:
            held = joined([held, block]) if held else block
            continue
        unnamed = _unnamed(held, header) if unnamed is None else unnamed
        yield _named(held, header, unnamed)
        held = block
    assert held is not None
    held = _without_footer(held, header, path)
    yield _named(held, header, _unnamed(held, header) if unnamed is None else unnamed)


def _text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return stripped(mixed_as_text(cells)).fill_null("")


def _rows_where(block: Block, tests: Iterable[tuple[pa.ChunkedArray, Test]]) -> np.ndarray:
    """The rows whose cells, in lower case, pass every test. Usually the first column rules out all."""
    rows = np.arange(len(block.lines))
    for cells, test in tests:
        if not len(rows):
            break
        text = _text(cells if len(rows) == len(cells) else cells.take(rows))
        rows = rows[test(pc.utf8_lower(text)).to_numpy()]
    return rows


def _without(block: Block, row: Sequence[str]) -> Block:
    """The block less each row that reads as `row`."""
    tests = (partial(pc.equal, cell.lower()) for cell in row)
    alike = _rows_where(block, zip(block.cells.itercolumns(), tests, strict=False))
    return block.keep(~np.isin(np.arange(len(block.lines)), alike)) if len(alike) else block


def _filled_lines(block: Block, position: int) -> np.ndarray:
    return block.lines[pc.not_equal(_text(block.cells[position]), "").to_numpy()]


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
    block = block._replace(
        cells=block.cells.select(positions).rename_columns([names[at] for at in positions])
    )
    _refuse_second_table(block)
    return block


def _refuse_second_table(block: Block) -> None:
    """Stop at a later header, under which the columns would mean something else."""
    if block.cells.num_columns < 2 or len(block.lines) < 2:
        return
    is_name = partial(pc.is_in, value_set=pa.array([name.lower() for name in block.cells.column_names]))
    reordered = _rows_where(block, ((cells, is_name) for cells in block.cells.itercolumns()))
    for line in chain(block.lines[reordered], _new_headers(block)):
        raise InputError(f"line {line} starts a second table; save each table as a file of its own")


def _new_headers(block: Block) -> Iterator[int]:
    """Lines that follow an empty one and have a different word in each column of numbers."""
    after_gap = np.diff(block.lines, prepend=block.lines[0]) > 1
    if not after_gap.any():
        return
    numeric = [at for at, cell in enumerate(_row(block, 0).cells) if kind_of(cell) == NUMBER]
    block = block.keep(after_gap)
    is_word = partial(matching, pattern=r"^\pL")
    for position in _rows_where(block, ((block.cells[at], is_word) for at in numeric)) if numeric[1:] else ():
        row = _row(block, position)
        if len({row.cells[at] for at in numeric}) == len(numeric):
            yield row.line


def _row(block: Block, at: int) -> Row:
    return Row(int(block.lines[at]), [_text(cells[at : at + 1])[0].as_py() for cells in block.cells.columns])


def _refuse_ragged_rows(block: Block) -> None:
    width = block.cells.num_columns
    for at in np.flatnonzero(block.widths != width)[:1]:
        fix = "quote cells that hold the separator, or name the right one with --set files.separator=MARK"
        if block.widths[at] < width:
            fix = "complete or delete that line"
        raise InputError(f"line {block.lines[at]} has {block.widths[at]} cells instead of {width}; {fix}")


def _without_footer(block: Block, header: Header, path: Path) -> Block:
    if header.width < 2 or len(block.lines) < 2:
        return block
    cells = zip(*(_text(column[-FOOTER_ROWS:]).to_pylist() for column in block.cells.columns), strict=True)
    tail = [Row(int(line), list(row)) for line, row in zip(block.lines[-FOOTER_ROWS:], cells, strict=True)]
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
        set_off = set_off and (
            " " in _first_cell(row) or kind_of(tail[0].cells[0]) != WORD
        )  # not a cut-off id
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
