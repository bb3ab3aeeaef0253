"""Excel workbooks."""

import datetime
import re
import zipfile
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from regrow.errors import InputError
from regrow.tables.cells import STORED, name_key
from regrow.tables.header import HEAD_ROWS, Header, count_known, find_header
from regrow.tables.limits import LIMITS, check
from regrow.tables.options import ReadOptions
from regrow.tables.rows import block_of


def open_workbook(stream: BinaryIO, options: ReadOptions, expected: list[str]) -> tuple[Header, list]:
    try:
        if zipfile.is_zipfile(stream):
            _check_size(zipfile.ZipFile(stream))
        stream.seek(0)
        sheet, header = _choose(CalamineWorkbook.from_filelike(stream), options, expected)
        return header, [_block(sheet, below=header.line)]
    except BaseException as error:  # a panic in calamine's Rust is no Exception, and cannot be imported
        if isinstance(error, CalamineError | zipfile.BadZipFile):
            cause = "is damaged, locked by a password or not a workbook"
        elif type(error).__name__ == "PanicException":
            cause = "has a cell that cannot be read, such as a date far out of range"
        else:
            raise
        raise InputError(f"{cause} ({error}); mend it and save it again, as .xlsx or CSV") from None


def _check_size(archive: zipfile.ZipFile) -> None:
    """A sheet is loaded as a full rectangle, so one far cell can take all memory."""
    check("bytes when unpacked", sum(member.file_size for member in archive.infolist()))
    for name in filter(re.compile(r"worksheets/.*\.xml$").search, archive.namelist()):
        stated = _area(re.findall(rb'dimension ref="\w+:([A-Z]+)(\d+)"', archive.open(name).read(4096)))
        if stated > LIMITS["cells in a sheet"][0]:  # which formatting alone also widens
            filled = re.findall(rb'c r="([A-Z]+)(\d+)"[^>/]*><[^/]', archive.read(name))
            check("cells in a sheet", _area(filled))


def _area(cells: Sequence[tuple[bytes, bytes]]) -> int:
    columns = (sum((each - 64) * 26**at for at, each in enumerate(letters[::-1])) for letters in dict(cells))
    return max(columns, default=0) * max((int(row) for _, row in cells), default=0)


def _choose(book: CalamineWorkbook, options: ReadOptions, expected: list[str]) -> tuple[Any, Header]:
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    if wanted := options.sheet:
        names = [each.name for each in sheets if name_key(each.name) == name_key(wanted)]
    if wanted and not names:
        raise InputError(f"has no sheet {wanted!r}, only {', '.join(repr(s.name) for s in sheets)}")
    tables: list[tuple[Any, Header]] = []
    failure = (0, "is empty; export the table again")
    for name in [wanted] if wanted in names else names:
        if (sheet := book.get_sheet_by_name(name, load_merged_cells=True)).start:
            try:
                head = _block(sheet, count=HEAD_ROWS + (options.header_row or 0))
                tables.append((sheet, find_header(head, options, expected)))
            except InputError as error:
                failure = max(failure, (sheet.height * sheet.width, f"sheet {name!r} {error}"))
    if best := max((count_known(header.names, expected) for _, header in tables), default=0):
        tables = [(sheet, top) for sheet, top in tables if 2 * count_known(top.names, expected) > best]
    elif all(sheet.height * sheet.width < failure[0] for sheet, _ in tables):
        raise InputError(failure[1])
    tables = [(sheet, top) for sheet, top in tables if sheet.end[0] >= top.line and sheet.width > 1] or tables
    if len(tables) > 1:
        listed = ", ".join(repr(sheet.name) for sheet, _ in tables)
        raise InputError(f"has a table on each of the sheets {listed}; choose with --set files.sheet=NAME")
    return tables[0]


def _block(sheet: Any, below: int = 0, count: int | None = None) -> pa.Table:
    """A cell merged down a column is repeated in each row that it covers."""
    (top, left), rows = sheet.start, sheet.to_python(nrows=count, preserve_errors=True)
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if first >= top and 0 <= column - left < sheet.width:
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    rows = rows[max(below - top, 0) :]
    columns = zip(*rows, strict=True) if rows else [()] * sheet.width
    return block_of(list(map(_column, columns)), max(below, top) + 1 + np.arange(len(rows)))


def _column(values: Sequence[Any]) -> pa.Array:
    if (kinds := set(map(type, values))) <= {float, int}:
        return pa.array(np.array(values, np.float64))
    spellings: dict[type, Any] = {
        float: lambda number: f"{number + 0}".removesuffix(".0") + STORED,
        datetime.timedelta: lambda duration: spellings[float](duration.total_seconds()),
        datetime.date: lambda date: f"{date}{' 00:00:00' * (datetime.datetime in kinds)}",  # midnight is bare
        CellError: lambda error: error.value,
    }
    return pa.array([spellings.get(type(each), str)(each) for each in values], pa.string())
