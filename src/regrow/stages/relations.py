"""How the sensors move together, as linear features.

A residual is what is left of a reading once the other sensors have predicted it, as they do in healthy rows
or else within a class. A direction is the blend of sensors that best sets one class apart from the rest.
"""

from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from regrow.digits import discrete_values
from regrow.sampling import thinned, thinned_by_class
from regrow.schemas.dataset import Readings
from regrow.stages.base import Stage, Tensors, Training, derived, with_numbers
from regrow.stages.steps import add_in_steps, in_steps, tamed
from regrow.wording import shortened

RESIDUALS, DIRECTIONS = PARTS = ("residual", "direction")
MOST_SENSORS, MOST_DIRECTIONS = 128, 32
_ROWS, _ROWS_A_SENSOR, _MOST_COMPARED = 20_000, 4, 1024
# Steps in a standard deviation, and the limits that keep a sum over all sensors exact in float64.
_STEPS, _MOST_STEPS, _MOST_WEIGHT = 2.0**14, 2.0**28, 2**15 - 1


class Weights(BaseModel):
    """Features are (readings in steps) @ `whole` * `unit` + `shift`."""

    whole: list[list[int]]
    unit: list[float]
    shift: list[float]

    @classmethod
    def of(cls, weights: np.ndarray, shift: np.ndarray) -> Self:
        unit = np.abs(weights).max(axis=0).clip(1e-100) / _MOST_WEIGHT
        whole = np.rint(weights / unit).astype(int).tolist()
        return cls.model_construct(whole=whole, unit=unit.tolist(), shift=shift.tolist())


class Relations(Stage):
    for_the_forest: ClassVar[bool] = True
    sensors: list[str]
    centre: list[float]
    per_unit: list[float]
    residuals: bool  # which come first among the features
    directions: int
    weights: Weights
    by_fold: dict[int, Weights]  # fitted without that fold

    @classmethod
    def fit(cls, table: pd.DataFrame, training: Training) -> Self | None:
        if not training.relations:
            return None
        some = thinned_by_class(training.targets, _ROWS, 100)
        table = table.iloc[some]
        names = [name for name in training.precisions if discrete_values(table[name].to_numpy()) is None]
        folds = None if training.folds is None else training.folds[some]
        return cls.of(
            table[sorted(names)], training.targets[some], training.healthy, training.relations, folds
        )

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        classes: np.ndarray,
        healthy: int | None,
        parts: tuple[str, ...],
        folds: np.ndarray | None = None,
    ) -> Self | None:
        """None without two sensors that vary. `classes` count from zero."""
        X = tamed(table.to_numpy())
        kept = _most_related(X, min(MOST_SENSORS, max(len(X) // _ROWS_A_SENSOR, 2)))
        sizes = np.bincount(classes)
        apart = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), MOST_DIRECTIONS)]
        apart = np.sort(apart)[
            : 0 if DIRECTIONS not in parts or len(apart) < 2 else 1 if len(apart) == 2 else None
        ]
        if len(kept) < 2 or not (RESIDUALS in parts or len(apart)):
            return None
        X, usual = X[:, kept], classes == healthy
        usual |= usual.sum() < _ROWS_A_SENSOR * len(kept)
        spread = np.maximum(_within_classes(X[usual], classes[usual]).std(axis=0), 1e-3 * X.std(axis=0))
        centre = X[usual].mean(axis=0)
        Z = (X - centre) / spread

        def weights(rows: np.ndarray) -> Weights:
            among = rows & usual if (rows & usual).any() else rows
            found = [_residuals(Z[among], classes[among]) * spread] if RESIDUALS in parts else []
            shifts = [-Z[among].mean(axis=0) @ each for each in found]
            if len(apart):  # on one scale whichever rows were fitted, so that the trees' splits carry over
                directions = _directions(Z[rows], classes[rows], apart)
                found.append(directions / (Z @ directions).std(axis=0).clip(1e-12))
                shifts.append(-Z.mean(axis=0) @ found[-1])
            return Weights.of(np.hstack(found) / _STEPS, np.concatenate(shifts))

        return cls(
            sensors=list(table.columns[kept]),
            centre=centre.tolist(),
            per_unit=(_STEPS / spread).tolist(),
            residuals=RESIDUALS in parts,
            directions=len(apart),
            weights=weights(np.ones(len(X), bool)),
            by_fold={
                fold: weights(folds != fold)
                for fold in ([] if folds is None else np.unique(folds[folds >= 0]).tolist())
                if (folds != fold).any()
            },
        )

    @property
    def features(self) -> list[str]:
        residuals = [derived(name, RESIDUALS) for name in self.sensors if self.residuals]
        return residuals + [derived("", f"{DIRECTIONS} {number}") for number in range(self.directions)]

    def without(self, fold: int) -> Self:
        return self.model_copy(update={"weights": self.by_fold.get(fold, self.weights)})

    def transform(self, table: pd.DataFrame, sent: Readings) -> pd.DataFrame:
        """A gap that was filled with the median would look like a broken relation, so it is filled afresh."""
        values, gaps = table[self.sensors].to_numpy(), np.isnan(sent.table[self.sensors].to_numpy())
        whole = np.array(self.weights.whole, np.float64)

        def features(values: np.ndarray) -> np.ndarray:
            steps = in_steps(values, self.centre, self.per_unit, _MOST_STEPS)
            return steps @ whole * self.weights.unit + self.weights.shift

        if self.residuals and gaps.any():
            values = np.where(gaps, values - features(values)[:, : len(self.sensors)], values)
            table = with_numbers(table, self.sensors, values)
        return pd.concat([table, pd.DataFrame(features(values), table.index, self.features)], axis=1)

    def to_onnx(self, tensors: Tensors) -> Tensors:
        graph, op, values = tensors.graph, tensors.graph.op, tensors.take(self.sensors)
        whole = graph.cast(graph.constant(self.weights.whole, np.int16), np.float64)
        unit, shift = graph.constant(self.weights.unit), graph.constant(self.weights.shift)

        def features(values: str) -> str:
            steps = add_in_steps(graph, values, self.centre, self.per_unit, _MOST_STEPS)
            return op("Add", op("Mul", op("MatMul", steps, whole), unit), shift)

        if not (self.residuals and tensors.gaps):
            return tensors.with_numbers(self.features, [features(values)])
        residuals = tensors.beside(features(values), self.features).take(self.features[: len(self.sensors)])
        gaps = tensors.beside(tensors.gaps, tensors.gap_names).take(self.sensors)
        values = op("Where", gaps, op("Sub", values, residuals), values)
        return tensors.with_numbers([*self.sensors, *self.features], [values, features(values)])

    def blend(self, detail: str) -> dict[str, float]:
        if (feature := derived("", detail)) not in self.features:
            return {}
        sizes = np.abs([row[self.features.index(feature)] for row in self.weights.whole]) + 1e-9
        return dict(zip(self.sensors, sizes / sizes.sum(), strict=True))

    def describe(self, subject: str, detail: str) -> str | None:
        if shares := self.blend(detail):
            return f"a blend of {shortened(sorted(shares, key=lambda name: -shares[name]), 3)}"
        return f"{subject}'s excess over what the other sensors predict" if detail == RESIDUALS else None


def _most_related(X: np.ndarray, most: int) -> np.ndarray:
    """Of the columns that vary, those that follow another most closely. The labels have no say."""
    varying = np.flatnonzero(np.ptp(X, axis=0) > 1e-30)
    if len(varying) <= most:
        return varying
    varying = varying[thinned(len(varying), _MOST_COMPARED)]
    some = X[thinned(len(X), 2000)][:, varying]
    some = (some - some.mean(axis=0)) / some.std(axis=0).clip(1e-30)
    closest = np.sort(np.abs(some.T @ some), axis=1)[:, -2]
    return np.sort(varying[np.argsort(-closest, kind="stable")[:most]])


def _class_means(Z: np.ndarray, classes: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(Z).groupby(classes).mean()


def _within_classes(Z: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return Z - _class_means(Z, classes).loc[classes].to_numpy()


def _inverse_covariance(Z: np.ndarray, classes: np.ndarray, ridge: float) -> np.ndarray:
    """The ridge steadies twin and constant columns. It grows as the rows get few."""
    within = _within_classes(Z, classes)
    covariance, ridge = within.T @ within / len(Z), ridge + 0.1 * (Z.shape[1] / len(Z)) ** 3
    return np.linalg.inv(covariance + ridge * np.diag(np.diag(covariance).clip(1e-2)))


def _residuals(Z: np.ndarray, classes: np.ndarray) -> np.ndarray:
    inverse = _inverse_covariance(Z, classes, 1e-4)
    return inverse / np.diag(inverse)


def _directions(Z: np.ndarray, classes: np.ndarray, apart: np.ndarray) -> np.ndarray:
    means = _class_means(Z, classes)
    return (
        _inverse_covariance(Z, classes, 1e-2)
        @ (means - means.mean()).reindex(apart, fill_value=0).to_numpy().T
    )
