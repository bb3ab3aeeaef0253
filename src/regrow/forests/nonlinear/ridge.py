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


class SplitSettings(NamedTuple):
    """How one tree grows."""

    max_depth: int
    max_features: int
    on_residuals: bool
    # Tuning sets these.
    min_leaf: int = 1
    alpha: float = 0.0
    columns: np.ndarray = np.arange(0)  # those that leaf models may use


class Sample(NamedTuple):
    """A node's rows, or some of them, centred. Vectors are padded with zeros to a length that suits SIMD."""

    size: int
    values: np.ndarray  # columns by rows
    residuals: np.ndarray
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
def gather(sample: Sample, data: Data, rows: np.ndarray, state: np.ndarray) -> None:
    """Fill the sample with one random row from each of `sample.size` equal stretches of `rows`."""
    stride = len(rows) / sample.size
    for i in range(sample.size):
        row = rows[i if stride == 1 else min(int((i + random_fraction(state)) * stride), len(rows) - 1)]
        sample.residuals[i] = data.targets[row]
        for column in range(len(sample.values)):
            sample.values[column, i] = data.readings[row, column]
    for column in range(len(sample.values)):
        values = sample.values[column]
        sample.means[column] = centre(values, sample.size)
        sample.squares[column] = dot(values, values)


@vectorised
def centre(values: np.ndarray, size: int) -> float:
    """Take the mean off the first `size` values, zero the rest, and return the mean."""
    total = 0.0
    for i in range(len(values)):
        total += values[i] if i < size else 0.0
    mean = total / size
    for i in range(len(values)):
        values[i] = values[i] - mean if i < size else 0.0
    return mean


@vectorised
def subtract_model(sample: Sample, model: np.ndarray) -> float:
    """Turn targets into centred residuals, and return their mean. `model` is slopes, then an intercept."""
    for column in range(len(sample.values)):
        if model[column] != 0:
            subtract_multiple(sample.residuals, model[column], sample.values[column])
    return centre(sample.residuals, sample.size) - model[-1] - dot(sample.means, model)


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
