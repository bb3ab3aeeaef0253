"""The exported regression forest, run in onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from sklearn.datasets import make_friedman1
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor

from regrow import NonlinearForestRegressor, to_onnx
from regrow.errors import InputError
from regrow.export.profiles import DEFAULT, PROFILES
from regrow.export.regression import check_exportable

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = make_friedman1(600, 5, noise=0.3, random_state=0)
X_NEW = make_friedman1(301, 5, random_state=1)[0]


SOFT_TREES = [
    {"split": "oblique"},
    {"split": "oblique", "softness": 0.5},
    {"softness": 1, "alpha": 1e6},
    {"split": "soft"},
]


def fit(X=X, y=y, n_estimators=8, **settings):
    settings = {"split": "residual", "alpha": 2.0} | settings
    return NonlinearForestRegressor(n_estimators, random_state=0, **settings).fit(X, y)


def mlp(activation, *widths):
    return MLPRegressor(hidden_layer_sizes=widths, activation=activation, solver="lbfgs", max_iter=10)


def assert_parity(forest, rows, profile=DEFAULT, deviation=y.std()):  # noqa: B008
    model = to_onnx(forest, profile)
    onnx.checker.check_model(model)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    rows = rows.astype(np.float32 if session.get_inputs()[0].type == "tensor(float)" else np.float64)
    outputs = np.array(session.run(["prediction", "lower", "upper"], {"X": rows}))
    expected = np.array([forest.predict(rows), *forest.predict_interval(rows)])
    np.testing.assert_allclose(outputs, expected, rtol=0, atol=1e-4 * deviation, strict=True)


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("leaf_model", ["ridge", "linear", Ridge(), mlp("relu", 6)], ids=str)
@pytest.mark.parametrize("rows", [0, 1, 301])
def test_every_profile_matches_the_estimator(profile, leaf_model, rows):
    assert_parity(fit(n_estimators=2, leaf_model=leaf_model, min_samples_leaf=60), X_NEW[:rows], profile)


@pytest.mark.parametrize("settings", SOFT_TREES, ids=str)
def test_soft_trees_skewed_columns_and_gaps_match_in_every_profile(settings, run_elsewhere):
    def awkward(X):
        rows = np.c_[np.exp(5 * X[:, 0]), -np.exp(5 * X[:, 1]), X[:, 2:]].astype(np.float32)
        rows[::5, 0] = rows[::7, 3] = np.nan
        return rows

    forest, rows = fit(awkward(X), **settings), awkward(X_NEW)
    assert len(forest.logarithms_.columns) == 2
    rows[::11, 4], rows[1], rows[2] = np.nan, 3e38, -3e38
    for profile in PROFILES:
        assert_parity(forest, rows, profile)
    assert_parity(forest.first_trees(3), rows[:1])
    many, none = run_elsewhere(to_onnx(forest), [{"X": rows}, {"X": rows[:0]}])
    np.testing.assert_allclose(many["upper"], forest.predict_interval(rows)[1], atol=1e-4 * y.std())
    assert none["prediction"].shape == (0,)


def test_steep_slopes_on_nearly_equal_columns_match():
    def twins(X):
        return np.c_[X[:, 0], X[:, 0] + 1e-4 * X[:, 1]]

    assert_parity(fit(twins(X), 10 * X[:, 1], leaf_model="linear"), twins(X_NEW))


@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh"])
def test_deeper_networks_match(activation):
    assert_parity(fit(n_estimators=2, leaf_model=mlp(activation, 5, 3), min_samples_leaf=100), X_NEW)


@pytest.mark.parametrize(
    "change",
    [
        lambda X: 1e6 + 2 * X - 1,
        lambda X: X * [1e7, 1e-12, 1e25, 1, 1e-25],
        lambda X: np.column_stack([np.ones(len(X)), X, X]),
        lambda X: X[:, :1],
        lambda X: 0 * X,
    ],
    ids=["1e6 give or take 1", "scaled", "constant and duplicate", "one column", "single leaves"],
)
def test_awkward_columns_match(change):
    assert_parity(fit(change(X)), change(X_NEW))


def test_targets_near_a_billion_match():
    assert_parity(fit(X, y + 1e9), X_NEW)


def test_a_constant_target_matches():
    assert_parity(fit(X, 0 * y + 3), X_NEW, deviation=1e-6)


def test_readings_far_outside_the_training_range_match():
    assert_parity(fit(), np.random.default_rng(0).choice([-3e38, -50, 0.5, 50, 3e38], (200, 5)))


@pytest.mark.parametrize("profile", PROFILES)
def test_readings_at_a_threshold_and_a_step_either_side_match(profile):
    forest = fit(n_estimators=1)
    splits = forest.trees_.nodes[forest.trees_.nodes["leaf"] < 0]
    rows = np.random.default_rng(0).uniform(size=(3, 20, len(splits), 5)).astype(np.float32)
    for side, direction in enumerate([-np.inf, splits["threshold"], np.inf]):
        rows[side][:, np.arange(len(splits)), splits["feature"]] = np.nextafter(
            splits["threshold"], direction
        )
    assert_parity(forest, rows.reshape(-1, 5), profile)


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("leaf_model", ["ridge", mlp("relu", 4), mlp("tanh", 4), mlp("logistic", 4)], ids=str)
def test_other_runtimes_match(run_elsewhere, profile, leaf_model):
    forest, rows = fit(n_estimators=2, leaf_model=leaf_model), X_NEW.astype(np.float32)
    many, none = run_elsewhere(to_onnx(forest, profile), [{"X": rows}, {"X": rows[:0]}])
    np.testing.assert_allclose(many["upper"], forest.predict_interval(rows)[1], atol=1e-4 * y.std())
    assert none["prediction"].shape == (0,)


def test_the_file_carries_the_latest_calibration():
    assert_parity(fit().calibrate_interval(coverage=0.5), X_NEW)


@pytest.mark.parametrize("leaf_model", ["ridge", mlp("tanh", 4)], ids=str)
def test_a_restored_forest_exports_the_same_file(leaf_model):
    forest = fit(n_estimators=2, leaf_model=leaf_model)
    assert to_onnx(NonlinearForestRegressor().restore(forest.to_arrays())) == to_onnx(forest)


def test_a_ridge_leaf_costs_two_bytes_a_column_and_little_else():
    forest = fit(n_estimators=50, min_samples_leaf=2)
    assert to_onnx(forest, "compact").ByteSize() < len(forest.leaves_.low) * (2 * 5 + 26)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"leaf_model": GaussianProcessRegressor()}, "GaussianProcessRegressor leaves cannot be exported"),
        ({"leaf_model": KNeighborsRegressor()}, "KNeighborsRegressor leaves cannot be exported"),
    ],
)
def test_what_cannot_be_exported_is_refused_before_and_after_fitting(settings, message):
    with pytest.raises(InputError, match=message):
        check_exportable(NonlinearForestRegressor(**settings))
    with pytest.raises(InputError, match=message):
        to_onnx(fit(n_estimators=1, **settings))
