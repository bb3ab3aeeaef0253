"""A tree as rules, and the reasons for one answer, in terms of the columns that the forest was given."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from regrow.errors import InputError
from regrow.forests.id3.levels import Categories, with_derived
from regrow.forests.importance import input_columns, named, tree_answers, tree_inputs

# Each reason's weight is averaged over as many orders of the columns as fit in this many predictions.
_PREDICTIONS = 16_384
_ORDERS = 32, 512
_ENDS = np.array([-np.inf, np.inf], np.float32)


class Range(NamedTuple):
    """`low < x <= high`, in the column's own units. Either end may be infinite.

    In a column that had gaps in training, `gap` says whether a gap meets the condition. If only a gap does,
    the range is empty.
    """

    column: int
    low: float
    high: float
    gap: bool = False


class Among(NamedTuple):
    """`x` is one of `codes`; or, if `unseen`, a value that training never met.

    A text column's codes are those of `vocabulary_`, and a gap in another column has a code below all others.
    """

    column: int
    codes: frozenset[float]
    unseen: bool


class Outcome(NamedTuple):
    label: int  # an index into `classes_`
    share: float


class Rule(NamedTuple):
    conditions: list[Range | Among]  # one a column, in the order that the tree first asks
    outcome: Outcome | None


class Reason(NamedTuple):
    """`weight` is what the column adds to the predicted class's share of the vote, or to the prediction."""

    column: int
    weight: float
    condition: Range | Among


# What a path has left of each column: the ends of a range of readings and of its flag's, or a mask of levels.
Limits = dict[int, np.ndarray]


def tree_rules(estimator: Any, tree: int, max_depth: int | None = None, X: Any = None) -> list[Rule]:
    """A rule for each path through one tree. Every row meets exactly one of them.

    A many-way split is one step of depth. A path that `max_depth` cuts short has no outcome, unless some
    rows of `X` take it: then its outcome is the tree's average vote on those.
    """
    check_is_fitted(estimator)
    n_trees = len(estimator.trees_.starts) - 1
    if not 0 <= tree < n_trees:
        raise InputError(f"There is no tree {tree}: choose one from 0 to {n_trees - 1}.")
    reader = _Reader(estimator)
    readings = np.empty((0, len(reader.sources)), np.float32) if X is None else estimator._readings(X)
    return [
        Rule([reader.condition(*each) for each in limits.items()], _outcome(estimator, tree, leaf, rows))
        for limits, leaf, rows in reader.paths(tree, max_depth, readings)
    ]


def row_reasons(estimator: Any, row: Any, X: Any = None) -> list[Reason]:
    """The columns that mattered to one row's answer, strongest first.

    The weights are sampled Shapley values: they add up to the difference between this answer and the usual
    one. Usual rows are drawn from `X`, or else made up from the values at which the trees split. A weight
    below zero speaks against the predicted class, or lowers the prediction. A reason's condition is where
    most of the trees that asked about the column placed the row.
    """
    check_is_fitted(estimator)
    row = row if np.ndim(row) == 2 else [row]
    if len(row) != 1:
        raise InputError(f"Reasons are given for one row at a time, not {len(row)}.")
    reader, random = _Reader(estimator), np.random.default_rng(0)
    readings = estimator._readings(row)
    count = int(np.clip(_PREDICTIONS // (estimator.n_features_in_ + 1), *_ORDERS))
    usual = (
        reader.made_up_rows(readings[0], count, random)
        if X is None
        else random.choice(tree_inputs(estimator, X), count)
    )
    weights = _shapley_values(estimator, tree_inputs(estimator, row), usual, random)
    paths = [
        next(reader.paths(tree, None, readings, taken=True))[0]
        for tree in range(len(estimator.trees_.starts) - 1)
    ]
    return [
        Reason(column, float(weights[column]), reader.condition(column, reader.consensus(column, paths)))
        for column in np.argsort(
            -(weights if is_classifier(estimator) else abs(weights)), kind="stable"
        ).tolist()
        if weights[column]
    ]


class _Reader:
    """Reads a forest's comparisons as conditions on its input columns."""

    def __init__(self, forest: Any) -> None:
        self.forest = forest
        self.categories: Categories = getattr(forest, "categories_", Categories.none())
        self.values = {
            column: self.categories.values_of(column) for column in self.categories.categorical_columns()
        }
        self.sources = forest._reading_columns().tolist()
        self.flagged = forest.gaps_.flagged.tolist() if hasattr(forest, "gaps_") else []
        self.by_level = self.categories.derived_by_level()

    def paths(
        self, tree: int, max_depth: int | None, readings: np.ndarray, taken: bool = False
    ) -> Iterator[tuple[Limits, int, np.ndarray]]:
        """Each path, or each one `taken`, with its leaf (-1 if cut short) and the readings on it."""
        nodes = self.forest.trees_.nodes[self.forest.trees_.starts[tree] :]
        waiting: list[tuple[int, int, Limits, np.ndarray]] = [(0, 0, {}, readings)]
        while waiting:
            at, depth, limits, rows = waiting.pop()
            feature, threshold, child, leaf = nodes[at].item()
            if feature >= len(self.sources):  # a combination of columns, which no condition describes
                yield limits, -1, rows
                continue
            column = self.sources[feature]
            depth += not (column in limits and column in self.values and self.forest.many_way)
            if leaf >= 0 or (max_depth is not None and depth > max_depth):
                yield limits, leaf, rows
                continue
            for right in True, False:
                going = rows[(rows[:, feature] > threshold) == right]
                if len(going) or not taken:
                    left = self._narrowed(
                        limits.get(column, self._anything(column)), feature, threshold, right
                    )
                    waiting.append((child + right, depth, limits | {column: left}, going))

    def condition(self, column: int, limit: np.ndarray) -> Range | Among:
        offset = self.forest.offsets_[column]
        if column not in self.values:
            low, high, flag_low, flag_high = limit
            gap = column in self.flagged and flag_high >= 1 and low < self.forest.gaps_.fills[column] <= high
            ends = (limit[:2] + offset).tolist() if flag_low < 0 else [np.inf, -np.inf]
            return Range(column, ends[0], ends[1], bool(gap))
        values = self.values[column][limit]
        # Through text, so that a category such as 0.1 comes back as that and not as its float32 neighbour.
        codes = values[~np.isnan(values)].astype(str).astype(np.float64) + offset
        return Among(column, frozenset(codes.tolist()), len(codes) < len(values))

    def consensus(self, column: int, paths: list[Limits]) -> np.ndarray:
        limits = np.array([path[column] for path in paths if column in path] or [self._anything(column)])
        if column in self.values:
            return limits.mean(axis=0) > 0.5
        # An end counts if a third of the trees set it, since a short path often bounds one side only.
        ends = [end[np.isfinite(end)] if np.isfinite(end).mean() >= 1 / 3 else end for end in limits.T]
        return np.array([np.quantile(end, 0.5, method="lower") for end in ends])

    def made_up_rows(self, reading: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """Tree inputs with each number just beside a threshold, and each category as likely as the next."""
        nodes = self.forest.trees_.nodes
        nodes = random.choice(nodes, min(len(nodes), 2**18), replace=False)
        splits = nodes[nodes["leaf"] < 0]
        rows = np.tile(reading[: self.forest.n_features_in_], (count, 1))
        for column in range(rows.shape[1]):
            if column in self.values:
                rows[:, column] = random.choice(np.flatnonzero(~np.isnan(self.values[column])), count)
            elif len(thresholds := splits["threshold"][splits["feature"] == column]):
                rows[:, column] = np.nextafter(random.choice(thresholds, count), random.choice(_ENDS, count))
        if is_classifier(self.forest):
            return with_derived(self.forest.gaps_.widened(rows), self.categories)
        return rows + self.forest.offsets_

    def _anything(self, column: int) -> np.ndarray:
        return (
            np.ones(len(self.values[column]), bool)
            if column in self.values
            else np.tile(_ENDS, 2).astype(float)
        )

    def _narrowed(self, limit: np.ndarray, feature: int, threshold: float, right: bool) -> np.ndarray:
        is_derived = feature >= self.forest.n_features_in_
        if self.sources[feature] not in self.values:
            ends, end = limit.copy(), 2 * is_derived + (not right)
            ends[end] = (max if right else min)(ends[end], threshold)
            return ends
        readings = np.arange(len(limit))
        if is_derived:
            readings = self.by_level[feature - self.forest.n_features_in_ - len(self.flagged)]
        return limit & ((readings > threshold) == right)


def _outcome(forest: Any, tree: int, leaf: int, readings: np.ndarray) -> Outcome | None:
    if not is_classifier(forest) or (leaf < 0 and not len(readings)):
        return None
    if leaf < 0:
        shares = tree_answers(forest, tree, readings).mean(axis=0, dtype=np.float64)
    else:
        votes = slice(*forest.votes_.starts[leaf : leaf + 2])
        shares = np.bincount(forest.votes_.classes[votes], forest.votes_.weights[votes])
    return Outcome(int(shares.argmax()), float(shares.max()))


def _shapley_values(
    forest: Any, row: np.ndarray, usual: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Turn each usual row into `row` a column at a time, in random order, and credit each with its change."""
    n_columns, sources = forest.n_features_in_, input_columns(forest)
    turns = random.permuted(np.tile(np.arange(n_columns), (len(usual), 1)), axis=1)
    if is_classifier(forest):
        winner = forest._vote_shares(row).argmax()
    answers = []
    for turn in range(n_columns + 1):
        mixed = np.where(turns[:, sources] < turn, row, usual).copy(order="C")
        answers.append(
            forest._vote_shares(mixed)[:, winner]
            if is_classifier(forest)
            else forest.predict(named(forest, mixed))
        )
    return np.take_along_axis(np.diff(answers, axis=0).T, turns, axis=1).mean(axis=0)
