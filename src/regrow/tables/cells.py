"""Taking a column, numeric or text, as the kind of value that a step needs."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from regrow.tables.options import ReadOptions
from regrow.tables.stamps import read_stamps

NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity))$"
# What a spreadsheet would compute. Signs alone, as in the labels + and --, it leaves as they are.
FORMULA = r"\s*([=@]|[-+]+[^-+])"
STORED = "\x1f"  # follows a sheet's true numbers among text, whose decimal mark may be another
PADDING = f" \t\r\n\v\f\0\x1a\xa0\u2007\u2009\u200b\u202f\u3000\ufeff{STORED}"
EXACT_INTEGERS = 2.0**53  # below this, float64 holds every whole number


def name_key(text: str) -> str:
    """The form in which names that differ only in case, spacing or Unicode form are equal."""
    words = re.sub(r"(?<=[^\W_])_(?=[^\W_])", " ", unicodedata.normalize("NFKC", text.strip(PADDING)))
    return " ".join(words.casefold().split())


def to_numbers(column: pd.Series) -> np.ndarray:
    """The column as float64, with NaN where a cell is empty or not a number."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if (numbers := all_numbers(cells := stripped(to_arrow(column)))) is None:
        numbers = pc.if_else(pc.match_substring_regex(cells, NUMBER), cells, None).cast(pa.float64())
    return np.require(numbers.to_numpy(), requirements="W")


def to_text(column: pd.Series) -> pd.Series:
    """The column as text, with "" for gaps."""
    return pd.Series(pd.array(as_text(to_arrow(column)).fill_null(""), "str"), column.index, name=column.name)


def to_times(column: pd.Series, options: ReadOptions, day_came_first: bool | None = None) -> np.ndarray:
    """Seconds since 1970, or NaN. Plain numbers stay as they are, and a time with no zone counts as UTC."""
    seconds = to_numbers(column).copy()
    if (due := np.isnan(seconds) | bool(options.time_format)).any():
        found, forms = read_stamps(
            to_text(column[due]), options.day_first, options.time_format, day_came_first
        )
        is_stamp = np.isnan(seconds[due]) | (forms == options.time_format)
        seconds[due] = np.where(is_stamp, found, seconds[due])
    return seconds


def to_arrow(column: pd.Series) -> pa.ChunkedArray:
    is_plain = pd.api.types.is_numeric_dtype(column) or isinstance(column.dtype, pd.ArrowDtype)
    return pa.table([pa.array(column if is_plain else column.astype("str"), from_pandas=True)], [""])[0]


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as text with null for gaps: 1.0 as 1, booleans as True and False, times in ISO form."""
    text = pc.if_else(cells, "True", "False") if pa.types.is_boolean(cells.type) else cells.cast(pa.string())
    if pa.types.is_temporal(cells.type):
        return pc.replace_substring_regex(text, r"\.0+($|[-+Z])", r"\1")
    if pa.types.is_floating(cells.type):  # Arrow gives long whole numbers an exponent, and zero a sign
        size = np.abs(values := cells.to_numpy())
        whole = ((size >= 1e9) & (size < EXACT_INTEGERS) & (size == np.trunc(size))) | (size == 0)
        if (odd := whole | np.isnan(size)).any():
            integers = pa.array(np.where(whole, values, 0).astype(np.int64), mask=~whole)
            return pc.if_else(odd, integers.cast(pa.string()), text)
    return text


def stripped(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as text without its padding, and null where nothing else is left."""
    empty = pc.equal(cells := pc.utf8_trim(as_text(cells), PADDING), "")
    return pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells


def all_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Text as correctly rounded float64, or None unless every cell is a plain number or null."""
    try:
        cells[:64].cast(pa.float64())  # a cast is slow to fail on a long column
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return None if pc.any(pc.is_nan(numbers)).as_py() else numbers


def contents(cells: pa.ChunkedArray) -> Iterator[bytes]:
    """The bytes of each chunk of text, with no marks between cells."""
    for chunk in (each for each in cells.chunks if len(each) and each.type == pa.string()):
        _, offsets, content = chunk.buffers()
        start, stop = np.frombuffer(offsets, np.int32)[[chunk.offset, chunk.offset + len(chunk)]]
        yield content[start:stop].to_pybytes()


def holds(cells: pa.ChunkedArray, characters: bytes) -> bool:
    """Whether any cell has one of these bytes. Far faster than a test of each cell."""
    return any(character in content for content in contents(cells) for character in characters)
