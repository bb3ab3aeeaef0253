"""Text columns as numbers."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regrow.categories import codes_of, with_new

UNSEEN = -1


class Vocabulary(NamedTuple):
    """Column `columns[i]` has held `words[i]`. A word's code is its place among its column's words."""

    columns: np.ndarray
    words: np.ndarray

    def text_columns(self) -> list[int]:
        return np.unique(self.columns).tolist()

    def codes(self, column: int) -> dict[str, int]:
        return {word: code for code, word in enumerate(self.words_of(column))}

    def words_of(self, column: int) -> list[str]:
        return self.words[self.columns == column].tolist()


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
            found = with_new([], column.unique())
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
            codes = codes_of(table.iloc[:, place], vocabulary.words_of(place), UNSEEN)
            table.isetitem(place, codes.astype(np.float64))
    return table


def _is_text(column: pd.Series) -> bool:
    if column.dtype == object:
        return any(isinstance(cell, str) for cell in column)
    return isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype) or column.dtype.kind == "U"
