"""The kernel that predicts with linear leaves."""

from typing import NamedTuple

import numpy as np

from regrow.forests.compiled import kernel
from regrow.forests.nodes import Trees
from regrow.forests.nonlinear.algebra import dot, vectorised
from regrow.forests.traversal import LANES, walk


class Leaves(NamedTuple):
    """What every leaf holds besides its model, as float32 in units of the standardised target."""

    low: np.ndarray  # the model's answer is clamped between these
    high: np.ndarray
    noise: np.ndarray  # the typical error on the leaf's rows


class Lines(NamedTuple):
    """A linear model in each leaf, as float32."""

    slopes: np.ndarray  # leaves by inputs
    intercepts: np.ndarray


@kernel
def line_sums(
    trees: Trees, leaves: Leaves, lines: Lines, readings: np.ndarray, inputs: np.ndarray
) -> np.ndarray:
    """For each row, the trees' answers, squared answers and noise, each added up."""
    sums = np.zeros((len(readings), 3))
    at = np.empty(LANES, np.uint32)
    for t in range(len(trees.starts) - 1):
        tree = trees.nodes[trees.starts[t] : trees.starts[t + 1]]
        for first in range(0, len(readings), LANES):
            count = min(LANES, len(readings) - first)
            walk(tree, readings, first, count, at)
            for lane in range(count):
                row, leaf = first + lane, tree[at[lane]].leaf
                answer = _answer(leaves, lines, leaf, inputs[row])
                sums[row, 0] += answer
                sums[row, 1] += answer * answer
                sums[row, 2] += leaves.noise[leaf]
    return sums


@vectorised
def _answer(leaves: Leaves, lines: Lines, leaf: int, inputs: np.ndarray) -> float:
    return min(
        max(lines.intercepts[leaf] + dot(inputs, lines.slopes[leaf]), leaves.low[leaf]), leaves.high[leaf]
    )
