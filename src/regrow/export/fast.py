"""The fast profile: onnxruntime's own tree operator, given as little to load and to read as it accepts."""

import numpy as np

from regrow.export.graph import ML, Graph
from regrow.export.layout import Splits, first_alike, leaf_numbers, list_splits, share_votes, tree_of_nodes
from regrow.forests.nodes import Trees, Votes


def count_votes(graph: Graph, trees: Trees, votes: Votes, readings: str, shape: tuple[int, int]) -> str:
    """Each class's votes, as float32 [rows, classes]."""
    n_features, n_classes = shape
    ballots, votes = share_votes(trees, votes)
    return _ensemble(graph, trees, ballots, votes, readings, n_classes)


def find_leaves(graph: Graph, trees: Trees, readings: str) -> str:
    """The leaf number that each row reaches, as int64 [rows, trees]."""
    leaves = leaf_numbers(trees)
    at = np.flatnonzero(leaves >= 0)
    ballots = np.where(leaves < 0, -1, np.cumsum(leaves >= 0) - 1)
    votes = Votes(np.arange(len(at) + 1), tree_of_nodes(trees)[at], leaves[at].astype(np.float32))
    return graph.cast(_ensemble(graph, trees, ballots, votes, readings, len(trees.starts) - 1), np.int64)


def _ensemble(
    graph: Graph, trees: Trees, ballots: np.ndarray, votes: Votes, readings: str, width: int
) -> str:
    splits: Splits = list_splits(trees)
    true, false = splits.left.copy(), splits.right
    ends = ballots[true] >= 0
    kept = np.ones(len(ballots), bool)
    kept[true[ends]] = False
    true[ends] = first_alike(trees, ballots, true[ends])
    kept[true] = True
    tree = tree_of_nodes(trees)
    place = np.cumsum(kept) - 1
    ids = place - place[trees.starts[:-1]][tree]

    def at_splits(values: np.ndarray) -> np.ndarray:
        spread = np.zeros(len(kept), values.dtype)
        spread[splits.node] = values
        return spread[kept]

    leaves = np.flatnonzero(kept & (ballots >= 0))
    counts = np.diff(votes.starts)[ballots[leaves]]
    voter = np.repeat(leaves, counts)
    vote = np.arange(len(voter)) + np.repeat(
        votes.starts[ballots[leaves]] - np.cumsum(counts) + counts, counts
    )
    return graph.op(
        "TreeEnsembleRegressor",
        readings,
        domain=ML,
        n_targets=width,
        nodes_treeids=tree[kept],
        nodes_nodeids=ids[kept],
        nodes_modes=np.where(ballots[kept] < 0, b"BRANCH_LEQ", b"LEAF"),
        nodes_featureids=at_splits(splits.feature),
        nodes_values=at_splits(splits.threshold),
        nodes_truenodeids=at_splits(ids[true]),
        nodes_falsenodeids=at_splits(ids[false]),
        target_treeids=tree[voter],
        target_nodeids=ids[voter],
        target_ids=votes.classes[vote],
        target_weights=votes.weights[vote],
    )
