"""Writing a table, chunk by chunk, so that a spreadsheet shows what it holds."""

import codecs
import math
import pickle
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from regrow.errors import InputError
from regrow.files import replacing
from regrow.tables.cells import FORMULA, NUMBER, as_text, contents, holds, to_arrow
from regrow.tables.rows import in_threads

SEPARATORS = {".csv": ",", ".tsv": "\t"}
DIGITS = pa.binary()  # marks a column of numbers that are text already
SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767


def write_chunks(chunks: Iterable[pd.DataFrame], path: Path | None) -> None:
    """Write frames with the same columns to `path`, in the format of its suffix, or as CSV to stdout."""
    tables = map(_to_table, chunks)
    if path is None:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(_delimited(tables, ","))
        sys.stdout.buffer.flush()
        return
    if path.is_dir() or (suffix := path.suffix.lower()) not in (*SEPARATORS, ".xlsx", ".parquet"):
        raise InputError(f"{path}: name a file that ends with .csv, .tsv, .xlsx or .parquet")
    if path.exists() and (owner := path.with_name(f"~${path.name}")).exists():
        raise InputError(f"{path}: is open in Excel; close it, or delete a leftover {owner.name}")
    try:
        with replacing(path) as scratch, scratch.open("wb") as stream:
            if suffix in SEPARATORS:  # without the mark, Excel assumes a legacy encoding
                stream.writelines(chain([codecs.BOM_UTF8], _delimited(tables, SEPARATORS[suffix])))
            else:
                (_write_workbook if suffix == ".xlsx" else write_parquet)(tables, stream, path)
    except OSError as error:
        fix = "close it in Excel" if isinstance(error, PermissionError) else "check its folder and the space"
        raise InputError(f"{path}: cannot be written ({error.strerror}); {fix}, or choose another") from None


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """A whole CSV file, as `write_chunks` would write it."""
    return b"".join([codecs.BOM_UTF8, *_delimited([_to_table(frame)], ",")])


def _to_table(frame: pd.DataFrame) -> pa.Table:
    return pa.table([to_arrow(column) for _, column in frame.items()], list(map(str, frame.columns)))


def _delimited(tables: Iterable[pa.Table], separator: str) -> Iterator[bytes]:
    """Arrow's own writer would quote all text."""
    tables = iter(tables)
    for first in tables:
        header = pa.table([[name] for name in first.column_names], first.column_names)
        for lines in in_threads(partial(_lines, separator), chain([header, first], tables)):
            yield from contents(lines)


def _lines(separator: str, table: pa.Table) -> pa.ChunkedArray:
    *first, last = (_fields(cells, separator) for cells in table.columns)
    last = last if first else pc.if_else(pc.equal(last, ""), '""', last)  # an empty line would be no row
    return pc.binary_join_element_wise(*first, pc.binary_join_element_wise(last, "", "\n"), separator)


def _fields(cells: pa.ChunkedArray, separator: str) -> pa.ChunkedArray:
    text, special = as_text(cells).fill_null(""), f'{separator};"\r\n'  # Excel splits at ; in much of Europe
    if cells.type == DIGITS or pa.types.is_primitive(cells.type):
        return text
    if holds(text, b"=@+-"):
        formulas = pc.match_substring_regex(text, f"^{FORMULA}")
        formulas = pc.and_not(formulas, pc.match_substring_regex(text, NUMBER))
        text = pc.if_else(formulas, pc.binary_join_element_wise("'", text, ""), text)
    if holds(text, special.encode()):
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(pc.match_substring_regex(text, f"[{special}]"), quoted, text)
    return text


def _write_workbook(tables: Iterable[pa.Table], stream: BinaryIO, path: Path) -> None:
    from xlsxwriter import Workbook

    held, too_large = [], f"{path}: write .csv or .parquet instead, since a sheet holds at most"
    for table in tables:
        held.append(table)
        if sum(map(len, held)) >= SHEET_ROWS or table.num_columns > _SHEET_COLUMNS:
            raise InputError(f"{too_large} {SHEET_ROWS - 1:,} rows and {_SHEET_COLUMNS:,} columns")
    parts = (part.columns for table in held for part in table.to_batches(1000))
    rows = (row for part in parts for row in zip(*(each.to_pylist() for each in part), strict=True))
    with Workbook(stream, {"constant_memory": True, "use_zip64": True}) as book:
        (sheet := book.add_worksheet()).freeze_panes(1, 0)
        for number, row in enumerate(chain((each.column_names for each in held[:1]), rows)):
            for column, cell in enumerate(row):
                if isinstance(cell, int | float) and abs(cell) < (10**15 if type(cell) is int else math.inf):
                    sheet.write(number, column, cell)
                elif len(text := "" if cell is None else str(cell)) > _CELL_CHARACTERS:
                    raise InputError(f"{too_large} {_CELL_CHARACTERS:,} characters in a cell")
                elif text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for markup
                    sheet.write_rich_string(number, column, text[0], text[1], text[2:])
                elif text:
                    sheet.write_string(number, column, text)


def write_parquet(tables: Iterable[pa.Table], stream: BinaryIO, path: Path) -> None:
    """The chunks wait on disk, beside `path`, until it is known which columns have any text."""
    from pyarrow.parquet import ParquetWriter

    with tempfile.TemporaryFile(dir=path.parent) as spool:
        schemas = []
        for table in tables:
            pickle.dump(table, spool)
            schemas.append(table.schema)
        spool.seek(0)
        schema = pa.schema([(same[0].name, _common_type(same)) for same in zip(*schemas, strict=True)])
        with ParquetWriter(stream, schema) as writer:
            for table in (pickle.load(spool) for _ in schemas):
                writer.write_table(pa.table(list(map(_cast, table.columns, schema.types)), schema=schema))


def _common_type(fields: Iterable[pa.Field]) -> pa.DataType:
    kinds = {each.type for each in fields}
    are_numbers = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds)
    return kinds.pop() if len(kinds) == 1 else pa.float64() if are_numbers else pa.large_string()


def _cast(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    return (as_text(cells).fill_null("") if kind == pa.large_string() else cells).cast(kind, safe=False)
