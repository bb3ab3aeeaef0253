"""Columns as ordered levels, which is all that the kernels see, and as the readings that nodes compare.

A numeric column's reading is its value, and a categorical column's is its level. So that one comparison
can also pick out a level in the middle of the order, common levels get an indicator reading each.
"""

from typing import NamedTuple

import numpy as np

from regrow.forests.compiled import kernel

MOST_LEVELS = 4096
_MOST_CATEGORIES = 2**16 - 1
_MOST_INDICATORS = 12
# Chi-squared per degree of freedom at which three quarters of the differences between categories are real.
_CLEAR_EFFECT = 4.0
_PRIOR_ROWS = 4.0


class Categories(NamedTuple):
    """The levels of each categorical column, in order. The value NaN stands for all values not listed."""

    columns: np.ndarray  # int32
    values: np.ndarray  # float32
    indicated: np.ndarray  # bool: whether the level has an indicator reading

    @classmethod
    def none(cls) -> "Categories":
        return cls(np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, bool))

    def categorical_columns(self) -> list[int]:
        return np.unique(self.columns).tolist()

    def values_of(self, column: int) -> np.ndarray:
        return self.values[self.columns == column]

    def indicators(self) -> tuple[np.ndarray, np.ndarray]:
        """The column and the level behind each indicator. Their readings follow those of the columns."""
        levels = np.arange(len(self.columns)) - np.searchsorted(self.columns, self.columns)
        return self.columns[self.indicated], levels[self.indicated].astype(np.float32)


class Table(NamedTuple):
    """The training rows. Level `l` of column `c` is entry `starts[c] + l` of `edges` and `indicators`."""

    levels: np.ndarray  # uint16, columns by rows
    starts: np.ndarray
    edges: np.ndarray  # float32: the threshold between the level and the next
    indicators: np.ndarray  # int32: the reading that is one for this level alone, or -1
    many_way: np.ndarray  # bool, for each column
    labels: np.ndarray  # int32


def learn_categories(X: np.ndarray, labels: np.ndarray, columns: list[int], indicate: bool) -> Categories:
    parts = [Categories.none()]
    for column in columns:
        values, sizes = _ordered_values(X[:, column], labels)
        indicated = _worth_indicating(sizes) & indicate
        parts.append(Categories(np.full(len(values), column, np.int32), values, indicated))
    return Categories(*map(np.concatenate, zip(*parts, strict=True)))


def with_levels(X: np.ndarray, categories: Categories) -> np.ndarray:
    """`X` with each category replaced by its level."""
    columns = categories.categorical_columns()
    X = X.copy() if columns else X
    for column in columns:
        X[:, column] = _level_of(X[:, column], categories.values_of(column))
    return X


def with_indicators(leveled: np.ndarray, categories: Categories) -> np.ndarray:
    """The readings: the result of `with_levels`, then the indicators."""
    columns, levels = categories.indicators()
    if not len(columns):
        return leveled
    readings = np.empty((len(leveled), leveled.shape[1] + len(columns)), np.float32)
    readings[:, : leveled.shape[1]] = leveled
    np.equal(leveled.take(columns, axis=1), levels, out=readings[:, leveled.shape[1] :])
    return readings


def training_table(leveled: np.ndarray, labels: np.ndarray, categories: Categories, many_way: bool) -> Table:
    n_columns = leveled.shape[1]
    categorical = np.isin(np.arange(n_columns), categories.columns)
    levels = np.empty(leveled.shape[::-1], np.uint16)
    edges = []
    for column in range(n_columns):
        values = leveled[:, column].copy()
        if categorical[column]:
            edges.append(np.arange(len(categories.values_of(column)), dtype=np.float32) + 0.5)
            levels[column] = values
        else:
            edges.append(_numeric_edges(values))
            levels[column] = _count_below(edges[-1], values)
    starts = np.cumsum([0, *map(len, edges)])
    columns, indicated = categories.indicators()
    indicators = np.full(starts[-1], -1, np.int32)
    indicators[starts[columns] + indicated.astype(int)] = n_columns + np.arange(len(columns))
    return Table(levels, starts, np.concatenate(edges), indicators, categorical & many_way, labels)


@kernel
def _count_below(ascending: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`np.searchsorted`, without the branches that unsorted values make the processor mispredict."""
    counts = np.empty(len(values), np.int32)
    for i, value in enumerate(values):
        first, size = 0, len(ascending)
        while size > 1:
            half = size >> 1
            first += half * (ascending[np.uint64(first + half - 1)] < value)
            size -= half
        counts[i] = first + (ascending[first] < value)
    return counts


def _level_of(column: np.ndarray, values: np.ndarray) -> np.ndarray:
    order = np.argsort(values)  # NaN sorts last
    places = _count_below(values[order], column.copy())
    return np.where(values[order][places] == column, order[places], order[-1])


def _numeric_edges(column: np.ndarray) -> np.ndarray:
    """Midpoints between neighbouring values, then infinity."""
    values = np.unique(column)
    below = np.arange(len(values) - 1)
    if len(values) > MOST_LEVELS:
        # Even steps in rank resolve the bulk; even steps in value resolve a rare fault far out in a tail.
        steps = np.linspace(0, 1, MOST_LEVELS // 2, endpoint=False)
        by_value = np.searchsorted(values, values[0] * (1 - steps) + values[-1] * steps, side="right") - 1
        below = np.union1d(below[(steps * len(below)).astype(int)], by_value.clip(0, below[-1]))
    low, high = values[below], values[below + 1]
    middle = low / 2 + high / 2
    return np.append(np.where((low <= middle) & (middle < high), middle, low), np.float32(np.inf))


def _ordered_values(column: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column's categories, with like ones side by side if the labels say clearly which, and their sizes."""
    values, sizes = np.unique(column, return_counts=True)
    kept = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CATEGORIES])
    values, sizes = np.append(values[kept], np.float32(np.nan)), np.append(sizes[kept], 0)
    n_classes = labels.max() + 1
    cells = _level_of(column, values) * n_classes + labels
    counts = np.bincount(cells, minlength=len(values) * n_classes).reshape(-1, n_classes)
    keys = _class_scores(counts)
    if keys is None:
        keys = np.append(np.arange(len(kept)), sizes.argmax() + 0.5)  # the unseen go with the commonest
    order = np.argsort(keys, kind="stable")
    return values[order], sizes[order]


def _class_scores(counts: np.ndarray) -> np.ndarray | None:
    """Each category's place on the first axis of a correspondence analysis, or None if that is mostly chance.

    An order drawn from chance would let the trees read the training labels out of the column.
    """
    sizes = counts.sum(axis=1, keepdims=True)
    shares = counts.sum(axis=0) / counts.sum()
    excess = (counts - sizes * shares) / np.sqrt(shares)
    residuals = excess / np.sqrt(sizes.clip(1))
    strengths, axes = np.linalg.eigh(residuals.T @ residuals)
    by_chance = (np.sqrt(np.count_nonzero(sizes) - 1) + np.sqrt(max(len(shares) - 2, 0))) ** 2
    if strengths[-1] <= _CLEAR_EFFECT * max(by_chance, 1):
        return None
    axis = axes[:, -1] * np.sign(axes[np.abs(axes[:, -1]).round(9).argmax(), -1])
    return (excess / (sizes + _PRIOR_ROWS) @ axis).round(9)


def _worth_indicating(sizes: np.ndarray) -> np.ndarray:
    """The commonest levels, but for the two ends, which a threshold already picks out."""
    inner = np.flatnonzero(sizes)[1:-1]
    wanted = np.zeros(len(sizes), bool)
    wanted[inner[np.argsort(-sizes[inner], kind="stable")[:_MOST_INDICATORS]]] = True
    return wanted
