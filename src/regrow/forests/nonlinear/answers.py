"""Kernels that predict with linear leaves.

Each returns, for every row, three sums over the trees: their answers, the squares of their answers, and
their leaves' noise.
"""

from typing import NamedTuple

import numpy as np

from regrow.forests.compiled import kernel
from regrow.forests.nodes import Trees
from regrow.forests.nonlinear.algebra import dot, vectorised
from regrow.forests.traversal import LANES, walk

# A soft split ignores a branch that would take less of the row than this.
_FAINTEST = 0.02
_FURTHEST = np.log(1 / _FAINTEST)


class Leaves(NamedTuple):
    """What every leaf holds besides its model, as float32 in units of the standardised target."""

    low: np.ndarray  # the model's answer is clamped between these
    high: np.ndarray
    noise: np.ndarray  # the typical error on the leaf's rows


class Lines(NamedTuple):
    """A linear model in each leaf, as float32."""

    slopes: np.ndarray  # leaves by inputs
    intercepts: np.ndarray


@vectorised
def _answer(leaves: Leaves, lines: Lines, leaf: int, inputs: np.ndarray) -> float:
    return min(
        max(lines.intercepts[leaf] + dot(inputs, lines.slopes[leaf]), leaves.low[leaf]), leaves.high[leaf]
    )


@vectorised
def _add(sums: np.ndarray, answer: float, noise: float) -> None:
    sums[0] += answer
    sums[1] += answer * answer
    sums[2] += noise


@kernel
def hard_sums(
    trees: Trees, leaves: Leaves, lines: Lines, readings: np.ndarray, inputs: np.ndarray
) -> np.ndarray:
    sums = np.zeros((len(readings), 3))
    at = np.empty(LANES, np.uint32)
    for t in range(len(trees.starts) - 1):
        tree = trees.nodes[trees.starts[t] : trees.starts[t + 1]]
        for first in range(0, len(readings), LANES):
            count = min(LANES, len(readings) - first)
            walk(tree, readings, first, count, at)
            for lane in range(count):
                row, leaf = first + lane, tree[at[lane]].leaf
                _add(sums[row], _answer(leaves, lines, leaf, inputs[row]), np.float64(leaves.noise[leaf]))
    return sums


@kernel
def soft_sums(
    trees: Trees, leaves: Leaves, lines: Lines, readings: np.ndarray, inputs: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """A row near a threshold follows both branches, shared by a sigmoid of its distance in `widths`."""
    sums = np.zeros((len(readings), 3))
    # Every waiting branch holds at least the faintest share, and the shares add up to one at most.
    waiting, shares = np.empty(int(1 / _FAINTEST) + 1, np.int32), np.empty(int(1 / _FAINTEST) + 1)
    for t in range(len(trees.starts) - 1):
        tree = trees.nodes[trees.starts[t] : trees.starts[t + 1]]
        for row in range(len(readings)):
            waiting[0], shares[0], count = 0, 1.0, 1
            answer = noise = 0.0
            while count:
                count -= 1
                node, share = tree[waiting[count]], shares[count]
                while node.leaf < 0:
                    distance = (readings[row, node.feature] - node.threshold) / widths[node.feature]
                    faint = share / (1 + np.exp(abs(distance))) if abs(distance) < _FURTHEST else 0.0
                    if faint >= _FAINTEST:
                        waiting[count], shares[count] = node.child + (distance <= 0), faint
                        count, share = count + 1, share - faint
                    node = tree[node.child + (distance > 0)]
                answer += share * _answer(leaves, lines, node.leaf, inputs[row])
                noise += share * leaves.noise[node.leaf]
            _add(sums[row], answer, noise)
    return sums
