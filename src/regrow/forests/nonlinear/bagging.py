"""Which rows each tree leaves out, and what the trees say about those rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regrow.forests.folds import Folds
from regrow.forests.nonlinear.intervals import mean_and_spread
from regrow.forests.parallel import map_rows

_BAG_SHARE = 0.8
_FEWEST_ROWS_TO_EXTRAPOLATE, _MOST_SHRINKAGE = 100, 0.7


class OutOfBag(NamedTuple):
    answers: np.ndarray  # NaN for a row that every tree saw
    errors: np.ndarray  # the other rows' absolute errors in spreads, sized for the whole forest


class Bags(NamedTuple):
    """The rows that each tree sees: all but its fold's, or without folds a random four fifths."""

    seeds: np.ndarray
    n_rows: int
    folds: Folds | None

    def left_out(self, tree: int) -> np.ndarray:
        """The mask of rows that this tree does not see. It always sees one."""
        if self.folds is not None:
            return self.folds.unseen_by(tree)
        draws = np.random.PCG64(self.seeds[tree]).random_raw(self.n_rows)
        return draws > max(np.uint64(_BAG_SHARE * 2**64), draws.min())


def judge(
    tree_sums: Callable[[int, np.ndarray], np.ndarray],
    bags: Bags,
    targets: np.ndarray,
    n_jobs: int | None,
) -> OutOfBag:
    """Ask each tree about the rows it left out. `tree_sums(tree, rows)` gives its `Ensemble.sums`."""

    def totals_of(trees: np.ndarray) -> np.ndarray:
        masks = [bags.left_out(tree) for tree in trees]

        def add_up(run: np.ndarray) -> np.ndarray:
            totals = np.zeros((len(run), 4))
            for tree, mask in zip(trees, masks, strict=True):
                places = np.flatnonzero(mask[run[0] : run[-1] + 1])
                totals[places] += np.column_stack([tree_sums(tree, run[0] + places), np.ones(len(places))])
            return totals

        return map_rows(add_up, np.arange(len(targets)), n_jobs)

    half, rest = map(totals_of, np.array_split(np.arange(len(bags.seeds)), 2))
    answers, errors, fewness = _summarise(half + rest, targets)
    _, half_errors, half_fewness = _summarise(half, targets)
    if len(half_errors) >= _FEWEST_ROWS_TO_EXTRAPOLATE and half_fewness > fewness:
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
