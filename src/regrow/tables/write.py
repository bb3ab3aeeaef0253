"""Writing a table, chunk by chunk, so that a spreadsheet shows what it holds."""

import codecs
import io
import math
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from regrow.errors import InputError
from regrow.files import replacing
from regrow.tables.arrays import FORMULA, NUMBER, any_true, as_text, in_threads, matching
from regrow.tables.cells import to_arrow

SHEET_ROWS = 1_048_576
SHEET_COLUMNS = 16_384
_CELL_CHARACTERS = 32_767
_SHEET_DIGITS = 15


def write_chunks(chunks: Iterable[pd.DataFrame], path: Path | None) -> None:
    """Write frames with the same columns to `path`, in the format of its suffix, or as CSV to stdout."""
    tables = map(_to_table, chunks)
    if path is None:
        sys.stdout.flush()
        _write_delimited(tables, sys.stdout.buffer, ",")
        sys.stdout.buffer.flush()
        return
    write = _writer_for(path)
    try:
        with replacing(path) as scratch:
            write(tables, scratch)
    except PermissionError:
        raise InputError(
            f"{path}: cannot be written; close it in Excel, check its permissions, or choose another name"
        ) from None
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror}); free space or choose another path"
        ) from error
    except _TooLarge as error:
        raise InputError(f"{path}: a sheet holds at most {error}; write .csv or .parquet instead") from None


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """A whole CSV file, as `write_chunks` would write it."""
    stream = io.BytesIO()
    _write_delimited([_to_table(frame)], stream, ",")
    return codecs.BOM_UTF8 + stream.getvalue()


class _TooLarge(Exception):
    pass


def _writer_for(path: Path) -> Callable[[Iterable[pa.Table], Path], None]:
    writers: dict[str, Callable[[Iterable[pa.Table], Path], None]] = {
        ".csv": partial(_write_text, separator=","),
        ".tsv": partial(_write_text, separator="\t"),
        ".xlsx": _write_workbook,
        ".parquet": _write_parquet,
    }
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file to write")
    if path.suffix.lower() not in writers:
        raise InputError(f"{path}: cannot write this kind of file; end its name with {', '.join(writers)}")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}; create it, or choose another path")
    owner = path.with_name(f"~${path.name}")
    if path.exists() and owner.exists():
        raise InputError(
            f"{path}: is open in Excel; close it (or delete a leftover {owner.name}) and try again"
        )
    return writers[path.suffix.lower()]


def _to_table(frame: pd.DataFrame) -> pa.Table:
    columns = [
        to_arrow(column if pd.api.types.is_numeric_dtype(column) else column.astype("str"))
        for _, column in frame.items()
    ]
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _write_text(tables: Iterable[pa.Table], path: Path, separator: str) -> None:
    with path.open("wb") as stream:
        stream.write(codecs.BOM_UTF8)  # without it, Excel assumes a legacy encoding
        _write_delimited(tables, stream, separator)


def _write_delimited(tables: Iterable[pa.Table], stream: BinaryIO, separator: str) -> None:
    for number, table in enumerate(tables):
        if number == 0:
            names = _fields(pa.chunked_array([table.column_names], pa.string()), separator)
            stream.write((separator.join(names.to_pylist()) + "\n").encode())
        fields = in_threads(partial(_fields, separator=separator), table.columns)
        lines = pc.binary_join_element_wise(*fields, separator)
        if len(fields) == 1:  # an empty line would not count as a row
            lines = pc.if_else(pc.equal(lines, ""), '""', lines)
        for part in lines.chunks:
            if len(part):
                whole = pc.binary_join(pa.ListArray.from_arrays([0, len(part)], part), "\n")
                stream.write(whole[0].as_buffer())
                stream.write(b"\n")


def _fields(cells: pa.ChunkedArray, separator: str) -> pa.ChunkedArray:
    text = as_text(cells).fill_null("")
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return text
    formulas = matching(text, f"^{FORMULA}")
    if any_true(formulas):
        formulas = pc.and_not(formulas, matching(text, NUMBER))
        text = pc.if_else(formulas, pc.binary_join_element_wise("'", text, ""), text)
    # Semicolons too: Excel splits on them in much of Europe.
    special = matching(text, f'[{separator};"\r\n]')
    if any_true(special):
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(special, quoted, text)
    return text


class _Spool(NamedTuple):
    schemas: list[pa.Schema]
    rows: int
    tables: Iterator[pa.Table]


@contextmanager
def _spooled(tables: Iterable[pa.Table], folder: Path) -> Iterator[_Spool]:
    """Let the chunks wait on disk, for formats that must know their length or types beforehand."""
    with tempfile.TemporaryFile(dir=folder) as file:
        schemas, sizes, rows = [], [], 0
        for table in tables:
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as stream:
                stream.write_table(table)
            schemas.append(table.schema)
            sizes.append(file.write(sink.getvalue()))
            rows += len(table)
        file.seek(0)
        yield _Spool(schemas, rows, (pa.ipc.open_stream(file.read(size)).read_all() for size in sizes))


def _write_workbook(tables: Iterable[pa.Table], path: Path) -> None:
    import xlsxwriter

    with _spooled(tables, path.parent) as spool, tempfile.TemporaryDirectory() as folder:
        names = spool.schemas[0].names if spool.schemas else []
        if spool.rows >= SHEET_ROWS or len(names) > SHEET_COLUMNS:
            raise _TooLarge(f"{SHEET_ROWS - 1:,} rows and {SHEET_COLUMNS:,} columns")
        rows = (
            row for table in spool.tables for row in zip(*(c.to_pylist() for c in table.columns), strict=True)
        )
        settings = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        with path.open("wb") as stream, xlsxwriter.Workbook(stream, settings) as book:
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            for number, row in enumerate(chain([names], rows)):
                for column, value in enumerate(row):
                    _write_cell(sheet, number, column, value)


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    if value is None or value == "":
        return
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, int | float) and _fits_a_sheet(value):
        sheet.write_number(row, column, value)
    elif len(text := str(value)) > _CELL_CHARACTERS:
        raise _TooLarge(f"{_CELL_CHARACTERS:,} characters in a cell")
    elif text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would pass this on as markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


def _fits_a_sheet(number: float) -> bool:
    return abs(number) < 10**_SHEET_DIGITS if isinstance(number, int) else math.isfinite(number)


def _write_parquet(tables: Iterable[pa.Table], path: Path) -> None:
    import pyarrow.parquet as pq

    with _spooled(tables, path.parent) as spool:
        fields = zip(*spool.schemas, strict=True)
        schema = pa.schema([(same[0].name, _common_type({field.type for field in same})) for same in fields])
        with path.open("wb") as stream, pq.ParquetWriter(stream, schema) as writer:
            for table in spool.tables:
                writer.write_table(
                    pa.table(list(map(_converted, table.columns, schema.types)), schema=schema)
                )


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    if len(kinds) == 1:
        return kinds.pop()
    numeric = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds)
    return pa.float64() if numeric else pa.large_string()


def _converted(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    if pa.types.is_large_string(kind) and cells.type != kind:
        cells = as_text(cells).fill_null("")
    return cells.cast(kind, safe=False)
