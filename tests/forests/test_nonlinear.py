"""The regression forest as an estimator."""

import io

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from benchmarks.datasets import read
from regrow import NonlinearForestRegressor
from regrow.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = make_friedman1(1000, 6, noise=0.3, random_state=0)
X_NEW, Y_NEW = make_friedman1(1000, 6, noise=0.3, random_state=1)
MLP = MLPRegressor(hidden_layer_sizes=(8,), activation="tanh", solver="lbfgs", max_iter=40)


def fit(X=X, y=y, n_estimators=30, weights=None, **settings):
    return NonlinearForestRegressor(n_estimators, random_state=0, **settings).fit(X, y, weights)


def error(forest, X=X_NEW):
    return rmse(Y_NEW, forest.predict(X))


@pytest.fixture(scope="module")
def forest():
    return fit()


@pytest.fixture(scope="module")
def plain_error():
    return error(RandomForestRegressor(30, random_state=0).fit(X, y))


def test_halves_a_random_forests_error_on_a_smooth_target(forest, plain_error):
    assert error(forest) < 0.5 * plain_error


def test_residual_splits_beat_variance_splits_which_beat_a_random_forest(forest, plain_error):
    assert error(forest) < error(fit(split="variance")) < plain_error


@pytest.mark.parametrize(
    "leaf_model",
    [
        "linear",
        Ridge(),
        MLP,
        GaussianProcessRegressor(RBF(3.0), alpha=0.01, optimizer=None),
        make_pipeline(PolynomialFeatures(2), Ridge(0.1)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_leaves_beat_a_random_forest(leaf_model, plain_error):
    assert error(fit(n_estimators=5, leaf_model=leaf_model)) < 0.8 * plain_error


def test_weighted_neighbours_beat_constant_leaves():
    neighbours = fit(n_estimators=5, leaf_model=KNeighborsRegressor(weights="distance"))
    assert error(neighbours) < 0.7 * error(fit(n_estimators=5, leaf_model=DummyRegressor()))


def test_noise_brings_a_firmer_penalty_and_larger_leaves():
    clean = fit(*make_friedman1(1500, noise=0.01, random_state=0))
    noisy = fit(*make_friedman1(1500, noise=10, random_state=0))
    assert noisy.alpha_ > clean.alpha_
    assert noisy.min_samples_leaf_ > clean.min_samples_leaf_


def test_a_wild_target_does_not_spoil_the_forest():
    settings = {"split": "residual", "alpha": 2, "min_samples_leaf": 8}
    assert error(fit(y=np.r_[1e6, -9999, y[2:]], **settings)) < 1.5 * error(fit(**settings))


def test_rows_that_drift_bring_a_firmer_penalty_than_the_same_rows_shuffled():
    X, y = make_friedman1(2000, 5, noise=2, random_state=0)
    clock = np.linspace(0, 1, len(y))
    X, y = np.column_stack([X, clock]), y + 5 * np.sin(12 * clock)
    order = np.random.default_rng(0).permutation(len(y))
    assert fit(X, y).alpha_ > fit(X[order], y[order]).alpha_


def test_given_settings_are_kept_and_reproduce_the_automatic_forest(forest):
    again = fit(**forest.chosen_params_)
    np.testing.assert_array_equal(again.predict(X_NEW), forest.predict(X_NEW))
    given = fit(alpha=0.123, min_samples_leaf=37)
    assert (given.alpha_, given.min_samples_leaf_) == (0.123, 37)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_do_not_change_the_forest(forest, backend):
    with joblib.parallel_config(backend, **({"max_nbytes": 1} if backend == "loky" else {})):
        shared = fit(n_jobs=2)
    np.testing.assert_array_equal(shared.predict_interval(X_NEW), forest.predict_interval(X_NEW))
    np.testing.assert_array_equal(shared.feature_importances_, forest.feature_importances_)


def test_random_leaf_models_follow_the_forests_seed():
    one, other = (fit(n_estimators=2, leaf_model=MLP, n_jobs=jobs).predict(X_NEW) for jobs in (1, 2))
    np.testing.assert_allclose(one, other, rtol=1e-12)


def test_out_of_bag_predictions_come_from_the_trees_that_left_each_row_out(forest):
    answers = np.array([forest.predict_tree(tree, X) for tree in range(30)])
    unseen = np.array([forest.out_of_bag(tree) for tree in range(30)])
    np.testing.assert_allclose(answers.mean(axis=0), forest.predict(X))
    judged = unseen.any(axis=0)
    expected = np.average(answers[:, judged], weights=unseen[:, judged], axis=0)
    np.testing.assert_allclose(forest.oob_prediction_[judged], expected)
    assert forest.oob_score_ == pytest.approx(r2_score(y[judged], expected))


def test_out_of_bag_rows_are_truly_unseen():
    noise = np.random.default_rng(0).normal(size=len(X))
    forest = fit(X, noise, min_samples_leaf=1, alpha=1)
    assert forest.score(X, noise) > 0.7
    assert forest.oob_score_ < 0


def test_importance_credits_linear_and_curved_effects_but_not_noise(forest):
    importances = forest.feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances[:5].min() > 5 * importances[5] >= 0


def test_collinear_pairs_are_reported_and_noisy_copies_leave_the_leaf_models():
    copies = np.random.default_rng(0).normal(-X[:, [3]], 0.03, (len(X), 12))
    forest = fit(np.hstack([X, copies]), split="residual", alpha=0.01, min_samples_leaf=8)
    assert forest.collinear_pairs_[0] == (3, 6, pytest.approx(np.corrcoef(X[:, 3], copies[:, 0])[0, 1]))
    assert len(forest.collinear_pairs_) == 13 * 12 // 2
    assert set(range(5)) <= set(forest.leaf_columns_)
    assert len(forest.leaf_columns_) < 15


def test_a_collinear_column_stays_when_the_difference_is_the_signal():
    outlet = X[:, 0] + 0.05 * X[:, 1]
    forest = fit(np.column_stack([X[:, 0], outlet]), X[:, 1])
    assert [pair[:2] for pair in forest.collinear_pairs_] == [(0, 1)]
    assert forest.leaf_columns_.tolist() == [0, 1]


@pytest.mark.parametrize(
    "change",
    [
        lambda X: np.column_stack([X, np.full(len(X), 0.1), np.zeros(len(X))]),
        lambda X: np.column_stack([X, X]),
        lambda X: X * [1e7, 1e-12, 1e25, 1, 1e-25, 1e3],
        lambda X: X + 1e6,
    ],
    ids=["constant", "duplicate", "scaled", "far from zero"],
)
def test_awkward_columns_do_no_harm(forest, change):
    assert error(fit(change(X)), change(X_NEW)) < 1.1 * error(forest)


def test_a_wild_training_reading_does_little_harm(forest):
    glitched = X.copy()
    glitched[[10, 500], [3, 0]] = 1e9, -9999
    assert error(fit(glitched)) < 1.3 * error(forest)


def test_a_wild_target_spares_most_predictions(forest):
    glitched = y.copy()
    glitched[10] = 1e6
    errors, usual = (abs(each.predict(X_NEW) - Y_NEW) for each in (fit(X, glitched), forest))
    assert np.median(errors) < 2 * np.median(usual)


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-20, 0), (1e20, 0)])
def test_the_targets_units_do_not_matter(forest, scale, shift):
    prediction = (fit(X, y * scale + shift).predict(X_NEW) - shift) / scale
    assert rmse(Y_NEW, prediction) == pytest.approx(error(forest), rel=0.05)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"leaf_model": "linear"},
        {"leaf_model": Ridge()},
        {"split": "oblique", "softness": 0.5},
        {"split": "soft"},
    ],
)
def test_readings_far_outside_the_training_range_get_bounded_predictions(settings):
    wild = np.random.default_rng(0).choice([-1e300, -1e6, 0.5, 1e6, 1e300], (200, 6))
    prediction = fit(n_estimators=5, **settings).predict(wild)
    assert (y.min() - np.ptp(y) <= prediction).all()
    assert (prediction <= y.max() + np.ptp(y)).all()


def test_a_skewed_column_is_read_through_its_logarithm_too():
    def aged(X):
        return np.c_[np.exp(6 * X[:, 3]), X[:, 4]], X[:, 3] + X[:, 4]

    (rows, targets), (new_rows, new_targets) = aged(X), aged(X_NEW)
    stumps = {"max_depth": 1, "split": "residual"}
    ridge, linear = (fit(rows, targets, leaf_model=model, **stumps) for model in ("ridge", "linear"))
    assert rmse(new_targets, ridge.predict(new_rows)) < 0.6 * rmse(new_targets, linear.predict(new_rows))


def test_idle_columns_are_left_out_but_a_rare_category_is_kept():
    rows, targets = make_friedman1(6000, 40, noise=0.3, random_state=0)
    rows[:, 39] = np.arange(len(rows)) % 499 == 0
    forest = fit(rows, targets + 5 * rows[:, 39], 10, split="residual", alpha=2, min_samples_leaf=8)
    assert {0, 1, 2, 3, 4, 39} <= set(forest.leaf_columns_)
    assert len(forest.leaf_columns_) < 30


def test_weights_decide_between_rows_that_disagree_and_light_rows_still_teach():
    rows, is_heavy = np.vstack([X, X[X[:, 5] < 0.3]]), np.arange(len(X) + np.sum(X[:, 5] < 0.3)) >= len(X)
    forest = fit(rows, np.r_[y, y[X[:, 5] < 0.3] + 10], weights=np.where(is_heavy, 100, 1))
    misses = forest.predict(X_NEW) - Y_NEW
    assert np.median(misses[X_NEW[:, 5] < 0.25]) == pytest.approx(10, abs=0.5)
    assert np.median(abs(misses[X_NEW[:, 5] > 0.5])) < 1


def test_rows_without_weight_change_nothing_and_are_out_of_every_bag(forest):
    weighted = fit(np.vstack([X_NEW, X]), np.r_[-Y_NEW, y], weights=np.repeat([0, 3], len(y)))
    np.testing.assert_array_equal(weighted.predict_interval(X_NEW), forest.predict_interval(X_NEW))
    np.testing.assert_allclose(weighted.oob_prediction_, np.r_[forest.predict(X_NEW), forest.oob_prediction_])
    assert weighted.out_of_bag(0)[: len(y)].all()


def test_leaves_that_take_no_weights_say_so():
    with pytest.raises(InputError, match="KNeighborsRegressor leaves take no sample_weight"):
        fit(leaf_model=KNeighborsRegressor(), weights=y)


@pytest.mark.parametrize(
    ("settings", "unseen"),
    [
        ({}, 0.2),
        ({"max_samples": 0.5}, 0.5),
        ({"bootstrap": True}, np.exp(-1)),
        ({"bootstrap": True, "max_samples": 500}, np.exp(-0.5)),
    ],
)
def test_a_tree_draws_the_rows_asked_for(settings, unseen):
    forest = fit(n_estimators=2, split="residual", alpha=1, min_samples_leaf=20, **settings)
    assert forest.out_of_bag(1).mean() == pytest.approx(unseen, abs=0.03)


def test_the_out_of_bag_score_takes_a_metric(forest):
    assert fit(oob_score=rmse).oob_score_ == pytest.approx(rmse(y, forest.oob_prediction_))


def test_a_gap_is_learned_from_and_credited_to_its_column():
    def with_gaps(X, y):
        missing = np.arange(len(y)) % 4 == 0
        return np.c_[X[:, :5], np.where(missing, np.nan, X[:, 5])], y + 10 * missing

    forest = fit(*with_gaps(X, y))
    assert forest.score(*with_gaps(X_NEW, Y_NEW)) > 0.98
    assert forest.feature_importances_.argmax() == 5


def test_a_rare_category_is_learned():
    rare = np.zeros((20_000, 1))
    rare[np.random.default_rng(0).choice(len(rare), 12, replace=False)] = 1
    prediction = fit(rare, 5 * rare[:, 0], n_estimators=10).predict([[0], [1]])
    np.testing.assert_allclose(prediction, [0, 5], atol=0.5)


@pytest.mark.parametrize("rows", [1, 2, 3, 25])
def test_tiny_and_constant_data(rows):
    forest = fit(np.ones((rows, 2)), np.full(rows, 7.0))
    lower, upper = forest.predict_interval([[0, 3]])
    assert forest.predict([[0, 3]]) == 7
    assert 6.99 < lower < 7 < upper < 7.01


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"leaf_model": "linear"},
        {"leaf_model": MLP},
        {"split": "oblique", "softness": 0.5},
        {"split": "soft"},
    ],
)
def test_arrays_restore_the_same_forest_without_pickle(settings):
    frame = pd.DataFrame(X + 1e6, columns=list("abcdef"))
    forest, file = fit(frame, n_estimators=3, **settings), io.BytesIO()
    np.savez(file, **forest.to_arrays())
    restored = NonlinearForestRegressor().restore(np.load(io.BytesIO(file.getvalue()), allow_pickle=False))
    np.testing.assert_array_equal(restored.predict_interval(frame), forest.predict_interval(frame))
    assert restored.outlier_threshold_ == forest.outlier_threshold_
    with pytest.raises(InputError, match="no out-of-bag rows"):
        restored.calibrate_interval()


def test_leaves_that_are_not_arrays_refuse_to_be_saved_as_arrays():
    with pytest.raises(InputError, match="DummyRegressor leaves cannot be saved"):
        fit(n_estimators=1, leaf_model=DummyRegressor()).to_arrays()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"leaf_model": "lasso"}, "leaf_model"),
        ({"alpha": -1}, "alpha"),
        ({"split": "gini"}, "split"),
        ({"min_samples_leaf": 0}, "min_samples_leaf"),
        ({"split": "soft", "leaf_model": MLP}, "leave out leaf_model"),
        ({"softness": 2}, "softness"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        fit(**settings)


@pytest.mark.parametrize("name", ["concrete", "airfoil", "kin8nm"])
def test_beats_a_random_forest_on_public_data(public_data, name):
    table = read(public_data, name).sample(1000, random_state=0).to_numpy()
    train, test = table[:700], table[700:]
    ours, theirs = (
        rmse(test[:, -1], kind(random_state=0).fit(train[:, :-1], train[:, -1]).predict(test[:, :-1]))
        for kind in (NonlinearForestRegressor, RandomForestRegressor)
    )
    assert ours < theirs
