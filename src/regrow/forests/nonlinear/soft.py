"""Soft trees, in which a row goes down both branches of every split, shared by a sigmoid.

One serves a forest in two ways: its answer is a start for hard trees to correct, and its top splits give them
directions to split along.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regrow.forests.nodes import NODE
from regrow.forests.nonlinear import descent
from regrow.forests.nonlinear.descent import BATCH, Batch, Descent
from regrow.forests.nonlinear.inputs import Inputs
from regrow.forests.nonlinear.ridge import Data
from regrow.forests.nonlinear.scaling import evenly_spaced, in_blocks, to_half_precision

DIRECTIONS = 7  # the splits of the top three levels
REACH = 10.0  # inputs are held to this many standard deviations, or one wild reading would upset every weight

_ROWS_FOR_DEPTH = 10, 40, 150, 1500, 30_000  # each that is reached adds a level to the first
_FEWEST_STEPS, _MOST_STEPS, _ROWS_TO_SLOW_AT = 1200, 15_000, 5000
_FIRST_STEEPNESS = 2.0
_MOST_ROWS, _SENSITIVITY_ROWS = 400_000, 256
# How far a soft tree may answer beyond the targets, as a share of their range.
_MARGIN = 0.25


class SoftTrees(NamedTuple):
    """Tree `t` of a forest uses soft tree `t % len(weights)`, which never saw that tree's out-of-bag rows."""

    weights: np.ndarray  # float32, as trees by nodes by intercept and slopes; see `descent`
    columns: np.ndarray  # of the readings, whose inputs the slopes apply to
    limits: np.ndarray  # answers are clamped between these two
    n_directions: int  # how many of the first splits the hard trees may split along
    share: float  # of the answer, that the hard trees start from

    @classmethod
    def none(cls) -> "SoftTrees":
        return cls(np.zeros((1, 1, 1), np.float32), np.arange(0), np.zeros(2), 0, 0.0)

    @classmethod
    def joining(cls, parts: Sequence["SoftTrees"], inputs: Inputs) -> "SoftTrees":
        """Each gets slopes of zero for the columns that only the others read."""
        shared = inputs.only(np.unique(np.concatenate([part.columns for part in parts])))
        weights = np.zeros((len(parts), parts[0].weights.shape[1], 1 + len(shared.sources)), np.float32)
        for own, part in zip(weights, parts, strict=True):
            own[:, np.r_[0, 1 + shared.places_of(part.columns)]] = part.weights[0]
        return parts[0]._replace(weights=weights, columns=shared.columns)

    @property
    def n_splits(self) -> int:
        return self.weights.shape[1] // 2

    def starts(self, tree: int, inputs: np.ndarray) -> np.ndarray:
        if not self.share:
            return np.zeros(len(inputs))
        return self.share * soft_answers(self.weights[tree], inputs).clip(*self.limits)

    def directions(self, tree: int, inputs: np.ndarray) -> np.ndarray:
        """Worked out in float64, so that any runtime rounds them to the same float32."""
        gates = self.weights[tree, : self.n_directions].astype(np.float64)
        return (inputs.clip(-REACH, REACH) @ gates[:, 1:].T + gates[:, 0]).astype(np.float32)


def soft_answers(weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    answers, weights = np.empty(len(inputs)), np.array(weights)
    descent.answer(
        weights,
        np.ascontiguousarray(inputs.clip(-REACH, REACH), np.float32),
        Batch.sized_for(weights),
        answers,
    )
    return answers


def depth_for(n_rows: int, max_depth: int, max_leaves: int) -> int:
    wanted = 1 + int(np.searchsorted(_ROWS_FOR_DEPTH, n_rows, side="right"))
    return max(min(wanted, max_depth, max_leaves.bit_length() - 1), 1)


def soft_tree(data: Data, rows: np.ndarray, inputs: Inputs, depth: int, seed: int) -> SoftTrees:
    """One, trained on these rows."""
    readings, targets, roots = data.at(evenly_spaced(rows, _MOST_ROWS))
    values = in_blocks(lambda block: inputs.read(block).clip(-REACH, REACH).astype(np.float32), readings)
    limits = np.array([-_MARGIN, 1 + _MARGIN]) * np.ptp(data.targets) + data.targets.min()
    weights = _trained(Data(values, targets, roots), depth, seed)
    return SoftTrees(weights[None], inputs.columns, limits, len(weights) // 2, 1.0)


def _trained(data: Data, depth: int, seed: int) -> np.ndarray:
    (n_rows, width), n_splits, random = data.readings.shape, 2**depth - 1, np.random.default_rng(seed)
    steps = int(np.clip(min(n_rows, np.sqrt(_ROWS_TO_SLOW_AT * n_rows)), _FEWEST_STEPS, _MOST_STEPS))
    # Rows are drawn in proportion to their weights, each as near to its due as can be.
    dues = np.cumsum(data.roots**2)
    times = np.diff(np.floor(dues * (steps * BATCH / dues[-1]) + 0.5), prepend=0).astype(int)
    order = random.permutation(np.arange(n_rows).repeat(times)).reshape(steps, BATCH)
    state = Descent.starting(3 * n_splits + 1, width + 1)
    state.values[:n_splits] = random.normal(0, _FIRST_STEEPNESS / np.sqrt(width + 1), (n_splits, width + 1))
    weights = np.zeros((2 * n_splits + 1, width + 1), np.float32)
    worth = dues[-1] ** 2 / np.sum(data.roots**4)  # as many rows of equal weight would say as much
    descent.train(weights, state, Batch.sized_for(weights), data.readings, data.targets, order, worth)
    return to_half_precision(weights)


def sensitivities(soft: SoftTrees, readings: np.ndarray, inputs: Inputs) -> np.ndarray:
    """Each reading's share of how much the first tree's answers change when one is taken from another row."""
    own, changes = inputs.only(soft.columns), np.zeros(readings.shape[1])
    values = own.read(evenly_spaced(readings, _SENSITIVITY_ROWS))
    usual, others = soft_answers(soft.weights[0], values), np.random.default_rng(0).permutation(values)
    for column in soft.columns:
        changed = soft_answers(soft.weights[0], np.where(own.sources == column, others, values))
        changes[column] = np.mean((changed - usual) ** 2)
    return changes / (changes.sum() or 1)


def hardened(n_splits: int, first_direction: int) -> np.ndarray:
    """The nodes of a tree that sends each row down the soft tree's likelier branches."""
    nodes, places = np.zeros(2 * n_splits + 1, NODE), np.arange(2 * n_splits + 1)
    is_split = places < n_splits
    nodes["feature"] = np.where(is_split, first_direction + places, 0)
    nodes["threshold"] = np.where(is_split, 0, np.inf)
    nodes["child"] = np.where(is_split, 2 * places + 1, places)
    nodes["leaf"] = np.where(is_split, -1, places - n_splits)
    return nodes
