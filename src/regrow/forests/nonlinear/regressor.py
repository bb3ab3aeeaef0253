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
from regrow.forests.counts import how_many
from regrow.forests.folds import Folds
from regrow.forests.nonlinear.answers import Leaves, Lines
from regrow.forests.nonlinear.bagging import Bags, judge
from regrow.forests.nonlinear.collinear import collinear_pairs
from regrow.forests.nonlinear.ensemble import Ensemble, GrowthPlan, grow_share, leaf_inputs, narrowed
from regrow.forests.nonlinear.intervals import Calibration, mean_and_spread
from regrow.forests.nonlinear.models import LeafModels, Networks, Regressors, first_leaves, storage_for
from regrow.forests.nonlinear.ridge import Data, SplitSettings
from regrow.forests.nonlinear.scaling import Scaling, tamed
from regrow.forests.nonlinear.tuning import ALPHAS, Choices, column_sets, leaf_sizes, tune
from regrow.forests.parallel import map_rows, map_trees, tree_seeds, writable
from regrow.precision import column_offsets

_COVERAGE = 0.9
# Rows are predicted this many at a time, to bound memory and stay in the processor's cache.
_ROWS_A_BLOCK = 2**15


class NonlinearForestRegressor(RegressorMixin, Forest):
    """A forest with a model in each leaf, for smooth quantities that a plain forest fits in steps.

    Parameters
    ----------
    n_estimators : the number of trees. Each sees a random four fifths of the rows, or all but its fold.
    max_depth : the most splits from root to leaf; None sets no limit.
    max_features : the columns tried at a split: a count, a share, "sqrt" or "log2".
    min_samples_leaf : the fewest rows in a leaf; None chooses on out-of-bag error.
    alpha : how firmly a node's slopes are held to its parent's; None chooses on out-of-bag error.
    leaf_model : "ridge", "linear" (least squares with no penalty), or any scikit-learn regressor.
    split : "residual" splits on what a node's model leaves over, "variance" on the target itself.
    softness : the width of soft splits, in standard deviations of the split column; 0 keeps them hard.

    Examples
    --------
    >>> import numpy as np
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

    leaves_: Leaves
    leaf_models_: LeafModels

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

    def fit(self, X: Any, y: Any, *, folds: Folds | None = None) -> Self:
        """Choose the settings that were not given, grow the trees and calibrate a 90% interval.

        With `folds`, a tree's out-of-bag rows are those that its fold leaves out.
        """
        self._validate_params()
        if self.softness and storage_for(self.leaf_model) is not Lines:
            raise InputError("Soft splits need ridge or linear leaves: set softness=0 or change leaf_model.")
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32], y_numeric=True)
        folds = self._start_folds(folds, len(X))
        self.offsets_ = column_offsets(X)
        data = self._standardise(self._as_readings(X), tamed(y.astype(np.float64)))
        self.collinear_pairs_ = collinear_pairs(data.readings)
        self._bags = Bags(tree_seeds(self.random_state, self.n_estimators), len(X), folds)
        self._grow(self._choose_plan(data))
        self._judge_out_of_bag(data)
        return self.calibrate_interval()

    def predict(self, X: Any) -> np.ndarray:
        """The mean of the trees' answers."""
        return self._predict_with_spread(X)[0]

    def predict_out_of_fold(self, X: Any, fold: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's prediction and spread from the trees that leave out its `fold`. Fold -1 asks all."""
        readings = self._readings(X)
        prediction, spread = np.empty((2, len(readings)))
        for rows, trees in self._by_fold(fold, len(readings)):
            prediction[rows], spread[rows] = self._answer(readings[rows], self._ensemble(trees))
        return prediction, spread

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
        return self._bags.left_out(tree)

    def predict_tree(self, tree: int, X: Any) -> np.ndarray:
        """One tree's own prediction."""
        return self._predict_with_spread(X, [tree])[0]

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
        storage: Any = Lines if "leaf_models_.slopes" in arrays else Networks
        self.leaf_models_ = storage(
            *(writable(arrays[f"leaf_models_.{name}"])[()] for name in storage._fields)
        )
        self._forget("oob_prediction_", "oob_score_", "collinear_pairs_")
        return super().restore(arrays)

    def _keep_first(self, n: int) -> None:
        super()._keep_first(n)
        self.leaves_ = first_leaves(self.leaves_, self.trees_.n_leaves)
        self.leaf_models_ = first_leaves(self.leaf_models_, self.trees_.n_leaves)
        self._forget("oob_prediction_", "oob_score_")

    def _standardise(self, readings: np.ndarray, y: np.ndarray) -> Data:
        self.scaling_, target = Scaling.of(readings), Scaling.of(y)
        self.target_centre_, self.target_scale_ = float(target.centres), float(target.scales)
        return Data(readings, target.standardise(y))

    def _choose_plan(self, data: Data) -> GrowthPlan:
        n_rows, width = data.readings.shape
        regressor = None if isinstance(self.leaf_model, str) else self.leaf_model
        alpha = 0 if self.leaf_model == "linear" else self.alpha
        choices = Choices(
            ALPHAS if alpha is None else [float(alpha)],
            [int(self.min_samples_leaf)] if self.min_samples_leaf else leaf_sizes(n_rows, self.leaf_model),
            column_sets(self.scaling_, self.collinear_pairs_),
        )
        settings = SplitSettings(
            int(self.max_depth or n_rows), how_many(self.max_features, width), self.split == "residual"
        )
        plan = GrowthPlan(data, self.scaling_, settings, regressor)
        return tune(plan, choices, self.n_estimators, int(self._bags.seeds[0]), self.n_jobs)

    def _grow(self, plan: GrowthPlan) -> None:
        self.alpha_, self.min_samples_leaf_ = plan.settings.alpha, plan.settings.min_leaf
        self.leaf_columns_, self.softness_ = plan.settings.columns, float(self.softness)
        grown = map_trees(grow_share, self.n_estimators, self.n_jobs, plan, self._bags)
        self.trees_, self.leaves_, self.leaf_models_ = Ensemble.joining([tree for tree, _ in grown])
        gains = np.maximum(np.sum([gains for _, gains in grown], axis=0), 0)
        self.feature_importances_ = gains / (gains.sum() or 1)

    def _judge_out_of_bag(self, data: Data) -> None:
        inputs = leaf_inputs(data.readings, self.scaling_, self.leaf_columns_)

        def tree_sums(tree: int, rows: np.ndarray) -> np.ndarray:
            return self._ensemble([tree]).sums(
                data.readings.take(rows, 0), inputs.take(rows, 0), self._widths()
            )

        answers, self._oob_errors = judge(tree_sums, self._bags, data.targets, self.n_jobs)
        self.oob_prediction_ = self.target_centre_ + self.target_scale_ * answers
        judged = ~np.isnan(answers)
        self.oob_score_ = r2_score(data.targets[judged], answers[judged]) if judged.sum() > 1 else np.nan

    def _check_remembers_training(self) -> None:
        check_is_fitted(self)
        if not hasattr(self, "oob_prediction_"):
            raise InputError(
                "A restored or shortened forest has no out-of-bag rows: use held-out rows, or fit it again."
            )

    def _ensemble(self, trees: np.ndarray | list[int] | None) -> Ensemble:
        return Ensemble(
            self.trees_ if trees is None else self.trees_.only(trees), self.leaves_, self.leaf_models_
        )

    def _widths(self) -> np.ndarray | None:
        return self.softness_ * self.scaling_.scales if self.softness_ else None

    def _predict_with_spread(self, X: Any, trees: list[int] | None = None) -> tuple[np.ndarray, np.ndarray]:
        return self._answer(self._readings(X), self._ensemble(trees))

    def _answer(self, readings: np.ndarray, ensemble: Ensemble) -> tuple[np.ndarray, np.ndarray]:
        def sums(block: np.ndarray) -> np.ndarray:
            return ensemble.sums(block, leaf_inputs(block, self.scaling_, self.leaf_columns_), self._widths())

        starts = range(0, max(len(readings), 1), _ROWS_A_BLOCK)
        blocks = [map_rows(sums, readings[start : start + _ROWS_A_BLOCK], self.n_jobs) for start in starts]
        answers, spreads = mean_and_spread(np.concatenate(blocks) / (len(ensemble.trees.starts) - 1))
        return self.target_centre_ + self.target_scale_ * answers, self.target_scale_ * spreads

    def _errors(self, X: Any, y: Any) -> np.ndarray:
        """Absolute errors, in spreads."""
        prediction, spread = self._predict_with_spread(X)
        y = column_or_1d(check_array(y, ensure_2d=False, ensure_min_samples=0, input_name="y"))
        check_consistent_length(prediction, y)
        return abs(y - prediction) / spread
