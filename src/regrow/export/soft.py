"""A regression forest's soft trees as ONNX operators: their answers, and the directions of oblique splits."""

import numpy as np

from regrow.export.graph import Graph
from regrow.forests.nodes import Trees
from regrow.forests.nonlinear.scaling import narrowed
from regrow.forests.nonlinear.soft import SoftTrees

_FIRST = np.zeros(1, np.int64)


def with_directions(
    graph: Graph, soft: SoftTrees, trees: Trees, readings: str, width: int, inputs: str
) -> tuple[Trees, str]:
    """The trees, renumbered for a table that has every soft tree's directions after the `width` readings."""
    gates = soft.weights[:, : soft.n_directions].reshape(-1, soft.weights.shape[2])
    sums = graph.op("MatMul", inputs, _constant(graph, gates[:, 1:].T, np.float64))
    directions = graph.cast(graph.op("Add", sums, _constant(graph, gates[:, 0], np.float64)), np.float32)
    nodes, sizes = trees.nodes.copy(), np.diff(trees.starts)
    owners = np.repeat(np.arange(len(sizes)) % len(soft.weights), sizes)
    nodes["feature"] += (nodes["feature"] >= width) * owners * soft.n_directions
    return Trees(nodes, trees.starts), graph.op("Concat", readings, directions, axis=1)


def add_starts(graph: Graph, soft: SoftTrees, inputs: str, n_trees: int) -> str:
    """What each tree of the forest starts from, as float32 [rows, trees].

    Each level of the soft trees is one matrix, [nodes times trees, rows]. Its nodes are ordered so that the
    first half are the first children of the level above, and the other half the second.
    """
    levels, inputs = [_FIRST], graph.cast(inputs, np.float32)
    while len(levels[-1]) <= soft.n_splits:
        levels.append(np.r_[2 * levels[-1] + 1, 2 * levels[-1] + 2])

    def weighted_sums(nodes: np.ndarray) -> str:
        weights = soft.weights[:, nodes].transpose(1, 0, 2).reshape(-1, soft.weights.shape[2])
        slopes, intercepts = (_constant(graph, part, np.float32) for part in (weights[:, 1:], weights[:, :1]))
        return graph.op("Gemm", slopes, inputs, intercepts, transB=1)

    answers = weighted_sums(levels.pop())
    for nodes in reversed(levels):
        low, high = graph.op_with_outputs(
            2, "Split", answers, np.full(2, len(nodes) * len(soft.weights)), axis=0
        )
        gates = graph.op("Sigmoid", weighted_sums(nodes))
        answers = graph.op("Add", low, graph.op("Mul", gates, graph.op("Sub", high, low)))
    answers = graph.op(
        "Mul", graph.op("Clip", answers, *soft.limits.astype(np.float32)), np.float32(soft.share)
    )
    return graph.op("Transpose", graph.op("Gather", answers, np.arange(n_trees) % len(soft.weights)))


def _constant(graph: Graph, values: np.ndarray, dtype: type) -> str:
    """Narrow in the file. The runtime widens it once, as it loads."""
    return graph.cast(graph.constant(narrowed(values)), dtype)
