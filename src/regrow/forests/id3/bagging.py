"""Drawing each tree's rows, and growing one worker's share of the trees."""

from typing import NamedTuple

import numpy as np

from regrow.forests.folds import Folds
from regrow.forests.id3.growth import bootstrap, grow, new_builder
from regrow.forests.id3.levels import Categories, Table, table_for
from regrow.forests.id3.splits import SplitSettings, new_tally
from regrow.forests.id3.voting import LeafCounts, count_leaves
from regrow.forests.parallel import writable


class Bags(NamedTuple):
    """What it takes to draw each tree's bootstrap sample again."""

    seeds: np.ndarray
    rows: int
    draws: int

    def draw(self, tree: int, folds: Folds | None = None) -> tuple[np.ndarray, np.ndarray]:
        """How often the tree draws each row, and the state of its random numbers after that."""
        times, rng = np.zeros(self.rows, np.uint16), self.seeds[[tree]]
        if folds is None:
            bootstrap(rng, int(self.draws), times)
            return times, rng
        seen = np.flatnonzero(~folds.unseen_by(tree))
        drawn = np.zeros(len(seen), np.uint16)
        bootstrap(rng, max(int(self.draws) * len(seen) // int(self.rows), 1), drawn)
        times[seen] = drawn
        return times, rng


class GrownTree(NamedTuple):
    nodes: np.ndarray
    leaves: LeafCounts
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
        leaves = count_leaves(
            builder.entries, builder.leaves[:n_leaves], settings.class_weights, settings.hard_votes
        )
        grown.append(GrownTree(builder.nodes[:n_nodes].copy(), leaves, gains))
    return grown
