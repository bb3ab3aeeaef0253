"""Small dense linear algebra. A tree solves thousands of tiny systems, where calling BLAS costs most."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])


def vectorised(function: F) -> F:
    """A helper for kernels alone, whose sums may be reordered for SIMD. It must not allocate."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(F, numba.njit(function, fastmath={"reassoc", "contract"}, error_model="numpy", **options))


@vectorised
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@vectorised
def subtract_multiple(values: np.ndarray, factor: float, other: np.ndarray) -> None:
    for i in range(len(values)):
        values[i] -= factor * other[i]


@vectorised
def factorise(matrix: np.ndarray, size: int) -> None:
    """Replace the lower triangle by its Cholesky factor, with reciprocals on the diagonal."""
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j] = rest * matrix[j, j]
            else:
                matrix[i, i] = 1 / np.sqrt(rest) if rest > 0 else 0.0


@vectorised
def whiten(factor: np.ndarray, vector: np.ndarray, size: int) -> float:
    """Solve `L x = vector` in place, and return the squared length of `x`."""
    squares = 0.0
    for i in range(size):
        rest = vector[i]
        for k in range(i):
            rest -= factor[i, k] * vector[k]
        rest *= factor[i, i]
        vector[i] = rest
        squares += rest * rest
    return squares


@vectorised
def solve(factor: np.ndarray, vector: np.ndarray, size: int) -> None:
    """Solve `L L' x = vector` in place."""
    whiten(factor, vector, size)
    for i in range(size - 1, -1, -1):
        value = vector[i] * factor[i, i]
        vector[i] = value
        for k in range(i):
            vector[k] -= factor[i, k] * value
