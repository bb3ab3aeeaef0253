"""The fast profile: onnxruntime's older tree operator, given as little to load and to read as it accepts."""

import numpy as np
from onnx import numpy_helper

from regrow.export import tree_operator
from regrow.export.graph import ML, Graph
from regrow.export.layout import Voters, list_splits, tree_of_nodes
from regrow.forests.nodes import Trees, Votes


def vote_shares(graph: Graph, voters: Voters, readings: str) -> str:
    """Each class's share of the votes, as float32 [rows, classes]."""
    return tree_operator.vote_shares(graph, voters, readings, add_trees, shares_leaves=True)


def find_leaves(graph: Graph, trees: Trees, readings: str) -> str:
    """The leaf number that each row reaches, as int64 [rows, trees]."""
    return tree_operator.find_leaves(graph, trees, readings, add_trees)


def add_trees(
    graph: Graph, trees: Trees, ballots: np.ndarray, votes: Votes, readings: str, width: int, mean: bool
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
        aggregate_function="AVERAGE" if mean else "SUM",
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
