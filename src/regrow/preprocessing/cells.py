"""From cells as they were read to typed columns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.tables.cells import to_numbers, to_text
from regrow.wording import listed, suggestion

# In a column of numbers these mean "no reading". In a column of text they are values like any other.
GAP_WORDS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"]
# Readings are clipped here, so that float32 holds whatever is computed from them.
LARGEST = 1e30


def require_columns(raw: pd.DataFrame, names: Sequence[str], path: Path, advice: str = "") -> None:
    if absent := [name for name in dict.fromkeys(names) if name not in raw]:
        others = [name for name in raw if name not in names]
        hint = suggestion(absent[0], others) or (
            f" Its other columns are {listed(others, 5)}." if others else ""
        )
        raise InputError(
            f"{path} has no column {listed(absent)}.{hint} Add the column, or correct its name.{advice}"
        )


def typed(
    raw: pd.DataFrame, numbers: Sequence[str], texts: Sequence[str], markers: Sequence[float | str]
) -> pd.DataFrame:
    """Numbers as float64, with NaN for whatever is not a reading; text with "" for a gap."""
    columns: dict[str, np.ndarray | pd.Series] = {}
    markers = marker_numbers(markers)
    for name in numbers:
        values = to_numbers(raw[name]) if name in raw else np.full(len(raw), np.nan)
        columns[name] = np.where(np.isin(values, markers), np.nan, values) if markers else values
    for name in texts:
        columns[name] = to_text(raw[name]) if name in raw else pd.Series("", raw.index, "str")
    return pd.DataFrame(columns, index=raw.index, copy=False)


def marker_numbers(markers: Sequence[float | str]) -> list[float]:
    return [each for each in markers if not isinstance(each, str)]


def mistyped(cells: pd.Series, markers: Sequence[float | str]) -> np.ndarray:
    """Which cells of a number column hold text that does not stand for a gap."""
    if pd.api.types.is_numeric_dtype(cells):
        return np.zeros(len(cells), bool)
    gaps = [*GAP_WORDS, *(each.lower() for each in markers if isinstance(each, str))]
    return np.isnan(to_numbers(cells)) & ~cells.str.lower().isin(gaps).to_numpy()


def status_words(raw: pd.DataFrame, numbers: Sequence[str], markers: Sequence[float | str]) -> list[str]:
    """Words in columns of numbers, such as a historian's "I/O Timeout", the commonest first."""
    typos = [
        raw[name][wrong] for name in numbers if name in raw and (wrong := mistyped(raw[name], markers)).any()
    ]
    words = pd.concat(typos).value_counts().index if typos else []
    return [each for each in words if not any(map(str.isdigit, each))]


def require_times(cells: pd.Series, times: np.ndarray, path: Path) -> None:
    """A few unreadable times are their rows' own fault. Where most are, the spelling is unknown."""
    unread = np.isnan(times) & mistyped(cells, [])
    if unread.sum() > np.isfinite(times).sum():
        raise InputError(
            f"The column {cells.name!r} in {path} has times that cannot be read, such as "
            f"{cells[unread].iloc[0]!r}. Give their spelling, as in --set files.time_format='%d/%m/%Y %Hh%M'."
        )
