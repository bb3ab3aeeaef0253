"""The batch profile: the fast one, with like rows put side by side first.

The tree operator spends most of its time on branches that the processor guessed wrong, and a row that
resembles the one before it takes much the same branches.
"""

from collections.abc import Callable

import numpy as np

from regrow.export import fast
from regrow.export.graph import Graph
from regrow.export.layout import Voters, list_levels, some_trees, subtree_sizes, tree_of_nodes
from regrow.export.tree_operator import add_by_leaf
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
    sorting = some_trees(trees, 0, min(_SORTING_TREES, len(trees.starts) - 1))
    places = _places(sorting)
    keys = add_by_leaf(graph, sorting, readings, fast.add_trees, np.zeros(len(places), int), places)
    graph.require(opset=15)
    _, order = graph.op_with_outputs(2, "TopK", keys, graph.op("Shape", keys, end=1), axis=0)
    result = compute(graph.op("GatherND", readings, order))
    return graph.op("ScatterND", result, order, result)


def _places(trees: Trees) -> np.ndarray:
    """Each leaf's rank from left to right, as a digit: the first tree's leads, and the next breaks ties."""
    sizes, tree = subtree_sizes(trees), tree_of_nodes(trees)
    ranks = np.zeros_like(sizes)
    for parents, left in list_levels(trees):
        ranks[left], ranks[left + 1] = ranks[parents], ranks[parents] + sizes[left]
    return (ranks / sizes[trees.starts[:-1]].cumprod(dtype=float)[tree])[trees.nodes["leaf"] >= 0]
