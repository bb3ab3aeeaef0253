"""Reading a table from any supported file."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from regrow.errors import InputError
from regrow.tables.body import data_rows
from regrow.tables.columns import Part, Settler
from regrow.tables.limits import LIMITS, check
from regrow.tables.options import SUFFIXES, ReadOptions
from regrow.tables.rows import joined
from regrow.tables.text import open_text

KeepText = Callable[[str], bool]
_NONE: KeepText = frozenset[str]().__contains__


def read_table(
    path: Path, options: ReadOptions, keep_text: KeepText = _NONE, expected: Sequence[str] = ()
) -> pd.DataFrame:
    """The table in a file, indexed by line number. Each column is numeric, or text with "" for gaps.

    `expected` names columns that the caller knows: they mark the header and sheet, and lend their spelling.
    Columns for which `keep_text` is true stay text even if they hold only numbers.
    """
    return next(read_parts(path, options, keep_text, expected, whole=True)).frame


def read_chunks(path: Path, options: ReadOptions, keep_text: KeepText = _NONE) -> Iterator[pd.DataFrame]:
    return (part.frame for part in read_parts(path, options, keep_text, ()))


def read_parts(
    path: Path, options: ReadOptions, keep_text: KeepText, expected: Sequence[str], whole: bool = False
) -> Iterator[Part]:
    """A column may be numeric in one part and text in the next. Only a `whole` read is limited in size."""
    try:
        if path.is_dir():
            raise InputError("is a folder; name the files in it")
        with path.open("rb") as stream:
            tables, separator = _open(stream, path, options, list(expected), whole)
            settler = Settler(keep_text, options.decimal, separator)
            yield from map(settler.settle, [joined(tables)] if whole else tables)
        return
    except InputError as error:
        cause = str(error)
    except FileNotFoundError:
        cause = "no such file; check the path"
    except PermissionError:
        cause = "cannot be read; close it in Excel, or check its permissions"
    except UnicodeError:
        cause = f"is not {options.encoding} text; save it as CSV UTF-8, or name its encoding with "
        cause += "--set files.encoding=NAME (such as gb18030, cp1252 or utf-16)"
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        cause = f"is damaged or unreadable ({' '.join(str(error).split())}); copy or export it again"
    raise InputError(f"{path}: {cause}")


def _open(stream: Any, path: Path, options: ReadOptions, expected: list[str], whole: bool) -> tuple[Any, Any]:
    """The file's tables, and its separator if any. Instruments often write text under the name .xls."""
    suffix, start, size = path.suffix.lower(), stream.peek(4)[:4], path.stat().st_size
    if suffix not in SUFFIXES and start != b"PAR1":
        raise InputError(f"is not a kind of table that can be read; use one of {', '.join(SUFFIXES)}")
    is_workbook = start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0") or (size and suffix in (".xlsx", ".xlsm"))
    check("bytes", size if whole or is_workbook else 0)
    if is_workbook:
        from regrow.tables.sheets import open_workbook

        return data_rows(*open_workbook(stream, options, expected), path), None
    if start == b"PAR1" or (size and suffix == ".parquet"):
        from regrow.tables.parquet import parquet_rows

        return parquet_rows(stream, expected, whole), None
    if start.startswith(b"\x1f\x8b"):
        packed, stream, most = stream, gzip.GzipFile(fileobj=stream), LIMITS["bytes when unpacked"][0]
        # One that starts out packed tightly enough to pass the limit is measured before it is parsed.
        if whole and 2 * size * stream.seek(2**20) / packed.tell() > most:
            check("bytes when unpacked", stream.seek(most + 1))
        stream.seek(0)
    header, blocks, separator = open_text(io.TextIOWrapper(stream, options.encoding), options, expected)
    tables = data_rows(header, blocks, path)
    return (_limited(tables, stream) if whole else tables), separator


def _limited(tables: Iterator[pa.Table], stream: Any) -> Iterator[pa.Table]:
    cells = 0
    for table in tables:
        check("cells", cells := cells + len(table) * (table.num_columns - 1))
        check("bytes when unpacked", 0 if stream.closed else stream.tell())
        yield table
