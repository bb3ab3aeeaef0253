"""Growing many trees, and putting them together."""

from typing import NamedTuple

import numpy as np

from regrow.forests.folds import Folds
from regrow.forests.id3.growth import bootstrap, grow, new_sapling
from regrow.forests.id3.levels import Table
from regrow.forests.id3.splits import Recipe, new_tally
from regrow.forests.id3.voting import leaf_votes, vote_on_rows
from regrow.forests.nodes import Votes, vote_steps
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


class Grove(NamedTuple):
    """One worker's trees."""

    nodes: list[np.ndarray]
    votes: list[Votes]
    gains: np.ndarray  # trees by columns
    oob_votes: np.ndarray  # training rows by classes


def grow_grove(
    trees: np.ndarray, bags: Bags, folds: Folds | None, table: Table, readings: np.ndarray, recipe: Recipe
) -> list[Grove]:
    table, recipe = Table._make(map(writable, table)), Recipe._make(map(writable, recipe))
    readings, n_classes = writable(readings), len(recipe.class_weights)
    grove = Grove(
        [], [], np.zeros((len(trees), len(table.levels))), np.zeros((bags.rows, n_classes), np.float32)
    )
    sapling, tally, steps = new_sapling(table), new_tally(table, n_classes), vote_steps(len(bags.seeds))
    for tree, gains in zip(trees, grove.gains, strict=True):
        times, rng = bags.draw(tree, folds)
        n_nodes, n_leaves = grow(sapling, tally, table, recipe, times, rng, gains)
        nodes, leaves = sapling.nodes[:n_nodes].copy(), sapling.leaves[:n_leaves]
        votes = leaf_votes(sapling.entries, leaves, recipe.class_weights, steps, recipe.hard_votes)
        vote_on_rows(nodes, votes, readings, np.flatnonzero(times == 0), grove.oob_votes)
        grove.nodes.append(nodes)
        grove.votes.append(votes)
    return [grove]


def join_votes(votes: list[Votes]) -> Votes:
    lengths = np.concatenate([[0], *(np.diff(each.starts) for each in votes)])
    return Votes(
        np.cumsum(lengths, dtype=np.int32),
        np.concatenate([each.classes for each in votes]),
        np.concatenate([each.weights for each in votes]),
    )
