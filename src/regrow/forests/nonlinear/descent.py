"""Kernels that run one soft tree, and train its splits and leaves together by gradient descent.

Node `k` has the children `2k + 1` and `2k + 2`. Each node has a row of weights, an intercept and then
slopes: at a split they give the sigmoid's argument, and at a leaf the answer. Everything is float32.
"""

from typing import NamedTuple

import numpy as np

from regrow.forests.compiled import bare_kernel
from regrow.forests.nonlinear.algebra import vectorised

BATCH = 64

_f = np.float32
_RATE, _WARM_STEPS = 0.04, 20
# Adam's running means forget at these rates.
_FORGET_GRADIENT, _FORGET_SQUARE = 0.1, 0.01
_FORGET_ERROR = 0.05
# A row pulls no harder than an error of this many times the usual one.
_STRONGEST_PULL = 4.0
# Penalties on squared weights and on each column as a whole, in rows' worth of the present error. So they
# fade on plentiful or clean rows, and the second takes out columns that do not matter.
_RIDGE, _LASSO, _INTERCEPT_RIDGE = 1.0, 6.0, 0.1


class Batch(NamedTuple):
    """Working space, with a column for each row of a batch."""

    inputs: np.ndarray  # ones, then the inputs
    gates: np.ndarray  # for each split, the share of the row that goes to its second child
    answers: np.ndarray  # for each node, what its subtree answers
    pulls: np.ndarray  # for each node, the gradient on its weighted sum

    @classmethod
    def sized_for(cls, weights: np.ndarray) -> "Batch":
        return cls(np.ones((weights.shape[1], BATCH), _f), *np.zeros((3, len(weights), BATCH), _f))


class Descent(NamedTuple):
    """What is trained: the splits' weights, then a line for every node. A leaf adds up those on its path.

    So the broad trend is learned once, at the root, and a leaf with few rows stays near its parent.
    """

    values: np.ndarray
    gradients: np.ndarray
    means: np.ndarray
    squares: np.ndarray
    penalties: np.ndarray  # one for each column

    @classmethod
    def starting(cls, n_lines: int, width: int) -> "Descent":
        return cls._make([*np.zeros((4, n_lines, width), _f), np.zeros(width, _f)])


@bare_kernel
def answer(weights: np.ndarray, inputs: np.ndarray, batch: Batch, answers: np.ndarray) -> None:
    for first in range(0, len(inputs), BATCH):
        count = min(BATCH, len(inputs) - first)
        for i in range(count):
            _load(batch, i, inputs[first + i])
        _forward(weights, batch)
        for i in range(count):
            answers[first + i] = batch.answers[0, i]


@bare_kernel
def train(
    weights: np.ndarray,
    descent: Descent,
    batch: Batch,
    inputs: np.ndarray,
    targets: np.ndarray,
    order: np.ndarray,
    n_rows: float,
) -> None:
    """Fill `weights` by Adam, with one step for each row of `order`, which lists a batch's rows."""
    error = 1.0
    for step in range(len(order)):
        _assemble(weights, descent.values)
        for i in range(BATCH):
            _load(batch, i, inputs[order[step, i]])
        _forward(weights, batch)
        squares, limit = 0.0, _STRONGEST_PULL * np.sqrt(error)
        for i in range(BATCH):
            miss = min(max(batch.answers[0, i] - targets[order[step, i]], -limit), limit)
            batch.pulls[0, i] = miss / BATCH
            squares += miss * miss
        error += _FORGET_ERROR * (squares / BATCH - error)
        _backward(descent.gradients, batch)
        _penalise(descent, error / n_rows)
        rate = _RATE * min((step + 1) / _WARM_STEPS, 1.0, 1.5 * (1 - step / len(order)))
        _move(descent, _f(rate * np.sqrt(1 - (1 - _FORGET_SQUARE) ** (step + 1.0))))
    _assemble(weights, descent.values)


@vectorised
def _load(batch: Batch, place: int, row: np.ndarray) -> None:
    for j in range(len(row)):
        batch.inputs[j + 1, place] = row[j]


@vectorised
def _assemble(weights: np.ndarray, values: np.ndarray) -> None:
    n_splits = len(weights) // 2
    for k in range(len(weights)):
        line, above, total = values[n_splits + k], weights[max(k - 1, 0) // 2], weights[k]
        for j in range(len(total)):
            total[j] = line[j] + above[j] if k else line[j]
    for k in range(n_splits):
        for j in range(weights.shape[1]):
            weights[k, j] = values[k, j]


@vectorised
def _sigmoid(x: np.float32) -> np.float32:
    """By a series for the exponential, as a call to the library's would rule out SIMD."""
    t = min(max(x, _f(-16)), _f(16)) * _f(-1 / 16)
    e = _f(1) + t * (
        _f(1) + t * (_f(1 / 2) + t * (_f(1 / 6) + t * (_f(1 / 24) + t * (_f(1 / 120) + t * _f(1 / 720)))))
    )
    for _ in range(4):
        e *= e
    return _f(1) / (_f(1) + e)


@vectorised
def _weighted_sums(sums: np.ndarray, w: np.ndarray, x: np.ndarray) -> None:
    """Four columns at a time, which spares most of the loads and stores."""
    sums[:] = 0
    for j in range(0, len(w) - 3, 4):
        a, b, c, d = w[j], w[j + 1], w[j + 2], w[j + 3]
        p, q, r, s = x[j], x[j + 1], x[j + 2], x[j + 3]
        for i in range(BATCH):
            sums[i] += a * p[i] + b * q[i] + c * r[i] + d * s[i]
    for j in range(len(w) - len(w) % 4, len(w)):
        a, p = w[j], x[j]
        for i in range(BATCH):
            sums[i] += a * p[i]


@vectorised
def _forward(weights: np.ndarray, batch: Batch) -> None:
    n_splits = len(weights) // 2
    for k in range(len(weights) - 1, -1, -1):
        answers, gates = batch.answers[k], batch.gates[k]
        _weighted_sums(gates if k < n_splits else answers, weights[k], batch.inputs)
        if k < n_splits:
            low, high = batch.answers[2 * k + 1], batch.answers[2 * k + 2]
            for i in range(BATCH):
                gates[i] = _sigmoid(gates[i])
            for i in range(BATCH):
                answers[i] = low[i] + gates[i] * (high[i] - low[i])


@vectorised
def _backward(gradients: np.ndarray, batch: Batch) -> None:
    n_nodes, n_splits = len(batch.pulls), len(batch.pulls) // 2
    for k in range(n_nodes):
        pulls, gates = batch.pulls[k], batch.gates[k]
        if k < n_splits:
            to_low, to_high = batch.pulls[2 * k + 1], batch.pulls[2 * k + 2]
            low, high = batch.answers[2 * k + 1], batch.answers[2 * k + 2]
            for i in range(BATCH):
                to_high[i] = pulls[i] * gates[i]
            for i in range(BATCH):
                to_low[i] = pulls[i] - to_high[i]
            for i in range(BATCH):
                pulls[i] = to_low[i] * gates[i] * (high[i] - low[i])
        gradient = gradients[k if k < n_splits else n_splits + k]
        for j in range(len(gradient)):
            total, column = _f(0), batch.inputs[j]
            for i in range(BATCH):
                total += pulls[i] * column[i]
            gradient[j] = total
    lines = gradients[n_splits:]
    for k in range(n_splits - 1, -1, -1):
        for j in range(lines.shape[1]):
            lines[k, j] = lines[2 * k + 1, j] + lines[2 * k + 2, j]


@vectorised
def _penalise(descent: Descent, strength: float) -> None:
    values, penalties = descent.values, descent.penalties
    penalties[:] = 0
    for k in range(len(values)):
        for j in range(len(penalties)):
            penalties[j] += values[k, j] * values[k, j]
    for j in range(len(penalties)):
        penalties[j] = strength * (
            _RIDGE + _LASSO / (np.sqrt(penalties[j]) + 1e-3) if j else _INTERCEPT_RIDGE
        )
    for k in range(len(values)):
        for j in range(len(penalties)):
            descent.gradients[k, j] += penalties[j] * values[k, j]


@vectorised
def _move(descent: Descent, rate: np.float32) -> None:
    size = descent.values.size
    values, gradients = descent.values.reshape(size), descent.gradients.reshape(size)
    means, squares = descent.means.reshape(size), descent.squares.reshape(size)
    for i in range(size):
        # The small terms keep everything clear of subnormal numbers, which are very slow.
        gradient = gradients[i] + _f(1e-15)
        means[i] += _f(_FORGET_GRADIENT) * (gradient - means[i])
        squares[i] += _f(_FORGET_SQUARE) * (gradient * gradient + _f(1e-14) - squares[i])
        values[i] -= rate * means[i] / np.sqrt(squares[i])
