"""The lean profile: onnxruntime's newer tree operator, which lists no leaves and spells out no words."""

import numpy as np
from onnx import numpy_helper

from regrow.export import fast, tree_operator
from regrow.export.graph import ML, Graph
from regrow.export.layout import Voters, list_splits, share_votes
from regrow.forests.nodes import Trees, Votes

# A leaf here casts one vote, so each mixed ballot needs a column of its own, which every row pays for.
_MOST_MIXED_BALLOTS = 128


def vote_shares(graph: Graph, voters: Voters, readings: str) -> str:
    """Each class's share of the votes, as float32 [rows, classes]."""
    votes = share_votes(voters.trees, voters.votes)[1]
    if (np.diff(votes.starts) > 1).sum() > _MOST_MIXED_BALLOTS:
        return fast.vote_shares(graph, voters, readings)
    return tree_operator.vote_shares(graph, voters, readings, _add_trees, shares_leaves=False)


def find_leaves(graph: Graph, trees: Trees, readings: str) -> str:
    """The leaf number that each row reaches, as int64 [rows, trees]."""
    return tree_operator.find_leaves(graph, trees, readings, _add_trees)


def _add_trees(
    graph: Graph, trees: Trees, ballots: np.ndarray, votes: Votes, readings: str, width: int, mean: bool
) -> str:
    sizes = np.diff(votes.starts)
    if sizes.max() == 1:
        return _operator(graph, trees, ballots, votes, readings, width, mean)
    each, table = np.arange(len(sizes)), np.zeros((len(sizes), width), np.float32)
    table[each.repeat(sizes), votes.classes] = votes.weights
    alone = Votes(np.arange(len(each) + 1), each, np.ones(len(each), np.float32))
    totals = graph.op("MatMul", _operator(graph, trees, ballots, alone, readings, len(each), False), table)
    # As a scalar, onnxruntime would fold the divisor into the product, and round differently.
    return graph.op("Div", totals, np.full(width, len(trees.starts) - 1, np.float32)) if mean else totals


def _operator(
    graph: Graph, trees: Trees, ballots: np.ndarray, votes: Votes, readings: str, width: int, mean: bool
) -> str:
    graph.require(ml=5)
    splits, roots = list_splits(trees), trees.starts[:-1]
    bare = roots[ballots[roots] >= 0]  # a tree of one leaf is a split with that leaf on both sides
    place = np.cumsum(ballots < 0) - 1
    place[bare] = len(splits.node) + np.arange(len(bare))
    target = np.where(ballots < 0, place, ballots)
    true, false = np.r_[splits.left, bare], np.r_[splits.right, bare]
    false_ids, leaves = target[false], np.arange(len(votes.classes))
    # onnxruntime misreads a root that has one leaf on both sides, so the second side gets a copy.
    first = place[roots]
    twins = first[(ballots[true[first]] >= 0) & (ballots[true[first]] == ballots[false[first]])]
    leaves, false_ids[twins] = np.r_[leaves, false_ids[twins]], len(leaves) + np.arange(len(twins))
    return graph.op(
        "TreeEnsemble",
        readings,
        domain=ML,
        n_targets=width,
        aggregate_function=int(not mean),
        tree_roots=first,
        nodes_modes=numpy_helper.from_array(np.zeros(len(true), np.uint8)),  # less than or equal
        nodes_featureids=np.pad(splits.feature, (0, len(bare))),
        nodes_splits=numpy_helper.from_array(np.pad(splits.threshold, (0, len(bare)))),
        nodes_truenodeids=target[true],
        nodes_trueleafs=(ballots[true] >= 0).astype(np.int8),
        nodes_falsenodeids=false_ids,
        nodes_falseleafs=(ballots[false] >= 0).astype(np.int8),
        leaf_targetids=votes.classes[leaves],
        leaf_weights=numpy_helper.from_array(votes.weights[leaves]),
    )
