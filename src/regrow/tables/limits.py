"""How large a table may be. Past these, a file is refused before it can exhaust memory."""

import gzip
from pathlib import Path

from regrow.errors import InputError

GIB = 2**30
MAX_FILE_BYTES = 4 * GIB
MAX_UNPACKED_BYTES = 4 * GIB
MAX_CELLS = 500_000_000
MAX_SHEET_CELLS = 100_000_000
MAX_COLUMNS = 20_000
MAX_LINE_BYTES = 2**22


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"is larger than the limit of {MAX_FILE_BYTES / GIB:g} GiB; split it into parts")


def check_unpacked_size(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"unpacks to more than the limit of {MAX_UNPACKED_BYTES / GIB:g} GiB; split it into parts"
        )


def check_gzip(path: Path) -> None:
    """Refuse a file before parsing it, if it starts out packed tightly enough to pass the limit and does."""
    with path.open("rb") as packed, gzip.GzipFile(fileobj=packed) as unpacked:
        ratio = unpacked.seek(2**23) / packed.tell()
        if 2 * ratio * path.stat().st_size > MAX_UNPACKED_BYTES:
            check_unpacked_size(unpacked.seek(MAX_UNPACKED_BYTES + 1))


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"has more than the limit of {MAX_CELLS:,} cells; split it into parts")


def check_sheet_area(rows: int, columns: int) -> None:
    if rows * columns > MAX_SHEET_CELLS:
        raise InputError(
            f"has a sheet of {rows:,} rows by {columns:,} columns, over the limit of {MAX_SHEET_CELLS:,} "
            "cells; delete stray cells far from the table, or save it as CSV"
        )


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"has {count:,} columns, over the limit of {MAX_COLUMNS:,}; "
            "save it with one row a case and only the columns needed"
        )


def check_line_length(length: int) -> None:
    if length >= MAX_LINE_BYTES:
        raise InputError(
            f"has a line over the limit of {MAX_LINE_BYTES:,} bytes; save it with one row a line"
        )
