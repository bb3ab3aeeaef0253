"""Exact SHAP values: each column's fair share of how far an answer lies from the usual one."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import beta
from sklearn.base import is_classifier

from regrow.errors import InputError
from regrow.forests.base import Forest
from regrow.forests.compiled import kernel
from regrow.forests.importance import input_columns, named, tree_inputs
from regrow.forests.nodes import Trees, Votes
from regrow.forests.parallel import map_rows

MOST_REGRESSION_COLUMNS = 16
_PREDICTIONS_AT_ONCE = 2**16


class ShapValues(NamedTuple):
    """The first two arguments of `shap.Explanation`. A classifier's have a last axis of classes."""

    values: np.ndarray  # rows by columns
    base_values: np.ndarray  # for each row, the mean answer on the background


def shap_values(forest: Any, X: Any, background: Any) -> ShapValues:
    """The exact interventional SHAP values of `predict_proba`, or of a regressor's `predict`.

    A column that is left out takes its reading from each row of `background` in turn.

    >>> from regrow import IncrementalExtraTreesClassifier
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> forest = IncrementalExtraTreesClassifier().fit(X, ["ok", "ok", "ok", "trip"])
    >>> values, base_values = shap_values(forest, [[1, 1]], background=X)
    >>> values[0, :, 1].round(3).tolist(), base_values[0, 1].item()
    ([0.375, 0.375], 0.25)
    """
    if not isinstance(forest, Forest):
        raise InputError(
            f"shap_values takes one of regrow's forests, not a {type(forest).__name__}: "
            "pass the forest itself, with rows as it receives them."
        )
    rows, usual = tree_inputs(forest, X), tree_inputs(forest, background)
    if not len(usual):
        raise InputError("background has no rows: pass some usual ones, such as 100 of the training rows.")
    values, base = (_by_paths if is_classifier(forest) else _by_subsets)(forest, rows, usual)
    return ShapValues(values, np.full((len(rows), *base.shape), base))


def _share(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """The chance that a random order puts a column last of `inside` columns, and before `outside` others."""
    return beta(np.maximum(inside, 1), outside + 1)


def _by_paths(forest: Any, rows: np.ndarray, usual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    most = min(forest.n_features_in_, int(np.diff(forest.trees_.starts).max()) // 2)  # columns on a path
    shares = _share(*np.ogrid[: most + 1, : most + 1])
    shape = forest.n_features_in_, len(forest.classes_)
    work = partial(_credit_leaves, forest.trees_, forest.votes_, input_columns(forest), shares, shape, usual)
    values = map_rows(work, rows, forest.n_jobs) / (len(usual) * forest._n_trees)
    return values, forest._vote_shares(usual).mean(axis=0)


def _by_subsets(forest: Any, rows: np.ndarray, usual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A leaf's answer is clipped, so it is no sum over columns, and every subset needs asking."""
    width = rows.shape[1]
    if width > MOST_REGRESSION_COLUMNS:
        raise InputError(
            f"Exact SHAP values of a regression forest try every subset of its columns, so they stop at "
            f"{MOST_REGRESSION_COLUMNS} columns, and it has {width}. Estimate them with "
            "regrow.forests.explain.row_reasons or shap.PermutationExplainer."
        )
    subsets = (np.arange(2**width)[:, None] >> np.arange(width) & 1).astype(bool)
    sizes = subsets.sum(axis=1, keepdims=True)
    credit = np.where(subsets, _share(sizes, width - sizes), -_share(width - sizes, sizes))
    step, values = _PREDICTIONS_AT_ONCE >> width, np.zeros(rows.shape)
    for row, total in zip(rows, values, strict=True):
        for first in range(0, len(usual), step):
            mixed = np.where(subsets, row, usual[first : first + step, None]).reshape(-1, width)
            total += forest.predict(named(forest, mixed)).reshape(-1, len(subsets)).sum(axis=0) @ credit
    return values / len(usual), forest.predict(named(forest, usual)).mean()


@kernel
def _credit_leaves(
    trees: Trees,
    votes: Votes,
    columns: np.ndarray,
    shares: np.ndarray,
    shape: tuple[int, int],
    usual: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """Visit each leaf that some mixture of a row and a usual row reaches, and share out its vote.

    Where the two rows part on a column not yet chosen, the walk follows the row, and later the usual one.
    The vote counts for the columns chosen from the row, and against those chosen from the usual one.
    """
    values = np.zeros((len(rows), shape[0], shape[1]))
    choice = np.zeros(shape[0], np.int64)  # for each column: 1 from the row, -1 from the usual row
    forks = np.empty((shape[0], 2), np.int64)  # the columns chosen so far, and where the usual row went
    for r in range(len(rows)):
        for root in trees.starts[:-1]:
            for u in range(len(usual)):
                at, n_forks, n_own = root, 0, 0
                while True:
                    node = trees.nodes[at]
                    if node.leaf < 0:
                        column = columns[node.feature]
                        own = root + node.child + (rows[r, node.feature] > node.threshold)
                        other = root + node.child + (usual[u, node.feature] > node.threshold)
                        if own != other and choice[column] == 0:
                            forks[n_forks, 0], forks[n_forks, 1], choice[column] = column, other, 1
                            n_forks, n_own = n_forks + 1, n_own + 1
                        at = other if choice[column] < 0 else own
                        continue
                    gain, loss = shares[n_own, n_forks - n_own], -shares[n_forks - n_own, n_own]
                    for vote in range(votes.starts[node.leaf], votes.starts[node.leaf + 1]):
                        for fork in range(n_forks):
                            column = forks[fork, 0]
                            share = gain if choice[column] > 0 else loss
                            values[r, column, votes.classes[vote]] += share * votes.weights[vote]
                    while n_forks and choice[forks[n_forks - 1, 0]] < 0:
                        n_forks -= 1
                        choice[forks[n_forks, 0]] = 0
                    if not n_forks:
                        break
                    choice[forks[n_forks - 1, 0]], at, n_own = -1, forks[n_forks - 1, 1], n_own - 1
    return values
