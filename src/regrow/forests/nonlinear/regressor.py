"""The regression forest's estimator."""

from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils._param_validation import HasMethods, Interval, RealNotInt, StrOptions
from sklearn.utils.validation import (
    _check_sample_weight,
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    has_fit_parameter,
)

from regrow.errors import InputError
from regrow.forests.base import Forest
from regrow.forests.counts import at_least
from regrow.forests.folds import Folds, check_trees_have_rows
from regrow.forests.gaps import Gaps
from regrow.forests.nonlinear.answers import Leaves, Lines
from regrow.forests.nonlinear.bagging import Bags, judge, runs_as_folds
from regrow.forests.nonlinear.collinear import collinear_pairs
from regrow.forests.nonlinear.ensemble import Ensemble
from regrow.forests.nonlinear.inputs import Inputs, Logarithms
from regrow.forests.nonlinear.intervals import Calibration, mean_and_spread
from regrow.forests.nonlinear.models import LeafModels, Networks, Regressors, first_leaves, storage_for
from regrow.forests.nonlinear.pilots import Training
from regrow.forests.nonlinear.planting import plant_hard_trees, plant_soft_trees
from regrow.forests.nonlinear.ridge import Data
from regrow.forests.nonlinear.scaling import Scaling, in_blocks, narrowed, tamed
from regrow.forests.nonlinear.soft import SoftTrees
from regrow.forests.nonlinear.tuning import ALPHAS, SOFTNESSES, Options, column_counts, leaf_sizes, tune
from regrow.forests.nonlinear.views import Rules
from regrow.forests.parallel import map_rows, tree_seeds, writable
from regrow.forests.traversal import find_leaves

_COVERAGE = 0.9
_UNBOUNDED = 2**40
_LIGHTEST = 1e-9  # of the heaviest row's weight: sums over rows could not tell anything less from zero
_COUNT, _SHARE = Interval(Integral, 1, None, closed="left"), Interval(RealNotInt, 0, 1, closed="right")


class NonlinearForestRegressor(RegressorMixin, Forest):
    """A forest with a model in each leaf, for smooth quantities that a plain forest fits in steps.

    Parameters
    ----------
    n_estimators : the number of trees. Each sees a random four fifths of the rows, or all but its fold.
    max_depth, max_leaf_nodes : the most splits from root to leaf, and the most leaves in a tree.
    max_features : the columns tried at a split: a count, a share, "sqrt" or "log2".
    max_columns : how many of the best columns the trees use at all; None chooses on out-of-bag error.
    min_samples_split : the fewest rows in a node that is split, as a count or a share.
    min_samples_leaf : the fewest rows in a leaf, as a count or a share; None chooses on out-of-bag error.
    alpha : how firmly a node's slopes are held to its parent's; None chooses on out-of-bag error.
    leaf_model : "ridge", "linear" (least squares with no penalty), or any scikit-learn regressor.
    split : "residual" splits one column, on what a node's model leaves over, and "variance" on the target
        itself. "oblique" also splits along learned combinations of columns. "soft" shares each row between
        both branches, and trains splits and leaves by gradient. "auto" chooses "residual" or "oblique".
    softness : the share, from 0 to 1, of a soft tree's answer that each hard tree starts from. None chooses
        it if `split` is "auto", and otherwise means 0.
    bootstrap, max_samples : whether a tree draws its rows with replacement, and how many it draws.
    oob_score : a metric for `oob_score_` in place of R². The score is always worked out.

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
        "n_estimators": [_COUNT],
        "max_depth": [_COUNT, None],
        "max_columns": [_COUNT, None],
        "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
        "max_features": [_COUNT, _SHARE, StrOptions({"sqrt", "log2"}), None],
        "min_samples_split": [Interval(Integral, 2, None, closed="left"), _SHARE],
        "min_samples_leaf": [_COUNT, Interval(RealNotInt, 0, 1, closed="neither"), None],
        "alpha": [Interval(Real, 0, None, closed="left"), None],
        "leaf_model": [StrOptions({"ridge", "linear"}), HasMethods(["fit", "predict"])],
        "split": [StrOptions({"auto", "residual", "variance", "oblique", "soft"})],
        "softness": [Interval(Real, 0, 1, closed="both"), None],
        "bootstrap": ["boolean"],
        "max_samples": [_COUNT, _SHARE, None],
        "oob_score": ["boolean", callable],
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
        "logarithms_": Logarithms,
        "soft_trees_": SoftTrees,
        "split_": str,
        "alpha_": float,
        "min_samples_leaf_": int,
        "feature_importances_": np.ndarray,
    }
    _saved_if_set: ClassVar[dict[str, type]] = Forest._saved_if_set | {"max_columns_": int}

    n_outputs_ = 1

    soft_trees_: SoftTrees
    leaves_: Leaves
    leaf_models_: LeafModels

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        max_features: float | str | None = 1.0,
        min_samples_leaf: float | None = None,
        alpha: float | None = None,
        leaf_model: Any = "ridge",
        split: str = "auto",
        softness: float | None = None,
        min_samples_split: float = 2,
        max_leaf_nodes: int | None = None,
        max_columns: int | None = None,
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = True,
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
        self.min_samples_split = min_samples_split
        self.max_leaf_nodes = max_leaf_nodes
        self.max_columns = max_columns
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, folds: Folds | None = None) -> Self:
        """Choose the settings that were not given, grow the trees and calibrate a 90% interval.

        With `folds`, a tree's out-of-bag rows are those that its fold leaves out.
        """
        self._validate_params()
        X, y = self._validated(X, y, y_numeric=True)
        weights, folds = self._row_weights(sample_weight, X), self._start_folds(folds, len(X))
        self._counted, uncounted = weights > 0, X[weights == 0]
        if len(uncounted):
            X, y, weights = X[self._counted], y[self._counted], weights[self._counted]
            if folds is not None:
                folds = Folds(folds.total, folds.left_out[self._counted])
                check_trees_have_rows(folds.left_out, folds.total, self.n_estimators)
        data = self._standardise(self._learn_readings(X), tamed(y.astype(np.float64)), weights)
        seeds = tree_seeds(self.random_state, self.n_estimators)
        self._grow(data, Bags(seeds, len(y), folds, bool(self.bootstrap), self.max_samples))
        self._judge_out_of_bag(data, y, self._as_readings(uncounted))
        return self.calibrate_interval()

    def predict(self, X: Any) -> np.ndarray:
        """The mean of the trees' answers."""
        return self._predict_with_spread(X)[0]

    def predict_out_of_fold(self, X: Any, fold: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's prediction and spread from the trees that leave out its `fold`. Fold -1 asks all."""
        readings = self._readings(X)
        prediction, spread = np.empty((2, len(readings)))
        for rows, trees in self._by_fold(fold, len(readings)):
            prediction[rows], spread[rows] = self._answer(readings[rows], trees)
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

    @property
    def softness_(self) -> float:
        """The share of a soft tree's answer that each tree starts from."""
        return float(self.soft_trees_.share)

    @property
    def chosen_params_(self) -> dict[str, Any]:
        """The parameters that `fit` can choose, as it set them. Given these, another fit is quicker."""
        chosen: dict[str, Any] = {"alpha": self.alpha_, "min_samples_leaf": self.min_samples_leaf_}
        chosen |= {"split": self.split_, "softness": self.softness_}
        return ({} if self.split_ == "soft" else chosen) | {
            "max_columns": getattr(self, "max_columns_", None)
        }

    def apply(self, X: Any) -> np.ndarray:
        """The number of the leaf that each row reaches in each tree: in a soft tree, its likeliest."""
        readings = self._readings(X)
        leaves = np.empty((len(readings), self._n_trees), np.int32)
        for trees, compared, _ in self._by_soft_tree(readings, np.arange(self._n_trees)):
            leaves[:, trees] = find_leaves(self.trees_.only(trees), compared)
        return leaves

    def inputs_of(self, columns: np.ndarray) -> Inputs:
        """What the leaf models, or the soft trees, make of the readings that they use."""
        return Inputs.of(self.scaling_, self.logarithms_).only(columns)

    def out_of_bag(self, tree: int) -> np.ndarray:
        """The mask of training rows that this tree did not see."""
        self._check_remembers_training()
        unseen = ~self._counted
        unseen[self._counted] = self._bags.left_out(tree)
        return unseen

    def predict_tree(self, tree: int, X: Any) -> np.ndarray:
        """One tree's own prediction."""
        return self._answer(self._readings(X), np.array([tree]))[0]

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
        # A forest from before gaps, logarithms and soft trees has none of them.
        absent: dict[str, Any] = {"logarithms_": Logarithms.none(), "soft_trees_": SoftTrees.none()}
        for name, value in absent.items():
            arrays = {f"{name}.{field}": np.asarray(part) for field, part in value._asdict().items()} | arrays
        arrays = {"split_": np.asarray("variance" if self.split == "variance" else "residual")} | arrays
        return super().restore(Gaps.unflagged_arrays(arrays["scaling_.centres"]) | arrays)

    def _keep_first(self, n: int) -> None:
        super()._keep_first(n)
        self.leaves_ = first_leaves(self.leaves_, self.trees_.n_leaves)
        self.leaf_models_ = first_leaves(self.leaf_models_, self.trees_.n_leaves)
        self.soft_trees_ = self.soft_trees_._replace(weights=self.soft_trees_.weights[:n].copy())
        self._forget("oob_prediction_", "oob_score_")

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.split == "soft" and not (self.leaf_model == "ridge" and self.softness in (None, 1)):
            raise InputError(
                'split="soft" trains lines of its own in the leaves: leave out leaf_model and softness.'
            )

    def _row_weights(self, sample_weight: Any, X: np.ndarray) -> np.ndarray:
        weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
        if not weights.any():
            raise InputError("Every sample weight is zero: give some rows a weight above zero.")
        model = self.leaf_model
        if np.ptp(weights[weights > 0]) and not (
            isinstance(model, str) or has_fit_parameter(model, "sample_weight")
        ):
            raise InputError(f"{type(model).__name__} leaves take no sample_weight: use another leaf_model.")
        return weights / weights.max()

    def _standardise(self, readings: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Data:
        self.scaling_, target = Scaling.of(readings), Scaling.of(y)
        self.target_centre_, self.target_scale_ = float(target.centres), float(target.scales)
        has_lines = self.leaf_model == "ridge"  # only a penalty keeps a column and its logarithm apart
        self.logarithms_ = Logarithms.of(readings, self.scaling_) if has_lines else Logarithms.none()
        return Data(readings, target.standardise(y), np.sqrt(weights.clip(_LIGHTEST)))

    def _training(self, data: Data, bags: Bags) -> Training:
        pairs = collinear_pairs(data.readings)
        self.collinear_pairs_ = [pair for pair in pairs if pair[1] < self.n_features_in_]
        rules = Rules(
            int(self.max_depth or _UNBOUNDED),
            int(self.max_leaf_nodes or _UNBOUNDED),
            at_least(self.min_samples_split, bags.n_rows),
            self.max_features,
            self.split != "variance",
            None if isinstance(self.leaf_model, str) else self.leaf_model,
        )
        return Training(
            data, Inputs.of(self.scaling_, self.logarithms_), pairs, rules, bags.seeds, self.n_jobs
        )

    def _options(self, bags: Bags, width: int) -> Options:
        """Pilots have the kernel's own lines in their leaves, so they say little about any other model."""
        is_own = isinstance(self.leaf_model, str)
        chooses, n_rows = self.split == "auto" and is_own, bags.n_rows
        alpha = 0 if self.leaf_model == "linear" else self.alpha
        leaf = at_least(self.min_samples_leaf, n_rows) if self.min_samples_leaf else None
        counts = column_counts(width) if storage_for(self.leaf_model) is Lines else [width]
        return Options(
            ALPHAS if alpha is None else [float(alpha)],
            [leaf] if leaf else leaf_sizes(n_rows, bags.draws, self.leaf_model),
            [min(int(self.max_columns), width)] if self.max_columns else counts,
            [False, True] if chooses else [self.split == "oblique"],
            SOFTNESSES if chooses and self.softness is None else [float(self.softness or 0)],
        )

    def _grow(self, data: Data, bags: Bags) -> None:
        training = self._training(data, bags)
        options = self._options(bags, len(training.columns))
        choice, pilots = tune(training, options, bags.folds)
        self.alpha_, self.min_samples_leaf_, self.max_columns_ = (
            choice.alpha,
            choice.min_leaf,
            choice.n_columns,
        )
        self.split_ = self.split if self.split != "auto" else "oblique" if choice.oblique else "residual"
        # Whatever is learned from the targets is learned once for each fold, so that evidence stays honest.
        needs_folds = choice.needs_soft_trees or choice.n_columns < len(training.columns)
        if needs_folds and bags.folds is None:
            bags = bags._replace(folds=runs_as_folds(bags.n_rows))
        if self.split == "soft":
            columns = (
                [fold.best_columns(choice.n_soft_columns) for fold in pilots.folds]
                if needs_folds
                else [training.columns]
            )
            rules = training.rules._replace(min_leaf=choice.min_leaf if self.min_samples_leaf else 1)
            self.leaf_columns_, planted = (
                np.arange(0),
                plant_soft_trees(training._replace(rules=rules), columns, bags),
            )
        else:
            views = pilots.views(choice) if needs_folds else [pilots.folds[0].view(choice)]
            self.leaf_columns_ = np.unique(np.concatenate([view.leaf_columns for view in views]))
            training = training._replace(rules=choice.applied_to(training.rules))
            planted = plant_hard_trees(training, views, self.inputs_of(self.leaf_columns_), bags)
        (self.trees_, self.leaves_, self.leaf_models_), self.soft_trees_, gains = planted
        gains = self._by_column(np.maximum(gains, 0))
        self.feature_importances_, self._bags = gains / (gains.sum() or 1), bags

    def _judge_out_of_bag(self, data: Data, y: np.ndarray, uncounted: np.ndarray) -> None:
        """Rows without weight are out of every tree's bag, but have no say in the score or the interval."""
        answers, self._oob_errors = judge(self._sums, self._bags, data, self.split_ != "soft")
        answers, judged = self.target_centre_ + self.target_scale_ * answers, ~np.isnan(answers)
        self.oob_prediction_ = np.empty(len(self._counted))
        self.oob_prediction_[self._counted] = answers
        self.oob_prediction_[~self._counted] = self._answer(uncounted, np.arange(self._n_trees))[0]
        metric = self.oob_score if callable(self.oob_score) else r2_score
        self.oob_score_ = float(metric(tamed(y)[judged], answers[judged])) if judged.sum() > 1 else np.nan

    def _check_remembers_training(self) -> None:
        check_is_fitted(self)
        if not hasattr(self, "oob_prediction_"):
            raise InputError(
                "A restored or shortened forest has no out-of-bag rows: use held-out rows, or fit it again."
            )

    def _by_soft_tree(
        self, readings: np.ndarray, trees: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The trees that share each soft tree, the table that their splits compare, and where they start."""
        soft = self.soft_trees_
        inputs, owners = self.inputs_of(soft.columns).read(readings), trees % len(soft.weights)
        for owner in np.unique(owners):
            compared = (
                np.hstack([readings, soft.directions(owner, inputs)]) if soft.n_directions else readings
            )
            yield trees[owners == owner], compared, soft.starts(owner, inputs)

    def _sums(self, readings: np.ndarray, trees: np.ndarray) -> np.ndarray:
        """For each row, these trees' answers, squared answers and noise, each added up."""
        ensemble, leaf_inputs = (
            Ensemble(self.trees_, self.leaves_, self.leaf_models_),
            self.inputs_of(self.leaf_columns_),
        )

        def sums(block: np.ndarray) -> np.ndarray:
            totals, inputs = np.zeros((len(block), 3)), leaf_inputs.read(block)
            for group, compared, starts in self._by_soft_tree(block, trees):
                own = ensemble.only(group).sums(compared, inputs)
                own[:, 1] += starts * (2 * own[:, 0] + len(group) * starts)
                own[:, 0] += len(group) * starts
                totals += own
            return totals

        return map_rows(partial(in_blocks, sums), readings, self.n_jobs)

    def _predict_with_spread(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        return self._answer(self._readings(X), np.arange(self._n_trees))

    def _answer(self, readings: np.ndarray, trees: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        answers, spreads = mean_and_spread(self._sums(readings, trees) / len(trees))
        return self.target_centre_ + self.target_scale_ * answers, self.target_scale_ * spreads

    def _errors(self, X: Any, y: Any) -> np.ndarray:
        """Absolute errors, in spreads."""
        prediction, spread = self._predict_with_spread(X)
        y = column_or_1d(check_array(y, ensure_2d=False, ensure_min_samples=0, input_name="y"))
        check_consistent_length(prediction, y)
        return abs(y - prediction) / spread
