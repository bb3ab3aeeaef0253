"""Reading a table from any supported file."""

import gzip
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import pandas as pd

from regrow.errors import InputError
from regrow.tables import limits
from regrow.tables.blocks import Source, joined
from regrow.tables.columns import to_frame
from regrow.tables.decimals import DecimalMarks
from regrow.tables.options import ReadOptions

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".gz", ".xlsx", ".xlsm", ".xls", ".parquet")

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def never(name: str) -> bool:
    return False


def read_table(
    path: Path, options: ReadOptions, keep_text: Callable[[str], bool] = never, expected: Sequence[str] = ()
) -> pd.DataFrame:
    """The table in a file, indexed by line number. Each column is numeric, or text with "" for gaps.

    `expected` names columns that the caller knows: they mark the header and sheet, and lend their spelling.
    Columns for which `keep_text` is true stay text even if they hold only numbers.
    """
    with _opened(path, options, expected, whole=True) as source:
        blocks, cells = [], 0
        for block in source.blocks:
            blocks.append(block)
            cells += len(block.lines) * block.cells.num_columns
            limits.check_cells(cells)
        return to_frame(joined(blocks), keep_text, DecimalMarks(options.decimal, source.separator))


def read_chunks(
    path: Path, options: ReadOptions, keep_text: Callable[[str], bool] = never, expected: Sequence[str] = ()
) -> Iterator[pd.DataFrame]:
    """The rows of `read_table` in one or more frames. A column may be numeric in one and text in the next."""
    with _opened(path, options, expected, whole=False) as source:
        marks = DecimalMarks(options.decimal, source.separator)
        for block in source.blocks:
            yield to_frame(block, keep_text, marks)


@contextmanager
def _opened(path: Path, options: ReadOptions, expected: Sequence[str], whole: bool) -> Iterator[Source]:
    """Open a file, and turn whatever goes wrong while it is read into one line that names it."""
    try:
        with ExitStack() as stack:
            yield _source(path, options, expected, whole, stack)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check the path") from None
    except PermissionError:
        raise InputError(f"{path}: cannot be read; close it in Excel, or check its permissions") from None
    except UnicodeError:
        raise InputError(
            f"{path}: is not {options.encoding} text; save it as CSV UTF-8, or name its encoding with "
            "--set files.encoding=NAME (such as gb18030, cp1252 or utf-16)"
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path}: is damaged or unreadable ({reason}); copy or export it again") from None


def _source(
    path: Path, options: ReadOptions, expected: Sequence[str], whole: bool, stack: ExitStack
) -> Source:
    if path.is_dir():
        raise InputError("is a folder; name the files in it")
    stream = stack.enter_context(path.open("rb"))
    suffix, start = path.suffix.lower(), stream.peek(4)[:4]
    if suffix not in SUFFIXES:
        raise InputError(f"is not a kind of table that can be read; use one of {', '.join(SUFFIXES)}")
    if not start:
        raise InputError("is empty; export the table again")
    # Instruments often write plain text under the name .xls.
    is_workbook = start in _WORKBOOKS or suffix in (".xlsx", ".xlsm")
    if whole or is_workbook:
        limits.check_file_size(path.stat().st_size)
    if is_workbook:
        from regrow.tables.sheets import open_workbook

        return open_workbook(path, options, expected)
    if start == _PARQUET or suffix == ".parquet":
        from regrow.tables.parquet import parquet_blocks

        return Source(parquet_blocks(path, expected, whole))
    from regrow.tables.text import open_text

    if not start.startswith(_GZIP):
        return open_text(stream, path, options, expected, whole)
    if whole:
        limits.check_gzip(path)
    return open_text(cast(BinaryIO, stack.enter_context(gzip.open(stream))), path, options, expected, whole)
