"""The fast profile: onnxruntime's own tree operator, given as little to load and to read as it accepts."""

from itertools import pairwise

import numpy as np
from onnx import numpy_helper

from regrow.export.graph import ML, Graph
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

# The operator runs every tree on a few rows at a time, so a larger forest would keep leaving the cache.
_NODES_AN_OPERATOR = 250_000


def vote_shares(graph: Graph, voters: Voters, readings: str) -> str:
    """Each class's share of the votes, as float32 [rows, classes]."""
    trees = _likelier_side_second(voters)
    mirrored = graph.op("Concat", readings, graph.op("Neg", readings), axis=1)

    def count(group: Trees, aggregate: str) -> str:
        return _ensemble(
            graph, group, *share_votes(group, voters.votes), mirrored, voters.n_classes, aggregate
        )

    n_trees = len(trees.starts) - 1
    n_groups = min(len(trees.nodes) // _NODES_AN_OPERATOR + 1, n_trees)
    if n_groups == 1:
        return count(trees, "AVERAGE")
    bounds = np.linspace(0, n_trees, n_groups + 1).astype(int)
    totals = [count(some_trees(trees, first, end), "SUM") for first, end in pairwise(bounds)]
    return graph.op("Div", graph.op("Sum", *totals), np.float32(n_trees))


def find_leaves(graph: Graph, trees: Trees, readings: str) -> str:
    """The leaf number that each row reaches, as int64 [rows, trees]."""
    leaves = leaf_numbers(trees)
    is_leaf = leaves >= 0
    ballots = np.where(is_leaf, np.cumsum(is_leaf) - 1, -1)
    # Each tree has an output column of its own, and a leaf votes there with its number as the weight.
    weights = leaves[is_leaf].astype(np.float32)
    votes = Votes(np.arange(len(weights) + 1), tree_of_nodes(trees)[is_leaf], weights)
    return graph.cast(
        _ensemble(graph, trees, ballots, votes, readings, len(trees.starts) - 1, "SUM"), np.int64
    )


def _ensemble(
    graph: Graph, trees: Trees, ballots: np.ndarray, votes: Votes, readings: str, width: int, aggregate: str
) -> str:
    """The tree operator: the regressor even for classes, as the classifier mishandles one or two of them."""
    splits = list_splits(trees)
    # onnxruntime lets true branches share a leaf, but wants a node of its own behind every false branch.
    true = splits.left.copy()
    ends = ballots[true] >= 0
    true[ends] = _first_alike(trees, ballots, true[ends])
    tree = tree_of_nodes(trees)
    listed, ids = _number_nodes(trees, np.r_[true, splits.right])
    voter, vote = _list_votes(listed[ballots[listed] >= 0], ballots, votes)

    def at_splits(values: np.ndarray) -> np.ndarray:
        spread = np.zeros(len(tree), values.dtype)
        spread[splits.node] = values
        return spread[listed]

    return graph.op(
        "TreeEnsembleRegressor",
        readings,
        domain=ML,
        n_targets=width,
        aggregate_function=aggregate,
        nodes_treeids=tree[listed],
        nodes_nodeids=ids[listed],
        nodes_modes=np.where(ballots[listed] < 0, b"BRANCH_LEQ", b"LEAF"),
        nodes_featureids=at_splits(splits.feature),
        nodes_values_as_tensor=numpy_helper.from_array(at_splits(splits.threshold)),
        nodes_truenodeids=at_splits(ids[true]),
        nodes_falsenodeids=at_splits(ids[splits.right]),
        target_treeids=tree[voter],
        target_nodeids=ids[voter],
        target_ids=votes.classes[vote],
        target_weights_as_tensor=numpy_helper.from_array(votes.weights[vote]),
    )


def _first_alike(trees: Trees, ballots: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each leaf node in `among`, the first there of the same tree and ballot, to stand for it."""
    kinds = tree_of_nodes(trees)[among] * (int(ballots.max()) + 1) + ballots[among]
    _, first, kind = np.unique(kinds, return_index=True, return_inverse=True)
    return among[first][kind]


def _number_nodes(trees: Trees, children: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes in use, tree by tree, and each node's id. The most named get the ids that fit a byte."""
    tree = tree_of_nodes(trees)
    mentions = np.bincount(children, minlength=len(tree))
    mentions += (mentions > 0) & (trees.nodes["leaf"] >= 0)
    mentions[trees.starts[:-1]] = len(tree)
    used = np.flatnonzero(mentions)
    listed = used[np.lexsort((-mentions[used], tree[used]))]
    place = np.zeros_like(tree)
    place[listed] = np.arange(len(listed))
    return listed, place - place[trees.starts[:-1]][tree]


def _list_votes(leaves: np.ndarray, ballots: np.ndarray, votes: Votes) -> tuple[np.ndarray, np.ndarray]:
    """For each vote that these leaf nodes cast, the node and the vote's place in `votes`."""
    first, counts = votes.starts[ballots[leaves]], np.diff(votes.starts)[ballots[leaves]]
    before = np.cumsum(counts) - counts
    return np.repeat(leaves, counts), np.arange(counts.sum()) + np.repeat(first - before, counts)


def _likelier_side_second(voters: Voters) -> Trees:
    """The same forest for readings followed by their negatives, with the likelier child on the false branch.

    onnxruntime stores that branch next to its parent. But a leaf beside a split always goes on the true
    branch, where it can be shared.
    """
    trees = voters.trees
    rows, splits = subtree_sizes(trees, voters.leaf_rows), list_splits(trees)
    claims = rows + rows.max() * (trees.nodes["leaf"] < 0)
    swap = claims[splits.left] > claims[splits.right]
    node, left, right = splits.node[swap], splits.left[swap], splits.right[swap]
    nodes = trees.nodes.copy()
    # x > t exactly when -x <= the float32 just below -t.
    nodes["feature"][node] += voters.n_features
    nodes["threshold"][node] = np.nextafter(-splits.threshold[swap], np.float32(-np.inf))
    nodes[left], nodes[right] = nodes[right], nodes[left]
    return Trees(nodes, trees.starts)
