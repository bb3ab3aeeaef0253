"""What the profiles that use one of onnxruntime's tree operators have in common."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from regrow.export.graph import Graph
from regrow.export.layout import (
    Voters,
    leaf_numbers,
    list_splits,
    share_votes,
    some_trees,
    subtree_sizes,
    tree_of_nodes,
)
from regrow.forests.nodes import Trees, Votes

# Takes the graph, trees, each node's ballot, the ballots' votes, readings, columns and whether to average.
AddTrees = Callable[[Graph, Trees, np.ndarray, Votes, str, int, bool], str]

# The operator runs every tree on a few rows at a time, so a larger forest would keep leaving the cache.
_NODES_AN_OPERATOR = 250_000


def vote_shares(graph: Graph, voters: Voters, readings: str, add: AddTrees, shares_leaves: bool) -> str:
    """Each class's share of the votes, as float32 [rows, classes]."""
    trees = _likelier_side_second(voters, shares_leaves)
    mirrored = graph.op("Concat", readings, graph.op("Neg", readings), axis=1)
    ballots, votes = share_votes(trees, voters.votes)

    def count(first: int, end: int, mean: bool) -> str:
        own = ballots[trees.starts[first] : trees.starts[end]]
        return add(graph, some_trees(trees, first, end), own, votes, mirrored, voters.n_classes, mean)

    n_trees = len(trees.starts) - 1
    n_groups = min(len(trees.nodes) // _NODES_AN_OPERATOR + 1, n_trees)
    if n_groups == 1:
        return count(0, n_trees, True)
    bounds = np.linspace(0, n_trees, n_groups + 1).astype(int)
    totals = [count(first, end, False) for first, end in pairwise(bounds)]
    return graph.op("Div", graph.op("Sum", *totals), np.float32(n_trees))


def find_leaves(graph: Graph, trees: Trees, readings: str, add: AddTrees) -> str:
    """The leaf number that each row reaches, as int64 [rows, trees]."""
    leaves = leaf_numbers(trees)
    is_leaf = leaves >= 0
    found = add_by_leaf(graph, trees, readings, add, tree_of_nodes(trees)[is_leaf], leaves[is_leaf])
    return graph.cast(found, np.int64)


def add_by_leaf(
    graph: Graph, trees: Trees, readings: str, add: AddTrees, columns: np.ndarray, values: np.ndarray
) -> str:
    """Each leaf, in the order of the nodes, adds its one value to its one column."""
    is_leaf = trees.nodes["leaf"] >= 0
    votes = Votes(np.arange(len(values) + 1), columns, values.astype(np.float32))
    ballots = np.where(is_leaf, np.cumsum(is_leaf) - 1, -1)
    return add(graph, trees, ballots, votes, readings, int(columns.max()) + 1, False)


def _likelier_side_second(voters: Voters, shares_leaves: bool) -> Trees:
    """The same forest for readings followed by their negatives, with the likelier child on the false branch.

    onnxruntime stores that branch next to its parent. But where leaves are shared, one beside a split
    always goes on the true branch, as only that may lead to a shared leaf.
    """
    trees = voters.trees
    rows, splits = subtree_sizes(trees, voters.leaf_rows), list_splits(trees)
    claims = rows + rows.max() * shares_leaves * (trees.nodes["leaf"] < 0)
    swap = claims[splits.left] > claims[splits.right]
    node, left, right = splits.node[swap], splits.left[swap], splits.right[swap]
    nodes = trees.nodes.copy()
    # x > t exactly when -x <= the float32 just below -t.
    nodes["feature"][node] += voters.n_features
    nodes["threshold"][node] = np.nextafter(-splits.threshold[swap], np.float32(-np.inf))
    nodes[left], nodes[right] = nodes[right], nodes[left]
    return Trees(nodes, trees.starts)
