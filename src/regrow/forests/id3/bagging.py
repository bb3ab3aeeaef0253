"""Drawing each tree's rows, and growing one worker's share of the trees."""

from typing import NamedTuple

import numpy as np

from regrow.forests.folds import Folds
from regrow.forests.id3.growth import bootstrap, grow, new_builder
from regrow.forests.id3.levels import Categories, Table, table_for
from regrow.forests.id3.splits import SplitSettings, new_tally
from regrow.forests.id3.voting import count_leaves
from regrow.forests.nodes import Votes
from regrow.forests.parallel import writable

_MOST_TIMES = 2**16 - 1


class Bags(NamedTuple):
    """What it takes to draw each tree's sample again. The kernels count draws, so weights become chances."""

    seeds: np.ndarray
    rows: int
    draws: int
    weights: np.ndarray  # float32, one a row; or empty, if the rows weigh alike
    bootstrap: bool

    def draw(self, tree: int, folds: Folds | None = None) -> tuple[np.ndarray, np.ndarray]:
        """How often the tree draws each row, and the state of its random numbers after that."""
        rng = self.seeds[[tree]]
        if folds is None and not len(self.weights):
            return self._times(rng, int(self.draws), int(self.rows), self.weights), rng
        counted = self.weights > 0 if len(self.weights) else np.ones(self.rows, bool)
        seen = np.flatnonzero(counted if folds is None else counted & ~folds.unseen_by(tree))
        draws = max(int(self.draws) * len(seen) // int(counted.sum()), 1)
        times = np.zeros(self.rows, np.uint16)
        times[seen] = self._times(
            rng, draws, len(seen), self.weights[seen] if len(self.weights) else self.weights
        )
        return times, rng

    def _times(self, rng: np.ndarray, draws: int, n_rows: int, weights: np.ndarray) -> np.ndarray:
        if not len(weights):
            times: np.ndarray = np.full(n_rows, not self.bootstrap, np.uint16)
            bootstrap(rng, draws if self.bootstrap else 0, times)
            return times
        random, weights = np.random.default_rng(rng[0]), weights.astype(np.float64)
        if self.bootstrap:
            times = random.multinomial(draws, weights / weights.sum())
        else:  # each row's due, rounded up or down at random
            due = weights.cumsum()
            times = np.diff(np.floor(due * draws / due[-1] + random.random()).clip(max=draws), prepend=0)
        return times.clip(max=_MOST_TIMES).astype(np.uint16)


class GrownTree(NamedTuple):
    nodes: np.ndarray
    leaves: Votes  # with counts of rows
    gains: np.ndarray  # the information that each column gained


def grow_trees(
    trees: np.ndarray,
    bags: Bags,
    folds: Folds | None,
    table: Table,
    categories: Categories,
    settings: SplitSettings,
) -> list[GrownTree]:
    table, settings = Table._make(map(writable, table)), SplitSettings._make(map(writable, settings))
    builder, tally = new_builder(table), new_tally(table, len(settings.class_weights))
    grown = []
    for tree in trees:
        times, rng = bags.draw(tree, folds)
        gains = np.zeros(len(table.levels))
        n_nodes, n_leaves = grow(
            builder, tally, table_for(tree, table, categories), settings, times, rng, gains
        )
        leaves = count_leaves(builder.entries, builder.leaves[:n_leaves], len(settings.class_weights))
        grown.append(GrownTree(builder.nodes[:n_nodes].copy(), leaves, gains))
    return grown
