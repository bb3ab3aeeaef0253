"""Delimited and whitespace tables, plain or gzipped."""

import codecs
import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from regrow.errors import InputError
from regrow.tables.arrays import THREADS, strip
from regrow.tables.blocks import Block, Source, table_of
from regrow.tables.body import FOOTER_ROWS, data_blocks
from regrow.tables.header import HEAD_ROWS, Header, Row, find_header
from regrow.tables.limits import MAX_LINE_BYTES
from regrow.tables.options import ReadOptions
from regrow.tables.pieces import Piece, count, pieces_of
from regrow.tables.separator import find_separator

_MARKUP = re.compile(rb'\s*(<(\?xml|!doctype|html|table)|\[?\s*\{\s*")', re.IGNORECASE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")

# The csv module's own limit is 131,072 characters, and it has one for the whole process.
csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


def open_text(
    stream: BinaryIO, path: Path, options: ReadOptions, expected: Sequence[str], whole: bool
) -> Source:
    if codecs.lookup(options.encoding).name != "utf-8":
        stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), options.encoding, "utf-8")
    pieces = pieces_of(stream, whole)
    first = next(pieces, Piece(b"", 1, 1))
    first = first._replace(content=first.content.removeprefix(codecs.BOM_UTF8))
    _refuse_other_content(first.content[:1000])
    head = HEAD_ROWS + (options.header_row or 0)
    lines = [line.decode() for line in first.content.lstrip().split(b"\n", head)[:head]]
    separator = options.separator or find_separator(lines)
    rows = [Row(row.line, list(map(strip, row.cells))) for row in islice(_rows(first, separator), head)]
    if separator == " ":
        rows = [_uncommented(row, len(rows[-1].cells)) for row in rows]
    header = find_header(rows, options, expected)
    below = [row for row in rows if row.line > header.line]
    body = first.from_line(below[0].line if below else first.stop)
    blocks = _blocks(chain([body], pieces), separator, _width(header, below))
    return Source(data_blocks(blocks, header, path), separator)


def _refuse_other_content(opening: bytes) -> None:
    if len(_CONTROL.findall(opening)) > len(opening) // 5:
        raise InputError(
            "is binary or in another encoding; save it as CSV UTF-8, or try --set files.encoding=utf-16-le"
        )
    if _MARKUP.match(opening):
        raise InputError("holds HTML, XML or JSON instead of a table; save it as CSV or .xlsx")


def _uncommented(row: Row, width: int) -> Row:
    """NumPy and gnuplot put a # before the column names."""
    return Row(row.line, row.cells[1:]) if row.cells[0] == "#" and len(row.cells) == width + 1 else row


def _width(header: Header, rows: Sequence[Row]) -> int:
    """Cells in a whole row. Rows may all end with a separator that the header lacks, or the reverse."""
    widths = Counter(len(row.cells) for row in rows if not any(row.cells[len(header.names) :]))
    return max(header.width, max(widths, key=widths.__getitem__, default=0))


def _blocks(pieces: Iterable[Piece], separator: str, width: int) -> Iterator[Block]:
    with ThreadPoolExecutor(THREADS) as pool:
        parsing: deque[Future[Block]] = deque()
        for piece in pieces:
            parsing.append(pool.submit(_parse, piece, separator, width))
            if len(parsing) > THREADS:
                yield parsing.popleft().result()
        while parsing:
            yield parsing.popleft().result()


def _parse(piece: Piece, separator: str, width: int) -> Block:
    cells = _parse_regular(piece, separator, width)
    if cells is not None:
        return Block(cells, np.arange(piece.start, piece.stop), np.full(len(cells), width))
    rows, ragged = [], 0
    for row in _rows(piece, separator):
        rows.append(row)
        ragged += len(row.cells) != width
        if ragged > FOOTER_ROWS:  # too many for a footer, so the file will be refused
            break
    fitted = [_fitted(row.cells, width) for row in rows]
    return Block(
        table_of([pa.array([cells[at] or None for cells in fitted], pa.string()) for at in range(width)]),
        np.array([row.line for row in rows], dtype=np.int64),
        np.array([len(row.cells) for row in rows], dtype=np.int64),
    )


def _fitted(cells: list[str], width: int) -> list[str]:
    if len(cells) > width:
        return [*cells[: width - 1], "".join(cells[width - 1 :])]
    return cells + [""] * (width - len(cells))


def _parse_regular(piece: Piece, separator: str, width: int) -> pa.Table | None:
    """Arrow's fast parse, or None unless each line is one whole row."""
    content, lines = piece.content, piece.stop - piece.start
    if lines * width > len(content):  # mostly empty lines, each of which Arrow would fill with cells
        return None
    quotes = count(content, b'"')
    if quotes and (separator == " " or quotes % 2 or f'{separator} "'.encode() in content):
        return None
    if separator == " ":
        content = b"".join(map(_single_spaced, io.BytesIO(content)))
    names = [str(position) for position in range(width)]
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return cells if len(cells) == lines else None


def _single_spaced(line: bytes) -> bytes:
    return b" ".join(line.split()) + b"\n"


def _rows(piece: Piece, separator: str) -> Iterator[Row]:
    """Each row that is not empty, however many cells it has and lines it takes."""
    lines: Iterable[bytes] = io.BytesIO(piece.content)
    if separator == " ":
        lines = map(_single_spaced, lines)
    # An empty line follows, which only a quote left open can swallow.
    reader = csv.reader(chain(map(bytes.decode, lines), ["\n"]), delimiter=separator, skipinitialspace=True)
    line = piece.start
    try:
        for cells in reader:
            following = piece.start + reader.line_num
            if following > line + 1 and (following > piece.stop or _swallowed_rows(cells, separator)):
                raise csv.Error
            if any(map(strip, cells)):
                yield Row(line, cells)
            line = following
    except csv.Error:
        raise InputError(f"line {line} opens a quote that it does not close; close or remove it") from None


def _swallowed_rows(cells: list[str], separator: str) -> bool:
    """Whether a row of several lines is really several rows, joined by stray quotes."""
    counts = {line.count(separator) for line in separator.join(cells).split("\n") if line}
    return len(cells) > 1 and counts == {len(cells) - 1}
