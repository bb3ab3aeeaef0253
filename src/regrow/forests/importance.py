"""What the rows that a tree never saw say about a forest, and about each column."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted

from regrow.errors import InputError
from regrow.forests.traversal import count_votes

_MOST_ROWS_A_TREE = 2000


def permutation_importances(forest: Any, X: Any, y: Any) -> np.ndarray:
    """How much a tree's out-of-bag error rises, on average, when each column is shuffled.

    `X` and `y` are the training rows. The error is the share of the vote that misses the true class, with
    the forest's class weights; or the squared error as a share of the target's variance.
    """
    inputs, targets = tree_inputs(forest, X), target_columns(forest, y)
    class_weight = getattr(forest, "class_weight", None)
    weights = compute_sample_weight("balanced" if isinstance(class_weight, str) else class_weight, y)
    groups = [np.flatnonzero(input_columns(forest) == column) for column in range(forest.n_features_in_)]
    random = check_random_state(forest.random_state)
    rises = []
    for tree, rows in unseen_rows(forest, len(inputs)):
        rows = random.permutation(rows)[:_MOST_ROWS_A_TREE]
        unseen, truth, shares = inputs[rows], targets[rows], weights[rows] / (weights[rows].sum() or 1)
        before = _errors(forest, tree, unseen, truth)
        rises.append(np.zeros(forest.n_features_in_))
        for column, group in enumerate(groups):
            kept = unseen[:, group]
            unseen[:, group] = np.roll(kept, 1, axis=0)  # the rows are in random order
            rises[-1][column] = (_errors(forest, tree, unseen, truth) - before) @ shares
            unseen[:, group] = kept
    return np.mean(rises, axis=0) / (1 if is_classifier(forest) else targets.var() or 1)


def tree_inputs(forest: Any, X: Any) -> np.ndarray:
    """`X` as `tree_answers` takes it."""
    if is_classifier(forest):
        return forest._readings(X)
    check_is_fitted(forest)
    return np.array(forest._validated(X, reset=False, ensure_min_samples=0), np.float64)


def input_columns(forest: Any) -> np.ndarray:
    """The column of `X` behind each column of `tree_inputs`."""
    return forest._reading_columns() if is_classifier(forest) else np.arange(forest.n_features_in_)


def tree_answers(forest: Any, tree: int, inputs: np.ndarray) -> np.ndarray:
    """One tree's votes, as rows by classes, or its predictions, as one column."""
    if not is_classifier(forest):
        return forest.predict_tree(tree, named(forest, inputs))[:, None]
    return count_votes(forest.trees_.only([tree]), forest.votes_, inputs, len(forest.classes_))


def target_columns(forest: Any, y: Any) -> np.ndarray:
    """The answers of a tree that is always right."""
    column = np.reshape(np.asarray(y), (-1, 1))
    return column == forest.classes_ if is_classifier(forest) else column.astype(np.float64)


def named(forest: Any, X: np.ndarray) -> Any:
    """`X` under the column names that the forest was fitted with, if any."""
    return pd.DataFrame(X, columns=forest.feature_names_in_) if hasattr(forest, "feature_names_in_") else X


def unseen_rows(forest: Any, n_rows: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each tree that left out any training rows, with those rows."""
    found = False
    for tree in range(len(forest.trees_.starts) - 1):
        unseen = forest.out_of_bag(tree)
        if len(unseen) != n_rows:
            raise InputError(
                f"The forest was fitted on {len(unseen)} rows, not {n_rows}: pass its training rows."
            )
        if unseen.any():
            found = True
            yield tree, np.flatnonzero(unseen)
    if not found:
        raise InputError(f"Every tree has seen all of the {n_rows} sample(s): use more rows or more trees.")


def _errors(forest: Any, tree: int, inputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
    answers = tree_answers(forest, tree, inputs)
    return 1 - answers[truth] if is_classifier(forest) else (answers - truth)[:, 0] ** 2
