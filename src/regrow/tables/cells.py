"""Taking a column, numeric or text, as the kind of value that a step needs."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from regrow.errors import InputError
from regrow.tables.arrays import NUMBER, all_numbers, as_text, matching, strip, stripped

_JOINING_UNDERSCORE = re.compile(r"(?<=[^\W_])_(?=[^\W_])")
_YEAR_FIRST = r"^(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?"
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b,?(.*)$"
_CLOCK = r"^(\d\d?:\d\d)"
_ISO_DATE = r"\d{4}-\d\d?-\d\d?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# Whole dates only: the lenient parser would make up a missing part.
_WORDED = rf"(?:\w+,? )?(?:\d\d?[- ]{_MONTH}|{_MONTH} \d\d?),?[- ]\d\d|{_ISO_DATE} .*[ap]m$"


def name_key(text: str) -> str:
    """The form in which names that differ only in case, spacing or Unicode form are equal.

    >>> name_key(" Outer  Race") == name_key("outer_race")
    True
    """
    words = _JOINING_UNDERSCORE.sub(" ", unicodedata.normalize("NFKC", strip(text)))
    return " ".join(words.casefold().split())


def to_arrow(column: pd.Series) -> pa.ChunkedArray:
    cells = pa.array(column, from_pandas=True)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def to_numbers(column: pd.Series) -> np.ndarray:
    """The column as float64, with NaN where a cell is empty or not a number.

    >>> to_numbers(pd.Series(["1.5", "", "ERR", "-inf"])).tolist()
    [1.5, nan, nan, -inf]
    """
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    cells = stripped(to_arrow(column.astype("str")))
    numbers = all_numbers(cells)
    if numbers is None:
        numbers = pc.if_else(matching(cells, NUMBER), cells, None).cast(pa.float64())
    return np.require(numbers.to_numpy(), requirements="W")


def to_text(column: pd.Series) -> pd.Series:
    """The column as text, with "" for gaps.

    >>> to_text(pd.Series([1.0, 2.5, None])).tolist()
    ['1', '2.5', '']
    """
    if not pd.api.types.is_numeric_dtype(column):
        return column.astype("str").fillna("")
    text = as_text(to_arrow(column)).fill_null("")
    return pd.Series(pd.array(text, dtype="str"), index=column.index, name=column.name)


def to_times(column: pd.Series, day_first: bool | None) -> np.ndarray:
    """Seconds since 1970, or NaN. Plain numbers stay as they are, and a time with no zone counts as UTC.

    >>> to_times(pd.Series(["02/01/1970", "1970-01-01 00:01", "7", "soon"]), day_first=True).tolist()
    [86400.0, 60.0, 7.0, nan]
    """
    seconds = to_numbers(column).copy()
    rest = np.isnan(seconds)
    if rest.any():
        codes, distinct = pd.factorize(to_text(column[rest]))
        text = pd.Series(distinct, name=column.name).str.strip()
        seconds[rest] = _seconds(_year_first(text, day_first))[codes]
    return seconds


def _year_first(text: pd.Series, day_first: bool | None) -> pd.Series:
    text = text.str.replace(_YEAR_FIRST, r"\1-\2-\3", regex=True)
    text = text.str.replace(_CLOCK, r"1970-01-01 \1", regex=True)
    year_last = text.str.match(_YEAR_LAST)
    if not year_last.any():
        return text
    dates = text[year_last]
    if day_first is None:
        day_first = _day_comes_first(dates)
    dates = dates.str.replace(_YEAR_LAST, r"\3-\2-\1\4" if day_first else r"\3-\1-\2\4", regex=True)
    dates = dates.str.replace(r"^([7-9]\d-)", r"19\1", regex=True)
    return text.mask(year_last, dates.str.replace(r"^(\d\d-)", r"20\1", regex=True))


def _day_comes_first(dates: pd.Series) -> bool:
    first, second = (to_numbers(dates.str.replace(_YEAR_LAST, part, regex=True)) for part in (r"\1", r"\2"))
    day_first, month_first = ((first > 12) & (second <= 12)).any(), ((second > 12) & (first <= 12)).any()
    doubtful = dates[first != second]
    if day_first == month_first and len(doubtful):
        raise InputError(
            f"column {dates.name!r} does not show whether the day or the month comes first in "
            f"{doubtful.iloc[0]!r}; say which with --set files.day_first=true or false"
        )
    return bool(day_first)


def _seconds(text: pd.Series) -> np.ndarray:
    seconds = np.full(len(text), np.nan)
    for pattern, form in ((_ISO_DATE, "ISO8601"), (_WORDED, "mixed")):
        chosen = text.str.match(pattern, case=False).to_numpy() & np.isnan(seconds)
        times = pd.to_datetime(text[chosen], format=form, errors="coerce", utc=True)
        seconds[chosen] = (times.dt.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(
            1, "s"
        )
    return seconds
