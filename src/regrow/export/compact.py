"""The compact profile: the forest as three narrow arrays, which plain operators walk where they lie."""

from typing import NamedTuple

import numpy as np

from regrow.export.chunks import in_chunks
from regrow.export.graph import Graph
from regrow.export.layout import Voters, leaf_numbers, list_levels, list_splits, share_votes, subtree_sizes
from regrow.forests.nodes import Trees, Votes

_FLAT = np.array([-1])


class Walk(NamedTuple):
    """Splits only. A row at split `i` reads the move `moves[2 * i + (x[features[i]] > thresholds[i])]`.

    A move up to `last_ballot` is the ballot of the leaf there. A larger one goes on by the difference.
    """

    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    moves: np.ndarray
    last_ballot: np.int32


def vote_shares(graph: Graph, voters: Voters, readings: str) -> str:
    """Each class's share of the votes, as float32 [rows, classes]."""
    ballots, votes = share_votes(voters.trees, voters.votes)
    walk = _lay_out(voters.trees, ballots)

    def count(body: Graph, rows: str) -> str:
        return _tally(body, votes, _walk(body, walk, rows), voters.n_classes)

    return graph.op("Div", in_chunks(graph, [readings], count), np.float32(len(walk.roots)))


def find_leaves(graph: Graph, trees: Trees, readings: str) -> str:
    """The leaf number that each row reaches, as int64 [rows, trees]."""
    walk = _lay_out(trees, leaf_numbers(trees))
    return in_chunks(graph, [readings], lambda body, rows: _walk(body, walk, rows))


def _lay_out(trees: Trees, ballots: np.ndarray) -> Walk:
    places, count = _place_splits(trees)
    splits, roots, last_ballot = list_splits(trees), trees.starts[:-1], ballots.max()
    here, children = places[splits.node], np.c_[splits.left, splits.right]
    features, thresholds = np.zeros(count, np.int32), np.zeros(count, np.float32)
    features[here], thresholds[here] = splits.feature, splits.threshold
    moves = np.zeros((count, 2), np.int64)
    moves[places[roots]] = ballots[roots, None]  # a tree of one leaf is a split with that leaf on both sides
    onward = last_ballot + places[children] - here[:, None]
    moves[here] = np.where(ballots[children] < 0, onward, ballots[children])
    starts = places[roots].astype(np.int32)
    return Walk(starts, _narrow(features), thresholds, _narrow(moves.ravel()), np.int32(last_ballot))


def _place_splits(trees: Trees) -> tuple[np.ndarray, int]:
    """Where each split goes, and how many places there are. Smaller subtrees come first: moves are short."""
    sizes, roots = subtree_sizes(trees) - 1, trees.starts[:-1]
    lengths = np.maximum(sizes[roots], 1)
    places = np.zeros_like(sizes)
    places[roots] = np.cumsum(lengths) - lengths
    for parents, left in list_levels(trees):
        right_first = sizes[left + 1] < sizes[left]
        smaller, larger = left + right_first, left + ~right_first
        places[smaller] = places[parents] + 1
        places[larger] = places[smaller] + sizes[smaller]
    return places, lengths.sum()


def _narrow(counts: np.ndarray) -> np.ndarray:
    return counts.astype(np.min_scalar_type(counts.max()))


def _walk(graph: Graph, walk: Walk, rows: str) -> str:
    """The ballot that each row reaches, as int64 [rows, trees].

    All rows and trees step together. A row that has found its leaf stays at the split above it.
    """
    shape = _rows_by(graph, rows, len(walk.roots))
    features, thresholds, moves = map(graph.constant, (walk.features, walk.thresholds, walk.moves))

    def step(body: Graph, _trip: str, at: str, _move: str) -> tuple[str, str, str]:
        # GatherElements on flat arrays is much quicker than Gather, which copies element by element.
        feature = body.cast(body.op("GatherElements", features, at), np.int32)
        reading = body.op("GatherElements", rows, body.op("Reshape", feature, shape, allowzero=1), axis=1)
        threshold = body.op("GatherElements", thresholds, at)
        above = body.cast(body.op("Greater", body.op("Reshape", reading, _FLAT), threshold), np.int32)
        move = body.cast(
            body.op("GatherElements", moves, body.op("Add", body.op("Add", at, at), above)), np.int32
        )
        onward = body.op("Relu", body.op("Sub", move, walk.last_ballot))
        return body.cast(body.op("ReduceMax", onward, keepdims=0), bool), body.op("Add", at, onward), move

    graph.require(opset=16)
    roots = graph.op("Reshape", graph.op("Expand", walk.roots, shape), _FLAT)
    most_steps = graph.op("Mul", graph.op("Size", roots), np.int64(len(walk.features)))  # none for no rows
    _, ballots = graph.loop(most_steps, [roots, roots], step)
    return graph.op("Reshape", graph.cast(ballots, np.int64), shape, allowzero=1)


def _tally(graph: Graph, votes: Votes, ballots: str, n_classes: int) -> str:
    """Add up the ballots' votes: the first of each, then the second, until the longest has run out."""
    zeros = graph.op("ConstantOfShape", _rows_by(graph, ballots, n_classes))
    longest = np.int64(np.diff(votes.starts).max())
    if longest == 1:  # a pure leaf's ballot is its class
        ones = graph.op("Expand", np.float32(1), graph.op("Shape", ballots))
        return graph.op("ScatterElements", zeros, ballots, ones, axis=1, reduction="add")
    starts = graph.constant(votes.starts, np.int32)
    first = graph.op("Gather", starts, ballots)
    end = graph.op("Gather", starts, graph.op("Add", ballots, np.int64(1)))
    blank = np.int32(len(votes.classes))
    classes, weights = _narrow(np.r_[votes.classes, 0]), np.r_[votes.weights, np.float32(0)]

    def step(body: Graph, trip: str, totals: str) -> tuple[None, str]:
        vote = body.op("Add", first, body.cast(trip, np.int32))
        vote = body.op("Where", body.op("Less", vote, end), vote, blank)
        chosen, weight = (
            body.cast(body.op("Gather", classes, vote), np.int64),
            body.op("Gather", weights, vote),
        )
        return None, body.op("ScatterElements", totals, chosen, weight, axis=1, reduction="add")

    return graph.loop(longest, [zeros], step)[0]


def _rows_by(graph: Graph, matrix: str, columns: int) -> str:
    rows = graph.op("Gather", graph.op("Shape", matrix), np.array([0]))
    return graph.op("Concat", rows, np.array([columns]), axis=0)
