"""Excel workbooks."""

import datetime
import re
import zipfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from regrow.errors import InputError
from regrow.tables import limits
from regrow.tables.arrays import EXACT_INTEGERS, strip
from regrow.tables.blocks import Block, Source, table_of
from regrow.tables.body import data_blocks
from regrow.tables.cells import name_key
from regrow.tables.header import HEAD_ROWS, Header, Row, count_known, find_header
from regrow.tables.options import ReadOptions

_DIMENSION = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'c r="([A-Z]+)(\d+)"[^>/]*><[^/]')


class _Table(NamedTuple):
    name: str
    sheet: Any
    header: Header
    has_rows: bool


def open_workbook(path: Path, options: ReadOptions, expected: Sequence[str]) -> Source:
    try:
        if zipfile.is_zipfile(path):
            _check_size(path)
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            table = _choose(book, options, expected)
            return Source(data_blocks([_block(table)], table.header, path))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"is damaged, locked by a password or not a workbook ({error}); save it again as .xlsx or CSV"
        ) from None
    except BaseException as error:
        # A panic in calamine's Rust is no Exception, and its class cannot be imported.
        if type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"has a cell that cannot be read, such as a date far out of range ({error}); "
            "correct the cell, or save it as CSV"
        ) from None


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        limits.check_unpacked_size(sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if "worksheets/" not in name or not name.endswith(".xml"):
                continue
            # A sheet is loaded as a full rectangle, so one far cell can take all memory.
            with archive.open(name) as sheet:
                rows, columns = _extent(_DIMENSION.findall(sheet.read(4096)))
            if rows * columns > limits.MAX_SHEET_CELLS:  # formatting alone also widens the stated extent
                limits.check_sheet_area(*_extent(_FILLED_CELL.findall(archive.read(name))))


def _extent(references: Sequence[tuple[bytes, bytes]]) -> tuple[int, int]:
    letters = max((column for column, _ in references), key=lambda column: (len(column), column), default=b"")
    columns = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
    return max((int(row) for _, row in references), default=0), columns


def _choose(book: CalamineWorkbook, options: ReadOptions, expected: Sequence[str]) -> _Table:
    tables, failures = [], []
    for name in _sheet_names(book, options.sheet):
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        if rows := _head(sheet, HEAD_ROWS + (options.header_row or 0)):
            try:
                header = find_header(rows, options, expected)
                tables.append(_Table(name, sheet, header, rows[-1].line > header.line))
            except InputError as error:
                failures.append((sheet.height * sheet.width, f"sheet {name!r} {error}"))
    best = max((count_known(table.header.names, expected) for table in tables), default=0)
    if best:
        tables = [table for table in tables if 2 * count_known(table.header.names, expected) > best]
    elif failures and all(table.sheet.height * table.sheet.width < max(failures)[0] for table in tables):
        raise InputError(max(failures)[1])
    tables = [table for table in tables if table.has_rows and table.sheet.width > 1] or tables
    if not tables:
        raise InputError("is empty; export the table again")
    if len(tables) > 1:
        names = ", ".join(repr(table.name) for table in tables)
        raise InputError(f"has a table on each of the sheets {names}; choose with --set files.sheet=NAME")
    return tables[0]


def _sheet_names(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if names := [sheet.name for sheet in sheets if name_key(sheet.name) == name_key(wanted)]:
        return [wanted] if wanted in names else names
    listed = ", ".join(repr(sheet.name) for sheet in sheets)
    raise InputError(f"has no sheet {wanted!r}, only {listed}; choose with --set files.sheet=NAME")


def _values(sheet: Any, count: int | None = None) -> list[list[Any]]:
    """Rows from the sheet's first, with a cell merged down a column repeated in each row that it covers."""
    if sheet.start is None:
        return []
    top, left = sheet.start
    rows = [[]] * top + sheet.to_python(nrows=count, preserve_errors=True)
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if top <= first < len(rows) and 0 <= column - left < sheet.width:
            for row in rows[first + 1 : last + 1]:
                row[column - left] = rows[first][column - left]
    return rows


def _head(sheet: Any, count: int) -> list[Row]:
    rows = (Row(line, [strip(_spelt(v)) for v in row]) for line, row in enumerate(_values(sheet, count), 1))
    return list(islice((row for row in rows if row.filled), count))


def _block(table: _Table) -> Block:
    above = max(table.header.line, table.sheet.start[0])
    rows = _values(table.sheet)[above:]
    width = table.sheet.width
    columns = [_column(values) for values in (zip(*rows, strict=True) if rows else [()] * width)]
    return Block(table_of(columns), above + 1 + np.arange(len(rows)), np.full(len(rows), width))


def _column(values: Sequence[Any]) -> pa.Array:
    kinds = set(map(type, values))
    if kinds <= {float, int}:
        return pa.array(np.array(values, dtype=np.float64))
    if datetime.timedelta in kinds:
        values = [v.total_seconds() if type(v) is datetime.timedelta else v for v in values]
    if datetime.datetime in kinds:  # midnight comes as a bare date
        midnight = datetime.time()
        values = [datetime.datetime.combine(v, midnight) if type(v) is datetime.date else v for v in values]
    numbers = [float(value) if type(value) in (float, int) else None for value in values]
    text = [None if type(value) in (float, int) else _spelt(value) or None for value in values]
    return pa.StructArray.from_arrays(
        [pa.array(numbers, pa.float64()), pa.array(text, pa.string())], ["number", "text"]
    )


def _spelt(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < EXACT_INTEGERS:
        return str(int(value))
    return value.value if isinstance(value, CellError) else str(value)
