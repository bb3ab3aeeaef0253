"""Text as categories: which spellings are one category, and the code of each."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def plain_spelling(cell: Any) -> str:
    """A cell as the category that it names. Spreadsheets turn 1 into 1.0, and spaces into no-break ones.

    >>> [plain_spelling(cell) for cell in ("1.0", 2.0, "3+", "line\\xa0A", None)]
    ['1', '2', '3+', 'line A', '']
    """
    text = "" if pd.isna(cell) else " ".join(str(cell).split())
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def with_new(categories: Sequence[str], cells: Iterable[Any]) -> list[str]:
    """`categories`, then the cells' other ones in alphabetical order. A gap is the category ""."""
    return [*categories, *sorted(set(map(plain_spelling, cells)) - set(map(plain_spelling, categories)))]


def spellings(categories: Sequence[str]) -> dict[str, int]:
    """Each category's code under its usual spellings, for a graph, which can only look text up.

    >>> spellings(["1", "3+"])
    {'1': 0, '3+': 1, '1.0': 0}
    """
    codes = {category: code for code, category in enumerate(categories)}
    for code, plain in enumerate(map(plain_spelling, categories)):
        as_float = f"{plain}.0" if _WHOLE_NUMBER.fullmatch(f"{plain}.0") else plain
        for spelling in (plain, as_float, plain.replace(" ", "\xa0")):
            codes.setdefault(spelling, code)
    return codes


def codes_of(cells: pd.Series, categories: Sequence[str], unseen: int = -1) -> np.ndarray:
    """Each cell's place in `categories`."""
    places, distinct = pd.factorize(cells, use_na_sentinel=False)
    known = spellings(categories)
    found = [known.get(cell, known.get(plain_spelling(cell), unseen)) for cell in distinct.tolist()]
    return np.array(found, np.int64)[places]
