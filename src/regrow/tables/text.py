"""Delimited text, columns set off by spaces, and ARFF."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from regrow.errors import InputError
from regrow.tables.cells import holds
from regrow.tables.dialect import ARFF, arff_header, arff_rows, find_separator, tidied, with_row_names
from regrow.tables.header import HEAD_ROWS, Header, find_header
from regrow.tables.limits import LIMITS, check
from regrow.tables.options import ReadOptions
from regrow.tables.rows import block_of, in_threads, joined

PIECE_SIZE = 2**22


def open_text(stream: TextIO, options: ReadOptions, expected: list[str]) -> tuple[Header, Iterator, str]:
    """The header, all the file's blocks, and its separator."""
    count = HEAD_ROWS + (options.header_row or 0)
    head = "".join(_line(stream) for _ in range(count)).removeprefix("\ufeff")
    if len(re.findall(r"[\0-\b\x0e-\x1a]", head[:1000])) > len(head[:1000]) // 5:
        raise InputError("is binary or in another encoding; save it as CSV, or try files.encoding=utf-16-le")
    if re.match(r'(?i)\s*(<(\?xml|!doctype|html|table)|\[?\s*\{\s*")', head):
        raise InputError("holds HTML, XML or JSON instead of a table; save it as CSV or .xlsx")
    if is_arff := ARFF.match(head):
        head += stream.read(2**23) + _line(stream)
        header, separator = arff_header(head, expected), ","
    else:
        head, separator = _whole_rows(head, stream), options.separator or find_separator(head)
        names = re.sub(r"(?m)^# ", "", head) if separator == " " else head  # as NumPy and gnuplot write them
        block = _parse(separator, 1, (tidied(separator, names).encode(), 1))[:count]
        header = with_row_names(find_header(block, options, expected), block, head, separator)
    tidy = arff_rows if is_arff else partial(tidied, separator)
    pieces = _pieces(head, stream, PIECE_SIZE * (4 if header.width > 500 else 1), tidy)
    return header, in_threads(partial(_parse, separator, header.width), pieces), separator


def _line(stream: TextIO) -> str:
    line = stream.readline(LIMITS["characters in a line"][0] + 1)
    check("characters in a line", len(line))
    return line


def _whole_rows(text: str, stream: TextIO) -> str:
    """Read on to the end of a quoted cell. A stray quote only makes the text longer."""
    room = LIMITS["characters in a line"][0]
    lines, quotes = [text], text.count('"') if '"' in text else 0
    while quotes % 2 and room > 0 and (line := _line(stream)):
        lines.append(line)
        quotes, room = quotes + line.count('"'), room - len(line)
    return "".join(lines) + "\n" * (not lines[-1].endswith("\n"))


def _pieces(text: str, stream: TextIO, size: int, tidy: Callable[[str], str]) -> Iterator[tuple[bytes, int]]:
    """Runs of rows that can be parsed side by side, each with the number of its first line."""
    line = 1
    while text:
        yield (content := tidy(_whole_rows(text, stream)).encode()), line
        line += int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
        text = stream.read(size) + _line(stream)


def _parse(separator: str, width: int, piece: tuple[bytes, int]) -> pa.Table:
    """Every row, however many cells it has. Those of another width are set aside, and parsed by theirs."""
    others: defaultdict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: Any) -> str:
        others[row.actual_columns][row.number - 1] = row.text
        return "skip"

    def read(content: bytes, width: int) -> list[pa.Array]:
        check("columns", width)
        texts = dict.fromkeys(map(str, range(width)), pa.string())
        return csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(column_names=list(texts), use_threads=False, block_size=len(content) + 1),
            csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=set_aside),
            csv.ConvertOptions(
                column_types=texts, null_values=[""], strings_can_be_null=True, check_utf8=False
            ),
        ).columns

    content, line = piece
    columns = read(content + b"\n", width)  # an empty line follows, which only a quote left open can swallow
    taken = [number for rows in others.values() for number in rows]
    block = block_of(columns, line + np.delete(np.arange(len(columns[0]) + len(taken)), taken))
    check("cells", len(block) * max(others, default=0))
    for count, rows in list(others.items()):
        columns = read("".join(f"{row}\n" for row in rows.values()).encode(), count)
        block = joined([block, block_of(columns, line + np.array(list(rows)))])
    block = block.sort_by("line") if others else block
    return (_renumbered(block, content, separator) if b'"' in content else block)[:-1]


def _renumbered(block: pa.Table, content: bytes, separator: str) -> pa.Table:
    """Allow for line breaks in cells, unless they show that a stray quote has joined whole rows."""
    if not (broken := [cells for cells in block.columns[2:] if holds(cells, b"\n")]):
        return block
    breaks = np.sum([pc.count_substring(cells, "\n").fill_null(0) for cells in broken], axis=0)
    lines, texts = block["line"].to_numpy() + np.cumsum(breaks) - breaks, content.decode().split("\n")
    for at, start in zip(np.flatnonzero(breaks), lines[breaks > 0] - lines[0], strict=True):
        widths = {text.count(separator) + 1 for text in texts[start : start + breaks[at] + 1] if text}
        if at == len(block) - 1 or widths == {block["width"][at].as_py()} != {1}:
            raise InputError(f"line {lines[at]} opens a quote that it does not close; close or remove it")
    return block.set_column(0, "line", pa.array(lines))
