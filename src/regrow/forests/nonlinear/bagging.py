"""Which rows each tree leaves out, and what the trees say about those rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regrow.forests.counts import how_many
from regrow.forests.folds import Folds, fold_bits
from regrow.forests.nonlinear.intervals import mean_and_spread
from regrow.forests.nonlinear.ridge import Data

_BAG_SHARE = 0.8
# More rows than this add little to one tree of many, whose leaves are bounded anyway.
_MOST_ROWS = 100_000
_FOLDS, _RUNS = 5, 255
_FEWEST_ROWS_TO_EXTRAPOLATE, _MOST_SHRINKAGE = 100, 0.7


class OutOfBag(NamedTuple):
    answers: np.ndarray  # NaN for a row that every tree saw
    errors: np.ndarray  # the other rows' absolute errors in spreads, sized for the whole forest


class Bags(NamedTuple):
    """The rows that each tree draws, from all of them or from all but its fold's."""

    seeds: np.ndarray
    n_rows: int
    folds: Folds | None
    bootstrap: bool
    max_samples: float | None

    @property
    def draws(self) -> int:
        """The most rows that a tree draws."""
        if self.max_samples:
            return how_many(self.max_samples, self.n_rows)
        whole = self.bootstrap or self.folds is not None
        return min(self.n_rows if whole else how_many(_BAG_SHARE, self.n_rows), _MOST_ROWS)

    def allowed(self, tree: int) -> np.ndarray:
        return np.arange(self.n_rows) if self.folds is None else np.flatnonzero(~self.folds.unseen_by(tree))

    def drawn(self, tree: int, allowed: np.ndarray) -> np.ndarray:
        """In ascending order. A bootstrap sample has some rows more than once."""
        count = min(self.draws, len(allowed))
        if count == len(allowed) and not self.bootstrap:
            return allowed
        random = np.random.default_rng(self.seeds[tree])
        return allowed[np.sort(random.choice(len(allowed), count, replace=self.bootstrap, shuffle=False))]

    def left_out(self, tree: int) -> np.ndarray:
        """The mask of rows that this tree is judged on. It never sees them."""
        if self.folds is not None:
            return self.folds.unseen_by(tree)
        return np.bincount(self.drawn(tree, self.allowed(tree)), minlength=self.n_rows) == 0

    def alike(self, trees: np.ndarray) -> list[np.ndarray]:
        """These trees, in groups that leave out the same rows."""
        kinds = trees if self.folds is None else trees % self.folds.total
        return [trees[kinds == kind] for kind in np.unique(kinds)]


def runs_as_folds(n_rows: int, long: bool = False) -> Folds:
    """Five folds of short runs of rows, so that neighbours in a series do not vouch for one another."""
    runs = np.arange(n_rows) * min(_FOLDS if long else _RUNS, n_rows) // n_rows
    return Folds(_FOLDS, fold_bits(runs, _FOLDS) * (n_rows > 1))


def judge(
    sums: Callable[[np.ndarray, np.ndarray], np.ndarray], bags: Bags, data: Data, extrapolate: bool
) -> OutOfBag:
    """Ask the trees about the rows that they left out. `sums(readings, trees)` is as `Ensemble.sums`.

    With `extrapolate`, errors are shrunk to those of the whole forest. That overshoots for soft trees.
    """

    def totals_of(trees: np.ndarray) -> np.ndarray:
        totals = np.zeros((bags.n_rows, 4))
        for group in bags.alike(trees):
            rows = np.flatnonzero(bags.left_out(group[0]))
            totals[rows] += np.column_stack(
                [sums(data.readings.take(rows, 0), group), np.full(len(rows), len(group))]
            )
        return totals

    targets = data.targets
    half, rest = map(totals_of, np.array_split(np.arange(len(bags.seeds)), 2))
    answers, errors, fewness = _summarise(half + rest, targets)
    _, half_errors, half_fewness = _summarise(half, targets)
    if extrapolate and len(half_errors) >= _FEWEST_ROWS_TO_EXTRAPOLATE and half_fewness > fewness:
        # A row is left out by few trees, which err more than all do. Half as many show by how much.
        growth = np.quantile(half_errors, 0.9) / (np.quantile(errors, 0.9) or 1)
        steps = (fewness - 1 / len(bags.seeds)) / (half_fewness - fewness)
        errors *= max(max(growth, 1) ** -steps, _MOST_SHRINKAGE)
    return OutOfBag(answers, errors)


def _summarise(totals: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The answers, the errors of rows that have one, and the mean reciprocal of their numbers of trees."""
    judged = totals[:, 3] > 0
    answers, spreads = mean_and_spread(totals[:, :3] / np.where(judged, totals[:, 3], np.nan)[:, None])
    return (
        answers,
        (abs(targets - answers) / spreads)[judged],
        np.sum(1 / totals[judged, 3]) / max(judged.sum(), 1),
    )
