"""The rows under a header: leaving out what is not data, and refusing what does not fit."""

import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrow.errors import InputError
from regrow.tables.cells import name_key, stripped
from regrow.tables.header import Header
from regrow.tables.rows import BLOCK_CELLS, EMPTY, NUMBER, WORD, Grid, below, joined

log = logging.getLogger(__name__)

_FOOTER_ROWS = 30
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|[合总總][计計]):?")
_REMARK = re.compile(r"# |```|\(\d+ rows?\b")
_SECOND_TABLE = "line {} starts a second table; save each table as a file of its own"


def data_rows(header: Header, blocks: Iterable[pa.Table], path: Path) -> Iterator[pa.Table]:
    """One or more tables of the data under its names, after a column of line numbers."""
    if header.has_units:
        log.warning("%s: left out line %d, which holds units", path, header.line)
    held, names = [], None
    for block in blocks:
        held.append(_without_headers(below(block, header.line), header))
        if sum(map(len, held)) > max(BLOCK_CELLS // header.width, 2 * _FOOTER_ROWS):
            rows, held = joined(held)[:-_FOOTER_ROWS], [joined(held)[-_FOOTER_ROWS:]]
            yield _named(rows, header, names := names or _names(rows, header))
    rows = _without_footer(joined(held), path)
    yield _named(rows, header, names or _names(rows, header))


def _without_headers(block: pa.Table, header: Header) -> pa.Table:
    """Leave out empty rows, and the header where files were joined. Usually one column rules out all rows."""
    names = ["", *(name.lower() for name in header.names if header.width > 1)]
    rows, fits = np.arange(len(block)), np.ones((len(block), 3), bool)  # empty, the header, or reordered
    for cells, name in zip(block.columns[2:], names[1:] + [""] * block.num_columns, strict=False):
        if not len(rows):
            return block
        text = pc.utf8_lower(stripped(cells if len(rows) == len(cells) else cells.take(rows))).fill_null("")
        empty, own, known = pc.equal(text, ""), pc.equal(text, name), pc.is_in(text, pa.array(names))
        fits &= np.column_stack([empty, own, pc.and_not(known, empty) if name else own])
        rows, fits = rows[fits.any(1)], fits[fits.any(1)]
    for at in rows[~fits[:, :2].any(1)]:
        raise InputError(_SECOND_TABLE.format(block["line"][at]))
    return block.take(np.delete(np.arange(len(block)), rows))


def _names(block: pa.Table, header: Header) -> dict[int, str]:
    """By position. A column with values but no name is named after its place."""
    names = {at: name for at, name in enumerate(header.names) if name}
    for at, cells in enumerate(block.columns[2:]):
        if at not in names and stripped(cells).null_count < len(cells):
            names[at] = f"unnamed_{at + 1}" + "_" * (f"unnamed_{at + 1}" in header.names)
    return dict(sorted(names.items()))


def _named(block: pa.Table, header: Header, names: dict[int, str]) -> pa.Table:
    lines, widths, columns = block["line"].to_numpy(), block["width"].to_numpy(), block.columns[2:]
    for at in np.flatnonzero(widths != header.width):
        raise InputError(
            f"line {lines[at]} has {widths[at]} cells instead of {header.width}; complete or delete it, "
            "quote cells that hold the separator, or name the right one with --set files.separator=MARK"
        )
    for place in sorted(set(range(len(columns))) - set(names)):
        for line in lines[pc.is_valid(stripped(columns[place])).to_numpy()]:
            raise InputError(f"line {line} has a value in column {place + 1}, which has no name; name it")
    # Another table's header follows an empty line, and has a different word in each column of numbers.
    rows = np.flatnonzero(np.diff(lines) > 1) + 1
    if len(rows) and len(numeric := np.flatnonzero(Grid(block[:1]).kinds[0] == NUMBER)) > 1:
        for at in numeric:
            rows = rows[np.array(pc.match_substring_regex(stripped(columns[at].take(rows)), r"^\pL"), bool)]
        for row in (row for row in rows if len({columns[at][row] for at in numeric}) == len(numeric)):
            raise InputError(_SECOND_TABLE.format(lines[row]))
    return pa.table([lines, *(columns[at] for at in names)], ["", *names.values()])


def _without_footer(block: pa.Table, path: Path) -> pa.Table:
    """Closing remarks are short rows of words, marked as such or set off by an empty row."""
    tail = Grid(block[-_FOOTER_ROWS:])
    end, gaps, firsts = len(tail.lines), np.diff(tail.lines, prepend=0) > 1, tail.kinds.astype(bool).argmax(1)
    for at in range(end - 1, 0, -1):
        if tail.filled[at] > min(2, tail.filled.max() // 2) or tail.kinds[at, firsts[at]] != WORD:
            break
        # In a double-spaced file an empty line sets nothing off, and a lone word may be a cut-off id.
        is_set_off = at > 1 and gaps[at] and not gaps[at - 1]
        first = tail.row(at)[0]
        if _REMARK.match(first) or (is_set_off and (" " in first or tail.kinds[0, 0] != WORD)):
            end = at
    if end > 1 and _is_total(tail, end - 1, firsts[end - 1]):
        end -= 1
    if end == len(tail.lines):
        return block
    log.warning("%s: left out the footer from line %d on: %r", path, tail.lines[end], tail.row(end)[0])
    return block[: len(block) - len(tail.lines) + end]


def _is_total(tail: Grid, at: int, column: int) -> bool:
    word, only_numbers = tail.cells[at, column], set(tail.kinds[at, column + 1 :]) <= {EMPTY, NUMBER}
    if not (_TOTAL.fullmatch(name_key(word)) and only_numbers) or word in tail.cells[:at, column]:
        return False
    if tail.kinds[at - 1, column] != WORD or tail.filled[at] < tail.filled[:at].min():
        return True
    raise InputError(f"line {tail.lines[at]} starts with {word!r} and may hold totals; delete or relabel it")
