"""The regression forest's estimator."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils._param_validation import HasMethods, Interval, RealNotInt, StrOptions
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from regrow.errors import InputError
from regrow.forests.base import Forest
from regrow.forests.nonlinear.answers import Leaves, Lines
from regrow.forests.nonlinear.collinear import collinear_pairs, without_repeats
from regrow.forests.nonlinear.ensemble import Ensemble, Recipe, grow_share, leaf_inputs, left_out, narrowed
from regrow.forests.nonlinear.intervals import Calibration, mean_and_spread
from regrow.forests.nonlinear.models import Networks, Regressors, storage_for
from regrow.forests.nonlinear.ridge import Data, Rules
from regrow.forests.nonlinear.scaling import Scaling
from regrow.forests.nonlinear.tuning import ALPHAS, LEAF_SIZES, Choices, tune
from regrow.forests.parallel import map_rows, map_trees, tree_seeds, writable
from regrow.precision import column_offsets

_COVERAGE = 0.9
# Leaves grow with the data, so that a tree has about this many at most and the forest still fits a device.
_MOST_LEAVES = 4096


class NonlinearForestRegressor(RegressorMixin, Forest):
    """A forest with a model in each leaf, for smooth quantities that a plain forest fits in steps.

    Parameters
    ----------
    n_estimators : the number of trees. Each sees a random three quarters of the rows.
    max_depth : the most splits from root to leaf; None sets no limit.
    max_features : the columns tried at a split: a count, a share, "sqrt" or "log2".
    min_samples_leaf : the fewest rows in a leaf; None chooses on out-of-bag error.
    alpha : how firmly a node's slopes are held to its parent's; None chooses on out-of-bag error.
    leaf_model : "ridge", "linear" (least squares with no penalty), or any scikit-learn regressor.
    split : "residual" splits on what a node's model leaves over, "variance" on the target itself.
    softness : the width of soft splits, in standard deviations of the split column; 0 keeps them hard.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-2, 2, (500, 2))
    >>> forest = NonlinearForestRegressor(random_state=0).fit(X, np.sin(X[:, 0]) + X[:, 1] ** 2)
    >>> forest.predict([[0.0, 1.0]]).round(1).tolist()
    [1.0]
    >>> lower, upper = forest.predict_interval([[0.0, 1.0]])
    >>> bool(0.9 < lower[0] < upper[0] < 1.1)
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "max_depth": [Interval(Integral, 1, None, closed="left"), None],
        "max_features": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="right"),
            StrOptions({"sqrt", "log2"}),
            None,
        ],
        "min_samples_leaf": [Interval(Integral, 1, None, closed="left"), None],
        "alpha": [Interval(Real, 0, None, closed="left"), None],
        "leaf_model": [StrOptions({"ridge", "linear"}), HasMethods(["fit", "predict"])],
        "split": [StrOptions({"residual", "variance"})],
        "softness": [Interval(Real, 0, None, closed="left")],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    }
    _saved: ClassVar[dict[str, type]] = Forest._saved | {
        "scaling_": Scaling,
        "target_centre_": float,
        "target_scale_": float,
        "leaf_columns_": np.ndarray,
        "leaves_": Leaves,
        "calibration_": Calibration,
        "softness_": float,
        "alpha_": float,
        "min_samples_leaf_": int,
        "feature_importances_": np.ndarray,
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        max_features: float | str | None = 1.0,
        min_samples_leaf: int | None = None,
        alpha: float | None = None,
        leaf_model: Any = "ridge",
        split: str = "residual",
        softness: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.alpha = alpha
        self.leaf_model = leaf_model
        self.split = split
        self.softness = softness
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the settings that were not given, grow the trees and calibrate a 90% interval."""
        self._validate_params()
        if self.softness and storage_for(self.leaf_model) is not Lines:
            raise InputError("Soft splits need ridge or linear leaves: set softness=0 or change leaf_model.")
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32], y_numeric=True)
        y = y.astype(np.float64)
        self.offsets_ = column_offsets(X)
        data = self._standardise(self._as_readings(X), y)
        self.collinear_pairs_ = collinear_pairs(data.readings)
        self._seeds = tree_seeds(self.random_state, self.n_estimators)
        self._grow(self._choose_recipe(data))
        self._judge_out_of_bag(data.readings, y)
        return self.calibrate_interval()

    def predict(self, X: Any) -> np.ndarray:
        """The mean of the trees' answers."""
        return self._predict_with_spread(X)[0]

    def predict_interval(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds that hold 90% of new targets, or the share given to `calibrate_interval`."""
        prediction, spread = self._predict_with_spread(X)
        return prediction - self.calibration_.factor * spread, prediction + self.calibration_.factor * spread

    def calibrate_interval(self, X: Any = None, y: Any = None, coverage: float = _COVERAGE) -> Self:
        """Set the interval and `outlier_threshold_` from these held-out rows, or from out-of-bag rows."""
        check_is_fitted(self)
        if not 0 < coverage < 1:
            raise InputError(f"coverage is {coverage}: give a share between 0 and 1, such as 0.9.")
        if (X is None) != (y is None):
            raise InputError(
                "Give both X and y to calibrate on held-out rows, or neither for out-of-bag rows."
            )
        if X is None:
            self._check_remembers_training()
        self.calibration_ = Calibration.of(self._oob_errors if X is None else self._errors(X, y), coverage)
        return self

    def outlier_score(self, X: Any, y: Any) -> np.ndarray:
        """Each row's absolute error over half its interval's width. Compare it with `outlier_threshold_`."""
        return self._errors(X, y) / self.calibration_.factor

    @property
    def outlier_threshold_(self) -> float:
        """The outlier score that one ordinary row in 200 exceeds."""
        return float(self.calibration_.outlier_threshold)

    def out_of_bag(self, tree: int) -> np.ndarray:
        """The mask of training rows that this tree did not see."""
        self._check_remembers_training()
        return left_out(self._seeds[tree], len(self.oob_prediction_))

    def predict_tree(self, tree: int, X: Any) -> np.ndarray:
        """One tree's own prediction."""
        readings = self._readings(X)
        one = self._ensemble().tree(range(len(self.trees_.starts) - 1)[tree])
        return self._in_target_units(self._sums(one, readings))[0]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """All that prediction, intervals and export need, as plain arrays."""
        arrays = super().to_arrays()
        if isinstance(self.leaf_models_, Regressors):
            raise InputError(
                f"{type(self.leaf_model).__name__} leaves cannot be saved as arrays: "
                "use ridge, linear or MLPRegressor leaves, or pickle the forest."
            )
        models = {
            f"leaf_models_.{name}": np.asarray(part) for name, part in self.leaf_models_._asdict().items()
        }
        return {name: narrowed(array) for name, array in (arrays | models).items()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        """Take back the state that `to_arrays` gave."""
        arrays = {name: a.astype(np.float32) if a.dtype == np.float16 else a for name, a in arrays.items()}
        storage = Lines if "leaf_models_.slopes" in arrays else Networks
        self.leaf_models_ = storage(
            *(writable(arrays[f"leaf_models_.{name}"])[()] for name in storage._fields)
        )
        self._forget("oob_prediction_", "oob_score_")
        return super().restore(arrays)

    def _standardise(self, readings: np.ndarray, y: np.ndarray) -> Data:
        self.scaling_, target = Scaling.of(readings), Scaling.of(y)
        self.target_centre_, self.target_scale_ = float(target.centres), float(target.scales)
        return Data(readings, target.standardise(y), self.scaling_.scales**2)

    def _choose_recipe(self, data: Data) -> Recipe:
        n_rows, width = data.readings.shape
        regressor = None if isinstance(self.leaf_model, str) else self.leaf_model
        varying = np.flatnonzero(self.scaling_.high > self.scaling_.low)
        columns = [varying if len(varying) else np.arange(1)]
        if self.collinear_pairs_:
            columns.append(without_repeats(varying, self.collinear_pairs_))
        alphas = (
            [0.0] if self.leaf_model == "linear" else ALPHAS if self.alpha is None else [float(self.alpha)]
        )
        # Any other regressor is slow to fit, and starts from nothing where a ridge leaf has its parent.
        smallest = n_rows // (2 * _MOST_LEAVES) if regressor is None else min(max(n_rows // 16, 10), 250)
        sizes = sorted({max(size, smallest) for size in LEAF_SIZES})
        choices = Choices(alphas, [int(self.min_samples_leaf)] if self.min_samples_leaf else sizes, columns)
        tried = _feature_count(self.max_features, width)
        rules = Rules(varying, 0.0, 1, int(self.max_depth or n_rows), tried, self.split == "residual")
        recipe = Recipe(data, self.scaling_, rules, regressor)
        return tune(recipe, choices, self.n_estimators, int(self._seeds[0]), self.n_jobs)

    def _grow(self, recipe: Recipe) -> None:
        self.leaf_columns_, self.alpha_, self.min_samples_leaf_ = recipe.rules[:3]
        self.softness_ = float(self.softness)
        trees, gains = zip(
            *map_trees(grow_share, self.n_estimators, self.n_jobs, recipe, self._seeds), strict=True
        )
        self.trees_, self.leaves_, self.leaf_models_ = Ensemble.joining(trees)
        gain = np.maximum(np.sum(gains, axis=0), 0)
        self.feature_importances_ = gain / (gain.sum() or 1)

    def _judge_out_of_bag(self, readings: np.ndarray, y: np.ndarray) -> None:
        inputs = leaf_inputs(readings, self.scaling_, self.leaf_columns_)
        sums, counts = np.zeros((len(y), 3)), np.zeros((len(y), 1))
        for tree, seed in enumerate(self._seeds):
            rows = np.flatnonzero(left_out(seed, len(y)))
            sums[rows] += self._ensemble().tree(tree).sums(readings[rows], inputs[rows], self._widths())
            counts[rows] += 1
        self.oob_prediction_, spread = self._in_target_units(sums / np.where(counts, counts, np.nan))
        judged = counts[:, 0] > 0
        self._oob_errors = (abs(y - self.oob_prediction_) / spread)[judged]
        self.oob_score_ = r2_score(y[judged], self.oob_prediction_[judged]) if judged.sum() > 1 else np.nan

    def _check_remembers_training(self) -> None:
        check_is_fitted(self)
        if not hasattr(self, "oob_prediction_"):
            raise InputError("A restored forest has no out-of-bag rows: use held-out rows, or fit it again.")

    def _ensemble(self) -> Ensemble:
        return Ensemble(self.trees_, self.leaves_, self.leaf_models_)

    def _widths(self) -> np.ndarray | None:
        return self.softness_ * self.scaling_.scales if self.softness_ else None

    def _sums(self, ensemble: Ensemble, readings: np.ndarray) -> np.ndarray:
        return ensemble.sums(
            readings, leaf_inputs(readings, self.scaling_, self.leaf_columns_), self._widths()
        )

    def _in_target_units(self, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        answer, spread = mean_and_spread(means)
        return self.target_centre_ + self.target_scale_ * answer, self.target_scale_ * spread

    def _predict_with_spread(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        readings = self._readings(X)
        sums = map_rows(lambda rows: self._sums(self._ensemble(), rows), readings, self.n_jobs)
        return self._in_target_units(sums / (len(self.trees_.starts) - 1))

    def _errors(self, X: Any, y: Any) -> np.ndarray:
        """Absolute errors, in spreads."""
        prediction, spread = self._predict_with_spread(X)
        y = column_or_1d(check_array(y, ensure_2d=False, ensure_min_samples=0, input_name="y"))
        check_consistent_length(prediction, y)
        return abs(y - prediction) / spread


def _feature_count(max_features: Any, width: int) -> int:
    if isinstance(max_features, Integral):
        return int(max_features)
    named = {"sqrt": np.sqrt(width), "log2": np.log2(width), None: width}
    return max(1, int(named[max_features] if max_features in named else max_features * width))
