"""Kernels that choose a node's split: the best of a few random thresholds on each of some columns."""

from typing import NamedTuple

import numpy as np

from regrow.forests.compiled import random_below, random_fraction
from regrow.forests.nonlinear.algebra import dot, vectorised, whiten
from regrow.forests.nonlinear.ridge import Sample, SplitSettings, System

# More draws find a step more exactly, but make the trees more alike.
_FEWEST_DRAWS, _MOST_DRAWS, _ROWS_A_DRAW = 2, 5, 16
# Absolute residuals vary less than signed ones, so the same difference in them says more.
_NOISE_WEIGHT = 2.0
_ROUNDING = 1e-12
# Past this many columns, one is looked into further only if it has the best first gain so far.
_LOOKED_INTO = 12
# A jump of this many times the remaining error is a real step.
_STEP, _ROWS_FOR_A_STEP, _HALVINGS = 1.5, 32, 7


class Search(NamedTuple):
    """Working space for the choice."""

    order: np.ndarray  # the columns, shuffled as they are drawn
    contrast: np.ndarray
    state: np.ndarray


class Side(NamedTuple):
    """Sums over the rows on one side of a threshold, of the weight `n`, column `x` and residual `r`."""

    rows: float
    n: float
    x: float
    xx: float
    r: float
    xr: float


@vectorised
def _draw_threshold(sample: Sample, column: int, state: np.ndarray) -> np.float32:
    """A point between two random rows, so that thresholds follow the data and not its extremes."""
    i, j = random_below(state, sample.size), random_below(state, sample.size)
    one, other = sample.values[column, i] / sample.roots[i], sample.values[column, j] / sample.roots[j]
    if abs(one - other) <= _ROUNDING * abs(one):
        other = 0.0
    return np.float32(sample.means[column] + one + random_fraction(state) * (other - one))


@vectorised
def _sides(sample: Sample, column: int, cut: float) -> tuple[Side, Side]:
    rows = n = x = xx = r = xr = all_xr = 0.0
    values, residuals, roots = sample.values[column], sample.residuals, sample.roots
    for i in range(len(values)):
        above = 1.0 if values[i] > cut * roots[i] else 0.0
        root, value = above * roots[i], above * values[i]
        rows += above
        n += root * root
        x += root * value
        xx += value * value
        r += root * residuals[i]
        xr += value * residuals[i]
        all_xr += values[i] * residuals[i]
    low = Side(sample.size - rows, sample.size - n, -x, sample.squares[column] - xx, -r, all_xr - xr)
    return low, Side(rows, n, x, xx, r, xr)


@vectorised
def _line(side: Side, penalty: float) -> tuple[float, float, float]:
    """The intercept and slope of a side's residuals on the split column, and the error that they remove."""
    pull = side.xr - side.x * side.r / side.n
    slope = pull / (side.xx - side.x * side.x / side.n + penalty)
    return (side.r - slope * side.x) / side.n, slope, side.r * side.r / side.n + slope * pull


@vectorised
def _best_threshold(
    sample: Sample, column: int, state: np.ndarray, settings: SplitSettings, fewest: float
) -> tuple[np.float32, float]:
    """The draw where a line, or for variance splits a level, on each side gains most. None valid gains -1."""
    penalty = sample.squares[column] / sample.size if settings.on_residuals else np.inf
    best, best_gain = np.float32(0), -1.0
    for _ in range(min(_FEWEST_DRAWS + sample.size // _ROWS_A_DRAW, _MOST_DRAWS)):
        threshold = _draw_threshold(sample, column, state)
        low, high = _sides(sample, column, threshold - sample.means[column])
        if min(low.rows, high.rows) >= fewest:
            gain = _line(low, penalty)[2] + _line(high, penalty)[2]
            if gain > best_gain:
                best, best_gain = threshold, gain
    return best, best_gain


@vectorised
def _further_gain(
    sample: Sample, system: System, terms: int, search: Search, column: int, cut: float
) -> float:
    """What else differs between the sides: the other columns' slopes, and the noise, which intervals follow.

    Both are score tests. They reuse the node's factorised equations, where fitting each side needs new ones.
    """
    low, high = _sides(sample, column, cut)
    low_level, low_slope, _ = _line(low, sample.squares[column] / sample.size)
    high_level, high_slope, _ = _line(high, sample.squares[column] / sample.size)
    share = high.n / sample.size
    values, residuals, contrast = sample.values[column], sample.residuals, search.contrast
    noise = 0.0
    for i in range(len(values)):
        root = sample.roots[i]
        above = values[i] > cut * root
        weight = 1 - share if above else -share
        line = (
            high_level * root + high_slope * values[i] if above else low_level * root + low_slope * values[i]
        )
        contrast[i] = weight * (residuals[i] - line)
        noise += weight * root * abs(residuals[i])
    for i in range(terms):
        system.vector[i] = dot(sample.values[system.terms[i]], contrast)
    return (whiten(system.factor, system.vector, terms) + _NOISE_WEIGHT * noise**2 / sample.size) / (
        share * (1 - share)
    )


@vectorised
def _onto_step(sample: Sample, column: int, threshold: np.float32, fewest: float) -> np.float32:
    """If the target jumps near the threshold, move it there. Otherwise it stays random, as trees should."""
    penalty, mean = sample.squares[column] / sample.size, sample.means[column]
    low, high = _sides(sample, column, threshold - mean)
    (low_level, low_slope, low_gain), (high_level, high_slope, high_gain) = (
        _line(low, penalty),
        _line(high, penalty),
    )
    jump, gain = high_level - low_level + (high_slope - low_slope) * (threshold - mean), low_gain + high_gain
    if jump * jump * sample.size < _STEP**2 * (dot(sample.residuals, sample.residuals) - gain):
        return threshold
    reach = np.sqrt(penalty) / 2
    for attempt in range(2 * _HALVINGS):
        moved = np.float32(threshold + (reach if attempt % 2 else -reach) / 2 ** (attempt // 2))
        low, high = _sides(sample, column, moved - mean)
        if min(low.rows, high.rows) >= fewest:
            new_gain = _line(low, penalty)[2] + _line(high, penalty)[2]
            if new_gain > gain:
                threshold, gain = moved, new_gain
    return threshold


@vectorised
def best_split(
    sample: Sample, system: System, terms: int, search: Search, settings: SplitSettings, fewest: float
) -> tuple[int, np.float32]:
    """The column and threshold that gain most with `fewest` sampled rows a side. No such split gives -1."""
    best_column, best_threshold, best_gain = -1, np.float32(0), -1.0
    order, tried, best_first_gain = search.order, 0, -1.0
    for drawn in range(len(order)):
        other = drawn + random_below(search.state, len(order) - drawn)
        order[drawn], order[other] = order[other], order[drawn]
        column = order[drawn]
        if sample.squares[column] == 0:
            continue
        threshold, gain = _best_threshold(sample, column, search.state, settings, fewest)
        if gain < 0:
            continue
        is_promising, best_first_gain = gain > best_first_gain, max(gain, best_first_gain)
        if settings.on_residuals and (tried < _LOOKED_INTO or is_promising):
            gain += _further_gain(sample, system, terms, search, column, threshold - sample.means[column])
        if gain > best_gain:
            best_column, best_threshold, best_gain = column, threshold, gain
        tried += 1
        if tried == settings.max_features:
            break
    if best_column >= 0 and settings.on_residuals and sample.size >= _ROWS_FOR_A_STEP:
        best_threshold = _onto_step(sample, best_column, best_threshold, fewest)
    return best_column, best_threshold


@vectorised
def share_of_error_below(sample: Sample, column: int, threshold: np.float32) -> float:
    values, cut = sample.values[column], threshold - sample.means[column]
    below, total = 0.0, _ROUNDING
    for i in range(len(values)):
        square = sample.residuals[i] ** 2
        below += 0.0 if values[i] > cut * sample.roots[i] else square
        total += square
    return below / total
