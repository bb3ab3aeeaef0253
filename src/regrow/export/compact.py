"""The compact profile: the forest as three narrow arrays, which plain operators walk where they lie."""

from typing import NamedTuple

import numpy as np

from regrow.export.chunks import in_chunks
from regrow.export.graph import Graph
from regrow.export.layout import first_alike, leaf_numbers, list_splits, share_votes
from regrow.forests.nodes import Trees, Votes

_FLAT = np.array([-1])


class Walk(NamedTuple):
    """A row at node `i` moves on by `jumps[2 * i + (x[features[i]] > values[i])]`.

    Both jumps of a leaf are zero, and its value is its ballot. A tree stores each ballot once.
    """

    roots: np.ndarray
    features: np.ndarray
    values: np.ndarray
    jumps: np.ndarray


def vote_shares(graph: Graph, trees: Trees, votes: Votes, readings: str, shape: tuple[int, int]) -> str:
    """Each class's share of the votes, as float32 [rows, classes]. `shape` counts features and classes."""
    n_classes = shape[1]
    ballots, votes = share_votes(trees, votes)
    walk = _lay_out(trees, ballots)

    def count(body: Graph, rows: str) -> str:
        return _tally(body, votes, _walk(body, walk, rows), n_classes)

    return graph.op("Div", in_chunks(graph, [readings], count), np.float32(len(walk.roots)))


def find_leaves(graph: Graph, trees: Trees, readings: str) -> str:
    """The leaf number that each row reaches, as int64 [rows, trees]."""
    walk = _lay_out(trees, leaf_numbers(trees))
    return in_chunks(graph, [readings], lambda body, rows: _walk(body, walk, rows))


def _lay_out(trees: Trees, ballots: np.ndarray) -> Walk:
    nodes = np.arange(len(ballots))
    stand_in = nodes.copy()
    stand_in[ballots >= 0] = first_alike(trees, ballots, nodes[ballots >= 0])
    kept = stand_in == nodes
    place = (np.cumsum(kept) - 1)[stand_in]
    splits = list_splits(trees)
    jumps = np.zeros((kept.sum(), 2), np.int64)
    jumps[place[splits.node]] = place[np.c_[splits.left, splits.right]] - place[splits.node, None]
    features = np.where(ballots < 0, trees.nodes["feature"], 0)[kept]
    values = np.where(ballots < 0, trees.nodes["threshold"], ballots.astype(np.float32))[kept]
    return Walk(place[trees.starts[:-1]].astype(np.int32), _narrow(features), values, _narrow(jumps.ravel()))


def _narrow(integers: np.ndarray) -> np.ndarray:
    """The same numbers in the fewest bytes."""
    low, high = integers.min(), integers.max()
    kinds = map(np.iinfo, (np.uint8, np.int8, np.uint16, np.int16, np.int32))
    return integers.astype(next(kind.dtype for kind in kinds if kind.min <= low and high <= kind.max))


def _walk(graph: Graph, walk: Walk, rows: str) -> str:
    """The ballot that each row reaches, as int64 [rows, trees]. All rows and trees step together."""
    shape = _rows_by(graph, rows, len(walk.roots))
    features, values, jumps = map(graph.constant, (walk.features, walk.values, walk.jumps))

    def step(body: Graph, _trip: str, at: str) -> tuple[str, str]:
        # GatherElements on flat arrays is much quicker than Gather, which copies element by element.
        feature = body.cast(body.op("GatherElements", features, at), np.int32)
        reading = body.op("GatherElements", rows, body.op("Reshape", feature, shape, allowzero=1), axis=1)
        above = body.op("Greater", body.op("Reshape", reading, _FLAT), body.op("GatherElements", values, at))
        branch = body.op("Add", body.op("Add", at, at), body.cast(above, np.int32))
        jump = body.cast(body.op("GatherElements", jumps, branch), np.int32)
        moved = body.cast(body.op("ReduceMax", body.op("Abs", jump), keepdims=0), bool)
        return moved, body.op("Add", at, jump)

    graph.require(opset=16)
    roots = graph.op("Reshape", graph.op("Expand", walk.roots, shape), _FLAT)
    any_rows = graph.op("Min", graph.op("Size", roots), np.int64(1))
    (ends,) = graph.loop(graph.op("Mul", any_rows, np.int64(len(walk.values))), [roots], step)
    return graph.op("Reshape", graph.cast(graph.op("Gather", values, ends), np.int64), shape, allowzero=1)


def _tally(graph: Graph, votes: Votes, ballots: str, n_classes: int) -> str:
    """Add up the ballots' votes: the first of each, then the second, until the longest has run out."""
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

    zeros = graph.op("ConstantOfShape", _rows_by(graph, ballots, n_classes))
    return graph.loop(np.int64(np.diff(votes.starts).max()), [zeros], step)[0]


def _rows_by(graph: Graph, matrix: str, columns: int) -> str:
    rows = graph.op("Gather", graph.op("Shape", matrix), np.array([0]))
    return graph.op("Concat", rows, np.array([columns]), axis=0)
