"""Leaves that hold a scikit-learn regressor, and which of them can be kept as plain arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neural_network import MLPRegressor

from regrow.forests.nonlinear.answers import Lines

_ACTIVATIONS = {
    "identity": np.asarray,
    "logistic": expit,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
}


class Networks(NamedTuple):
    """A multi-layer perceptron in each leaf."""

    weights: np.ndarray  # float32, one row a leaf: each layer's matrix, then its biases
    widths: np.ndarray  # of the input, each hidden layer and the output
    activation: str

    def layers(self, leaves: Any = slice(None)) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's matrices [leaves, in, out] and biases [leaves, 1, out]."""
        sizes = (self.widths[:-1] + 1) * self.widths[1:]
        parts = np.split(self.weights[leaves], np.cumsum(sizes)[:-1], axis=1)
        blocks = [
            part.reshape(len(part), -1, width) for part, width in zip(parts, self.widths[1:], strict=True)
        ]
        return [(block[:, :-1], block[:, -1:]) for block in blocks]

    def predict(self, leaf: int, inputs: np.ndarray) -> np.ndarray:
        *hidden, (last, bias) = self.layers([leaf])
        for matrix, biases in hidden:
            inputs = _ACTIVATIONS[self.activation](inputs @ matrix + biases)
        return (inputs @ last + bias).ravel()


class Regressors(NamedTuple):
    """Any regressor in each leaf, fitted to targets less the leaf's `levels`, over its `scales`."""

    regressors: np.ndarray
    levels: np.ndarray
    scales: np.ndarray

    def predict(self, leaf: int, inputs: np.ndarray) -> np.ndarray:
        return self.levels[leaf] + self.scales[leaf] * np.ravel(self.regressors[leaf].predict(inputs))


LeafModels = Lines | Networks | Regressors


def storage_for(leaf_model: Any) -> type[LeafModels]:
    """The form that these leaves are kept in. A subclass may predict in its own way, so types must match."""
    if isinstance(leaf_model, str) or type(leaf_model) in (Ridge, LinearRegression):
        return Lines
    if type(leaf_model) is MLPRegressor and leaf_model.loss == "squared_error":
        return Networks
    return Regressors


def group_by_leaf(leaves: np.ndarray) -> list[np.ndarray]:
    """The positions that share each leaf, in order of leaf."""
    order = np.argsort(leaves, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(leaves[order])) + 1) if len(order) else []


def fit_regressors(
    template: Any, inputs: np.ndarray, targets: np.ndarray, leaves: np.ndarray, seed: int, weights: np.ndarray
) -> LeafModels:
    """Fit a copy of the template to the rows of each leaf."""
    groups = group_by_leaf(leaves)
    levels = np.array([targets[rows].mean() for rows in groups])
    scales = np.array([targets[rows].std() for rows in groups])
    seeded = [name for name in template.get_params() if name.rpartition("__")[2] == "random_state"]
    regressors = np.empty(len(groups), object)
    for leaf, rows in enumerate(groups):
        regressor = clone(template).set_params(**dict.fromkeys(seeded, (seed + leaf) % 2**32))
        weighting = {"sample_weight": weights[rows] / weights[rows].mean()} if np.ptp(weights[rows]) else {}
        regressors[leaf] = regressor.fit(
            inputs[rows], (targets[rows] - levels[leaf]) / (scales[leaf] or 1), **weighting
        )
    fitted = Regressors(regressors, levels, scales)
    storage = storage_for(template)
    return _as_lines(fitted) if storage is Lines else _as_networks(fitted) if storage is Networks else fitted


def _as_lines(fitted: Regressors) -> Lines:
    slopes = np.array([line.coef_ for line in fitted.regressors]) * fitted.scales[:, None]
    intercepts = np.array([line.intercept_ for line in fitted.regressors]) * fitted.scales + fitted.levels
    return Lines(slopes.astype(np.float32), intercepts.astype(np.float32))


def _as_networks(fitted: Regressors) -> Networks:
    def flatten(network: MLPRegressor, level: float, scale: float) -> np.ndarray:
        *hidden, last = map(np.vstack, zip(network.coefs_, network.intercepts_, strict=True))
        last *= scale
        last[-1] += level
        return np.concatenate([*hidden, last], axis=None)

    first = fitted.regressors[0]
    widths = np.array([first.n_features_in_, *map(len, first.intercepts_)])
    return Networks(np.array(list(map(flatten, *fitted)), np.float32), widths, first.activation)


def first_leaves(part: Any, n_leaves: int) -> Any:
    """The start of a named tuple of per-leaf arrays."""
    if isinstance(part, Networks):
        return part._replace(weights=part.weights[:n_leaves].copy())
    return type(part)(*(array[:n_leaves].copy() for array in part))


def join(parts: Sequence[Any]) -> Any:
    """Put several trees' named tuples of per-leaf arrays end to end."""
    if isinstance(parts[0], Networks):
        return parts[0]._replace(weights=np.concatenate([part.weights for part in parts]))
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))
