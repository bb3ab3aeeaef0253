"""Kernels that fit one node's model: its parent's, plus a ridge regression on what that leaves over."""

from typing import NamedTuple

import numpy as np

from regrow.forests.compiled import random_fraction
from regrow.forests.nonlinear.algebra import dot, factorise, solve, subtract_multiple, vectorised

# Keeps an unpenalised system solvable when its columns repeat one another.
_JITTER = 1e-9
_FEWEST_TERMS, _MOST_TERMS, _ROWS_A_TERM = 8, 48, 16


class Data(NamedTuple):
    """The training rows, as the kernels read them."""

    readings: np.ndarray  # float32
    targets: np.ndarray  # standardised
    roots: np.ndarray  # the square roots of the rows' weights

    def at(self, rows: np.ndarray) -> "Data":
        return Data(*(part.take(rows, axis=0) for part in self))


class SplitSettings(NamedTuple):
    """How one tree grows."""

    max_depth: int
    max_leaves: int
    min_split: int
    min_leaf: int
    max_features: int
    on_residuals: bool
    alpha: float
    split_columns: np.ndarray
    columns: np.ndarray  # those that leaf models may use


class Sample(NamedTuple):
    """Some or all of a node's rows, centred and multiplied by `roots`, so that plain sums are weighted.

    Vectors are padded with zeros to a length that suits SIMD.
    """

    size: int
    values: np.ndarray  # columns by rows
    residuals: np.ndarray
    roots: np.ndarray  # their squares add up to `size`
    means: np.ndarray
    squares: np.ndarray  # each column's sum of squares, exactly zero if it is constant


class System(NamedTuple):
    """The normal equations of a node's regression on the columns `terms`."""

    terms: np.ndarray
    factor: np.ndarray
    vector: np.ndarray
    pulls: np.ndarray  # each column's product with the residuals
    strengths: np.ndarray


@vectorised
def gather(sample: Sample, data: Data, rows: np.ndarray, state: np.ndarray) -> float:
    """Fill the sample with a random row from each equal stretch of `rows`, and return the mean target."""
    stride, roots = len(rows) / sample.size, sample.roots
    roots[sample.size :] = 0
    for i in range(sample.size):
        row = rows[i if stride == 1 else min(int((i + random_fraction(state)) * stride), len(rows) - 1)]
        sample.residuals[i], roots[i] = data.targets[row], data.roots[row]
        for column in range(len(sample.values)):
            sample.values[column, i] = data.readings[row, column]
    scale = np.sqrt(sample.size / dot(roots, roots))
    for i in range(len(roots)):
        roots[i] *= scale
    for column in range(len(sample.values)):
        values = sample.values[column]
        sample.means[column] = _centre(values, roots, sample.size)
        sample.squares[column] = dot(values, values)
    return _centre(sample.residuals, roots, sample.size)


@vectorised
def _centre(values: np.ndarray, roots: np.ndarray, size: int) -> float:
    """Centre and weight the values, and return their mean. Equal values leave exact zeros."""
    first, total = values[0], 0.0
    for i in range(len(values)):
        values[i] = values[i] - first if i < size else 0.0
        total += values[i] * roots[i] * roots[i]
    rest = total / size
    for i in range(len(values)):
        values[i] = (values[i] - rest) * roots[i]
    return first + rest


@vectorised
def subtract_model(sample: Sample, model: np.ndarray) -> float:
    """Turn targets into residuals, and return the model's mean answer. Its intercept comes last."""
    for column in range(len(sample.values)):
        if model[column] != 0:
            subtract_multiple(sample.residuals, model[column], sample.values[column])
    return model[-1] + dot(sample.means, model)


@vectorised
def mean_square(sample: Sample) -> float:
    return dot(sample.residuals, sample.residuals) / sample.size


@vectorised
def _penalised(sample: Sample, settings: SplitSettings, column: int) -> float:
    """A column's sum of squares, as if `alpha` more rows agreed with the parent's slope."""
    return sample.squares[column] * (1 + settings.alpha / sample.size + _JITTER)


@vectorised
def _choose_terms(system: System, sample: Sample, settings: SplitSettings) -> int:
    """Put first the columns that would explain most alone, as many as the node's rows can support."""
    most = (
        min(_FEWEST_TERMS + sample.size // _ROWS_A_TERM, _MOST_TERMS)
        if settings.alpha
        else len(settings.columns)
    )
    terms, strengths, count = system.terms, system.strengths, 0
    for column in settings.columns:
        if sample.squares[column] == 0:
            continue
        system.pulls[column] = dot(sample.values[column], sample.residuals)
        strength, place = system.pulls[column] ** 2 / sample.squares[column], count
        while len(settings.columns) > most and place > 0 and strengths[place - 1] < strength:
            terms[place], strengths[place] = terms[place - 1], strengths[place - 1]
            place -= 1
        terms[place], strengths[place] = column, strength
        count = min(count + 1, most)
    return count


@vectorised
def correct_slopes(model: np.ndarray, system: System, sample: Sample, settings: SplitSettings) -> int:
    """Add a ridge fit of the residuals to the model. Its slopes stay in `system`; returns their number."""
    count = _choose_terms(system, sample, settings)
    for i in range(count):
        column = system.terms[i]
        for j in range(i):
            system.factor[i, j] = dot(sample.values[column], sample.values[system.terms[j]])
        system.factor[i, i] = _penalised(sample, settings, column)
        system.vector[i] = system.pulls[column]
    factorise(system.factor, count)
    solve(system.factor, system.vector, count)
    for i in range(count):
        column, slope = system.terms[i], system.vector[i]
        model[column] += slope
        model[-1] -= slope * sample.means[column]
        subtract_multiple(sample.residuals, slope, sample.values[column])
    return count
