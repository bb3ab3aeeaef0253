"""Folds: each tree leaves one out, so that every row is judged by some trees and trained on by the rest."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from regrow.errors import InputError

MOST_FOLDS = 32
ALL_TREES = -1  # in place of a fold, for a row that no tree has seen


class Folds(NamedTuple):
    """Tree `t` leaves out fold `t % total`.

    A row may be left out by no fold, or by several, as in the margin around a forecast's window.

    >>> Folds(2, np.array([0b01, 0b10, 0b11, 0], np.uint32)).unseen_by(tree=3).tolist()
    [False, True, True, False]
    """

    total: int
    left_out: np.ndarray  # uint32, one a row: bit `k` is set if the trees of fold `k` never see the row

    def unseen_by(self, tree: int) -> np.ndarray:
        return self.left_out & fold_bits(tree, self.total) != 0


def fold_bits(trees: Any, total: int) -> np.ndarray:
    """The bit of `left_out` that each of these trees obeys."""
    return np.asarray(1 << np.asarray(trees) % total, np.uint32)


def checked_folds(folds: Folds, n_rows: int) -> Folds:
    """A copy of `folds`, in the types that the kernels take."""
    total, left_out = folds.total, np.asarray(folds.left_out)
    if not isinstance(total, Integral) or not 2 <= total <= MOST_FOLDS:
        raise InputError(f"There must be from 2 to {MOST_FOLDS} folds, not {total}.")
    if left_out.shape != (n_rows,) or left_out.dtype.kind not in "iu":
        raise InputError(f"folds.left_out must hold one whole number for each of the {n_rows} rows.")
    if left_out.min() < 0 or int(left_out.max()) >> int(total):
        raise InputError(f"folds.left_out may set only bits 0 to {total - 1}, as there are {total} folds.")
    return Folds(int(total), left_out.astype(np.uint32))


def sees_none(left_out: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """For the tree of each of `bits`, whether it leaves out every one of these rows."""
    return np.bitwise_and.reduce(left_out) & bits != 0


def check_trees_have_rows(left_out: np.ndarray, total: int, n_trees: int) -> None:
    empty = sees_none(left_out, fold_bits(np.arange(n_trees), total))
    if empty.any():
        raise InputError(
            f"Fold {empty.argmax()} leaves out every row that has any weight, so its trees have nothing to "
            "learn from: spread the rows over more folds."
        )


def by_fold(fold: Any, n_rows: int, total: int, n_trees: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows that `fold` puts in each fold, with the trees that answer them."""
    fold = np.asarray(fold)
    if fold.shape != (n_rows,) or (n_rows and fold.dtype.kind not in "iu"):
        raise InputError(f"fold must hold one whole number for each of the {n_rows} rows.")
    for each in np.unique(fold).tolist():
        if not ALL_TREES <= each < min(total, n_trees):
            raise InputError(
                f"No tree leaves out fold {each}: the forest has {total} folds and {n_trees} trees."
            )
        trees = np.arange(n_trees) if each == ALL_TREES else np.arange(each, n_trees, total)
        yield np.flatnonzero(fold == each), trees
