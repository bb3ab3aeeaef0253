"""Text columns as numbers."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

UNSEEN = -1


class Vocabulary(NamedTuple):
    """Column `columns[i]` has held `words[i]`. A word's code is its place among its column's words."""

    columns: np.ndarray
    words: np.ndarray

    def text_columns(self) -> list[int]:
        return np.unique(self.columns).tolist()

    def codes(self, column: int) -> dict[str, int]:
        return {word: code for code, word in enumerate(self.words[self.columns == column].tolist())}


def _may_hold_text(X: Any) -> bool:
    return isinstance(X, pd.DataFrame | list) or (
        isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OU"
    )


def learn_vocabulary(X: Any) -> Vocabulary:
    """The words of each text column, in alphabetical order. A gap is the empty word."""
    columns: list[int] = []
    words: list[str] = []
    for place, (_, column) in enumerate(pd.DataFrame(X).items() if _may_hold_text(X) else []):
        if _is_text(column):
            found = sorted(set(_distinct_words(column)[1]))
            columns += [place] * len(found)
            words += found
    return Vocabulary(np.array(columns, np.int32), np.array(words, str))


def with_codes(X: Any, vocabulary: Vocabulary) -> Any:
    """`X` with codes in place of words. Its shape and names are left for scikit-learn to check."""
    if not len(vocabulary.columns):
        return X
    table = pd.DataFrame(X).copy(deep=False)
    for place in vocabulary.text_columns():
        if place < table.shape[1]:
            picks, words = _distinct_words(table.iloc[:, place])
            codes = vocabulary.codes(place)
            table.isetitem(place, np.array([codes.get(word, UNSEEN) for word in words], np.float64)[picks])
    return table


def _is_text(column: pd.Series) -> bool:
    if column.dtype == object:
        return any(isinstance(cell, str) for cell in column)
    return isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype) or column.dtype.kind == "U"


def _distinct_words(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    picks, cells = pd.factorize(column, use_na_sentinel=False)
    return picks, [_word(cell) for cell in cells.tolist()]


def _word(cell: Any) -> str:
    if pd.isna(cell):
        return ""
    # A column of "1", "2" and "3+" is read as floats from a file that has a gap and no "3+".
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
