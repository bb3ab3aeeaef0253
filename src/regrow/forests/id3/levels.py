"""Columns as ordered levels, which is all that the kernels see, and as the readings that nodes compare.

A numeric column's reading is its value, and a categorical column's is its level. So that one comparison
can also pick out a level in the middle of the order, common levels get an indicator reading each.

Levels are ordered by the labels. With folds, that would tell a tree about the rows that it leaves out, so
each fold orders them by the rows that it may see, and gets a reading of its own for the column.
"""

from typing import NamedTuple

import numpy as np

from regrow.forests.compiled import kernel
from regrow.forests.folds import Folds

MOST_LEVELS = 4096
_MOST_CATEGORIES = 2**16 - 1
_MOST_INDICATORS = 12
_FEWEST_TO_ORDER = 4  # one comparison can part fewer categories in any way
# Chi-squared per degree of freedom at which three quarters of the differences between categories are real.
_CLEAR_EFFECT = 4.0
_PRIOR_ROWS = 4.0


class Categories(NamedTuple):
    """The levels of each categorical column, in order. The value NaN stands for all values not listed."""

    columns: np.ndarray  # int32
    values: np.ndarray  # float32
    indicated: np.ndarray  # bool: whether the level has an indicator reading
    fold_levels: np.ndarray  # float32, levels by folds: the level's place in each fold's own order

    @classmethod
    def none(cls) -> "Categories":
        return cls(
            np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, bool), np.empty((0, 0), np.float32)
        )

    def categorical_columns(self) -> list[int]:
        return np.unique(self.columns).tolist()

    def values_of(self, column: int) -> np.ndarray:
        return self.values[self.columns == column]

    def indicators(self) -> tuple[np.ndarray, np.ndarray]:
        """The column and the level behind each indicator. Their readings follow those of the columns."""
        return self.columns[self.indicated], self._levels()[self.indicated].astype(np.float32)

    def reordered(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns that some fold orders in its own way, and where each starts in `fold_levels`.

        Each has a reading for every fold, after the indicators.
        """
        columns = np.unique(self.columns[(self.fold_levels != self._levels()[:, None]).any(axis=1)])
        return columns, np.searchsorted(self.columns, columns)

    def derived_from(self) -> np.ndarray:
        """The column behind each reading that follows those of the columns."""
        return np.append(self.indicators()[0], self.reordered()[0].repeat(self.fold_levels.shape[1]))

    def derived_by_level(self) -> list[np.ndarray]:
        """For each of those readings, what it is at each level of its column."""
        indicators = zip(*self.indicators(), strict=True)
        return [
            *(np.arange(len(self.values_of(column))) == level for column, level in indicators),
            *(
                order
                for column in self.reordered()[0]
                for order in self.fold_levels[self.columns == column].T
            ),
        ]

    def _levels(self) -> np.ndarray:
        return np.arange(len(self.columns)) - np.searchsorted(self.columns, self.columns)


class Table(NamedTuple):
    """The training rows. Level `l` of column `c` is entry `starts[c] + l` of `edges` and `indicators`."""

    levels: np.ndarray  # uint16, columns by rows
    starts: np.ndarray
    edges: np.ndarray  # float32: the threshold between the level and the next
    indicators: np.ndarray  # int32: the reading that is one for this level alone, or -1
    readings: np.ndarray  # for each column, the reading that `edges` apply to
    many_way: np.ndarray  # bool, for each column
    labels: np.ndarray  # int32


def learn_categories(
    X: np.ndarray, labels: np.ndarray, columns: list[int], many_way: bool, folds: Folds | None
) -> Categories:
    seen = [~folds.unseen_by(fold) for fold in range(folds.total)] if folds else []
    parts = [Categories.none()._replace(fold_levels=np.empty((0, len(seen)), np.float32))]
    for column in columns:
        values, sizes = _plain_order(X[:, column])
        levels, places = _level_of(X[:, column], values), np.arange(len(values), dtype=np.float32)
        fold_levels = np.tile(places[:, None], len(seen))
        by_fold = bool(seen) and not many_way and int(np.count_nonzero(sizes)) >= _FEWEST_TO_ORDER
        if by_fold:
            for fold, rows in enumerate(seen):
                fold_levels[_order_by_class(levels[rows], labels[rows], values), fold] = places
        elif not seen:
            order = _order_by_class(levels, labels, values)
            values, sizes = values[order], sizes[order]
        indicated = _worth_indicating(sizes, ends_too=by_fold) & (not many_way)
        parts.append(Categories(np.full(len(values), column, np.int32), values, indicated, fold_levels))
    return Categories(*map(np.concatenate, zip(*parts, strict=True)))


def with_levels(X: np.ndarray, categories: Categories) -> np.ndarray:
    """`X` with each category replaced by its level."""
    columns = categories.categorical_columns()
    X = X.copy() if columns else X
    for column in columns:
        X[:, column] = _level_of(X[:, column], categories.values_of(column))
    return X


def with_derived(leveled: np.ndarray, categories: Categories) -> np.ndarray:
    """The readings: the result of `with_levels`, then the indicators, then each fold's own levels."""
    columns, levels = categories.indicators()
    if not len(columns):  # a reordered column always has indicators
        return leveled
    reordered, starts = categories.reordered()
    width, end = leveled.shape[1], leveled.shape[1] + len(columns)
    by_fold = categories.fold_levels[leveled.take(reordered, axis=1).astype(np.int64) + starts]
    readings = np.empty((len(leveled), end + len(reordered) * by_fold.shape[2]), np.float32)
    readings[:, :width], readings[:, end:] = leveled, by_fold.reshape(readings[:, end:].shape)
    np.equal(leveled.take(columns, axis=1), levels, out=readings[:, width:end])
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
    return Table(
        levels,
        starts,
        np.concatenate(edges),
        indicators,
        np.arange(n_columns),
        categorical & many_way,
        labels,
    )


def table_for(tree: int, table: Table, categories: Categories) -> Table:
    """The table with its levels in the order of this tree's fold."""
    reordered, firsts = categories.reordered()
    if not len(reordered):
        return table
    n_folds = categories.fold_levels.shape[1]
    first_reading = len(table.levels) + categories.indicated.sum() + tree % n_folds
    levels, indicators, readings = table.levels.copy(), table.indicators.copy(), table.readings.copy()
    readings[reordered] = first_reading + n_folds * np.arange(len(reordered))
    for column, first in zip(reordered, firsts, strict=True):
        start, end = table.starts[column : column + 2]
        places = categories.fold_levels[first : first + end - start, tree % n_folds].astype(np.uint16)
        levels[column], indicators[start:end][places] = places[levels[column]], table.indicators[start:end]
    return table._replace(levels=levels, indicators=indicators, readings=readings)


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


def _plain_order(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column's categories in ascending order, with the unseen beside the commonest, and their sizes."""
    values, sizes = np.unique(column, return_counts=True)
    kept = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CATEGORIES])
    unseen = sizes[kept].argmax() + 1
    return np.insert(values[kept], unseen, np.nan), np.insert(sizes[kept], unseen, 0)


def _order_by_class(levels: np.ndarray, labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The levels with like ones side by side, if the labels say clearly which, or else as they are."""
    n_classes = labels.max() + 1
    counts = np.bincount(levels * n_classes + labels, minlength=len(values) * n_classes).reshape(
        -1, n_classes
    )
    scores = _class_scores(counts[:, counts.any(axis=0)])
    return np.arange(len(values)) if scores is None else np.lexsort([values, scores])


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


def _worth_indicating(sizes: np.ndarray, ends_too: bool) -> np.ndarray:
    """The commonest levels. A threshold already picks out the two ends, unless a fold has moved them."""
    inner = np.flatnonzero(sizes)[slice(None) if ends_too else slice(1, -1)]
    wanted = np.zeros(len(sizes), bool)
    wanted[inner[np.argsort(-sizes[inner], kind="stable")[:_MOST_INDICATORS]]] = True
    return wanted
