"""The batch profile: the fast one, with like rows put side by side first.

The tree operator spends most of its time on branches that the processor guessed wrong, and a row that
resembles the one before it takes much the same branches.
"""

from collections.abc import Callable

import numpy as np

from regrow.export import fast
from regrow.export.graph import Graph
from regrow.export.layout import Voters, list_levels, some_trees, subtree_sizes
from regrow.forests.nodes import Trees

_SORTING_TREES = 3


def vote_shares(graph: Graph, voters: Voters, readings: str) -> str:
    """Each class's share of the votes, as float32 [rows, classes]."""
    return _sorted(graph, voters.trees, readings, lambda rows: fast.vote_shares(graph, voters, rows))


def find_leaves(graph: Graph, trees: Trees, readings: str) -> str:
    """The leaf number that each row reaches, as int64 [rows, trees]."""
    return _sorted(graph, trees, readings, lambda rows: fast.find_leaves(graph, trees, rows))


def _sorted(graph: Graph, trees: Trees, readings: str, compute: Callable[[str], str]) -> str:
    """`compute(readings)`, worked out in the order of the first few trees' leaves."""
    n_sorting = min(_SORTING_TREES, len(trees.starts) - 1)
    sorting = _ranked(some_trees(trees, 0, n_sorting))
    places = (int(sorting.nodes["leaf"].max()) + 1) ** np.arange(n_sorting)[::-1, None]
    keys = graph.op("MatMul", fast.find_leaves(graph, sorting, readings), places)
    count = graph.op("Gather", graph.op("Shape", keys), np.array([0]))
    _, order = graph.op_with_outputs(2, "TopK", keys, count, axis=0)
    result = compute(graph.op("GatherND", readings, order))
    return graph.op("ScatterND", result, order, result)


def _ranked(trees: Trees) -> Trees:
    """Each tree with its leaves numbered from left to right, so that near numbers mean like rows."""
    sizes = subtree_sizes(trees)
    ranks = np.zeros_like(sizes)
    for parents, left in list_levels(trees):
        ranks[left], ranks[left + 1] = ranks[parents], ranks[parents] + sizes[left]
    nodes = trees.nodes.copy()
    nodes["leaf"] = np.where(nodes["leaf"] < 0, -1, ranks)
    return Trees(nodes, trees.starts)
