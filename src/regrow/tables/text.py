"""Delimited and whitespace tables, plain or gzipped."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from regrow.errors import InputError
from regrow.tables import limits
from regrow.tables.arrays import THREADS, strip
from regrow.tables.blocks import Block, Source, table_of
from regrow.tables.body import data_blocks
from regrow.tables.header import HEAD_ROWS, Row, find_header
from regrow.tables.options import ReadOptions

PIECE_CHARACTERS = 2**23
_DIALECT_CHARACTERS = 4000
_DIALECT_LINES = 15
_LINES_IN_A_CELL = 1000
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")


class _Piece(NamedTuple):
    text: str  # whole lines
    line: int  # the number of the first


def open_text(stream: TextIO, path: Path, options: ReadOptions, expected: Sequence[str]) -> Source:
    pieces = _pieces(stream)
    first = next(pieces, _Piece("", 1)).text.removeprefix("\ufeff")
    if len(_CONTROL.findall(first[:1000])) > len(first[:1000]) // 5:
        raise UnicodeError
    count = HEAD_ROWS + (options.header_row or 0)
    separator = options.separator or _separator(first.split("\n", count)[:count])
    records = (
        (line, [strip(cell) for cell in cells]) for line, cells in _records(_Piece(first, 1), separator)
    )
    rows = list(islice((Row(line, cells) for line, cells in records if any(cells)), count))
    header = find_header(rows, options, expected)
    below = [row for row in rows if row.line > header.line]
    body = _Piece(first.split("\n", below[0].line - 1)[-1], below[0].line) if below else _Piece("", 1)
    # Rows may all end with a separator that the header lacks, or the other way round.
    widths = Counter(len(row.cells) for row in below if not any(row.cells[len(header.names) :]))
    width = max(header.width, widths.most_common(1)[0][0] if widths else 0)
    blocks = _blocks(chain([body], pieces), separator, width)
    return Source(data_blocks(blocks, header, path), separator)


def _separator(lines: list[str]) -> str:
    from clevercsv import Detector

    lines = [" ".join(filter(None, line.split(" "))) for line in lines if line.strip()]
    # The top has the header, and the bottom is clear of any titles.
    lines = lines[:_DIALECT_LINES] + lines[_DIALECT_LINES:][-_DIALECT_LINES:]
    sample = "\n".join(line[:_DIALECT_CHARACTERS] for line in lines)
    present = [separator for separator in ",;\t| " if separator in sample]
    if len(present) < 2:
        return present[0] if present else ","
    dialect = Detector().detect(sample, delimiters=present)
    return dialect.delimiter if dialect and dialect.delimiter else present[0]


def _pieces(stream: TextIO) -> Iterator[_Piece]:
    """The text in runs of whole lines, cut outside quotes."""
    line = 1
    while text := stream.read(PIECE_CHARACTERS):
        parts = [text, _rest_of_line(stream)]
        quotes = sum(part.count('"') for part in parts if '"' in part)
        while quotes % 2 and parts[-1] and len(parts) < _LINES_IN_A_CELL:
            parts.append(_rest_of_line(stream))
            quotes += parts[-1].count('"')
        text = "".join(parts)
        yield _Piece(text if text.endswith("\n") else text + "\n", line)
        line += text.count("\n")


def _rest_of_line(stream: TextIO) -> str:
    rest = stream.readline(limits.MAX_LINE_CHARACTERS)
    limits.check_line_length(len(rest))
    return rest


def _blocks(pieces: Iterable[_Piece], separator: str, width: int) -> Iterator[Block]:
    with ThreadPoolExecutor(THREADS) as pool:
        parsing: deque[Future[Block]] = deque()
        for piece in pieces:
            parsing.append(pool.submit(_parse, piece, separator, width))
            if len(parsing) > THREADS:
                yield parsing.popleft().result()
        while parsing:
            yield parsing.popleft().result()


def _parse(piece: _Piece, separator: str, width: int) -> Block:
    cells = _parse_regular(piece.text, separator, width)
    if cells is not None:
        return Block(cells, piece.line + np.arange(len(cells)), np.full(len(cells), width))
    records = list(_records(piece, separator))
    rows = [(cells + [""] * width)[:width] if len(cells) != width else cells for _, cells in records]
    for row, (_, cells) in zip(rows, records, strict=True):
        if len(cells) > width and not any(map(strip, row)):  # not to be taken for an empty row
            row[0] = "".join(cells)
    return Block(
        table_of([pa.array([row[at] or None for row in rows], pa.string()) for at in range(width)]),
        np.array([line for line, _ in records], dtype=np.int64),
        np.array([len(cells) for _, cells in records], dtype=np.int64),
    )


def _parse_regular(text: str, separator: str, width: int) -> pa.Table | None:
    """Arrow's fast parse, or None unless each line is one whole row."""
    quoted = '"' in text
    if quoted and (separator == " " or text.count('"') % 2 or f'{separator} "' in text):
        return None
    if separator == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    content = text.encode()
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
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return None if quoted and len(cells) != text.count("\n") else cells


def _records(piece: _Piece, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with its line number, however many cells it has and lines it takes."""
    lines: Iterable[str] = io.StringIO(piece.text)
    if separator == " ":
        lines = (" ".join(line.split()) + "\n" for line in lines)
    # An empty line follows, which only a quote left open can swallow.
    reader = csv.reader(chain(lines, ["\n"]), delimiter=separator, skipinitialspace=True)
    last = piece.line + piece.text.count("\n")
    line = piece.line
    try:
        for cells in reader:
            following = piece.line + reader.line_num
            if following > line + 1 and (following > last or _swallowed_rows(cells, separator)):
                raise csv.Error
            if cells:
                yield line, cells
            line = following
    except csv.Error:
        raise InputError(f"line {line} opens a quote that it does not close; close or remove it") from None


def _swallowed_rows(cells: list[str], separator: str) -> bool:
    """Whether a row of several lines is really several rows, joined by stray quotes."""
    counts = {line.count(separator) for line in separator.join(cells).split("\n") if line}
    return len(cells) > 1 and counts == {len(cells) - 1}
