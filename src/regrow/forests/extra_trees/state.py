"""The groups of arrays that the kernels read and write."""

from typing import NamedTuple

import numpy as np

from regrow.forests.extra_trees.lanes import WIDTH
from regrow.forests.nodes import NODE


class SplitSettings(NamedTuple):
    """The estimator's parameters, as plain numbers."""

    max_depth: int
    max_features: int
    min_samples_split: int
    min_samples_leaf: int
    majority_share: float
    entropy_threshold: float
    draws: int  # the size of a bootstrap sample, or zero for none
    uneven_weights: bool  # some class weighs four times as much as another


class TrainingRows(NamedTuple):
    """What one call trains the trees on: replayed rows, then fresh ones."""

    readings: np.ndarray  # float32, rows by features
    columns: np.ndarray  # the same, features by rows
    labels: np.ndarray  # uint32
    counts: np.ndarray  # float32: how many rows each stands for
    left_out: np.ndarray  # uint32, as in `Folds`
    novel: np.ndarray  # uint32: 1 where the row's class is new to the trees
    by_class: np.ndarray  # uint32: the rows in order of `novel`, then label
    first_fresh: int
    class_weights: np.ndarray  # float32
    class_chances: np.ndarray  # float32: how likely a tree is to take a fresh row


class TreeKeys(NamedTuple):
    """What sets each tree apart from the others."""

    seeds: np.ndarray  # uint64
    fold_bits: np.ndarray  # uint32: the tree never sees a row whose `left_out` has this bit

    def of(self, trees: np.ndarray) -> "TreeKeys":
        return TreeKeys(self.seeds[trees], self.fold_bits[trees])


class CountingTrees(NamedTuple):
    """Trees in the shared node format, whose leaves count rows.

    Leaf `i` has `counts[j]` rows of class `classes[j]`, for `j` in `leaf_starts[i]:leaf_starts[i + 1]`.
    """

    nodes: np.ndarray
    tree_starts: np.ndarray
    leaf_starts: np.ndarray  # int32
    classes: np.ndarray  # int32
    counts: np.ndarray  # float32

    @classmethod
    def with_room(cls, trees: int, nodes: int, entries: int) -> "CountingTrees":
        """Memory that is never written is never taken from the system, so generous room is free."""
        leaf_starts = np.empty(nodes + 1, np.int32)
        leaf_starts[0] = 0
        tallies = np.empty(entries, np.int32), np.empty(entries, np.float32)
        return cls(np.empty(nodes, NODE), np.zeros(trees + 1, np.int64), leaf_starts, *tallies)


class Task(NamedTuple):
    """A node to work on. Its rows are `order[start:end]`."""

    node: int
    start: int
    end: int
    depth: int


class Splitter(NamedTuple):
    """Working memory for choosing a split."""

    random: np.ndarray
    features: np.ndarray  # a permutation, padded so that lanes can be read from any place in it
    weights: np.ndarray  # of each row in this tree
    sample: np.ndarray
    sample_weights: np.ndarray  # by row, like `weights`
    values: np.ndarray  # the candidate features of each sampled row
    lanes: np.ndarray

    @classmethod
    def with_room(cls, rows: int, features: int) -> "Splitter":
        return cls(
            random=np.empty(1, np.uint64),
            features=np.zeros(features + WIDTH, np.int32),
            weights=np.empty(rows, np.float32),
            sample=np.empty(rows, np.uint32),
            sample_weights=np.empty(rows, np.float32),
            values=np.empty(rows * WIDTH, np.float32),
            lanes=np.empty(3 * WIDTH, np.float32),
        )


class TreeBuilder(NamedTuple):
    """The tree being worked on. Nodes and leaves are only ever added; packing drops those left behind."""

    tree: CountingTrees
    used: np.ndarray  # nodes and leaves so far
    counts: np.ndarray  # how many rows each row stands for in this tree
    order: np.ndarray  # two halves: a split moves a node's rows from one to the other
    tasks: np.ndarray
    queue: np.ndarray
    tally: np.ndarray  # by class, and all zero between uses
    found: np.ndarray  # likewise

    @classmethod
    def with_room(cls, rows: int, classes: int, nodes: int, entries: int) -> "TreeBuilder":
        return cls(
            tree=CountingTrees.with_room(1, nodes, entries),
            used=np.zeros(2, np.int64),
            counts=np.empty(rows, np.float32),
            order=np.empty(2 * rows, np.uint32),
            tasks=np.empty((nodes, len(Task._fields)), np.int64),
            queue=np.empty(nodes + 2, np.uint32),
            tally=np.zeros(classes),
            found=np.zeros(classes),
        )
