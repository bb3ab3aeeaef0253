"""Intervals, outlier scores and residual diagnosis."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1

from regrow import NonlinearForestRegressor
from regrow.errors import InputError
from regrow.forests.nonlinear.diagnosis import diagnose_residuals


def readings(rows, seed):
    """A smooth target that is ten times as noisy where the second column is high."""
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, (rows, 3))
    return X, np.sin(2 * X[:, 0]) + random.normal(size=rows) * np.where(X[:, 1] > 0, 0.5, 0.05)


X_NEW, Y_NEW = readings(5000, 1)


@pytest.fixture(scope="module")
def fitted():
    return NonlinearForestRegressor(random_state=0).fit(*readings(3000, 0))


@pytest.fixture
def forest(fitted):
    return copy.copy(fitted)


def inside(forest, y=Y_NEW):
    lower, upper = forest.predict_interval(X_NEW)
    return (lower <= y) & (y <= upper)


def test_the_interval_covers_nine_in_ten_and_is_wider_where_the_target_is_noisy(forest):
    assert inside(forest).mean() == pytest.approx(0.9, abs=0.02)
    lower, upper = forest.predict_interval(X_NEW)
    assert (upper - lower)[X_NEW[:, 1] > 0.3].mean() > 3 * (upper - lower)[X_NEW[:, 1] < -0.3].mean()


def test_out_of_bag_rows_calibrate_any_coverage(forest):
    assert inside(forest.calibrate_interval(coverage=0.5)).mean() == pytest.approx(0.5, abs=0.04)


def test_held_out_rows_restore_coverage_after_a_drift(forest):
    X, y = readings(2000, 2)
    assert inside(forest, Y_NEW + 0.2).mean() < 0.7
    forest.calibrate_interval(X, y + 0.2)
    assert inside(forest, Y_NEW + 0.2).mean() == pytest.approx(0.9, abs=0.02)


def test_too_few_calibration_rows_do_not_narrow_the_interval(forest):
    assert inside(forest.calibrate_interval(X_NEW[:2], forest.predict(X_NEW[:2]))).mean() > 0.85


@pytest.mark.parametrize(
    ("arguments", "message"), [({"coverage": 90}, "between 0 and 1"), ({"X": X_NEW}, "both X and y")]
)
def test_bad_calibration_is_refused(forest, arguments, message):
    with pytest.raises(InputError, match=message):
        forest.calibrate_interval(**arguments)


def test_the_outlier_score_is_the_error_in_half_widths(forest):
    lower, upper = forest.predict_interval(X_NEW)
    expected = abs(Y_NEW - forest.predict(X_NEW)) / ((upper - lower) / 2)
    np.testing.assert_allclose(forest.outlier_score(X_NEW, Y_NEW), expected)


def test_an_error_is_an_outlier_only_where_the_leaves_are_quiet(forest):
    assert 0 < np.mean(forest.outlier_score(X_NEW, Y_NEW) > forest.outlier_threshold_) < 0.015
    flagged = forest.outlier_score(X_NEW, Y_NEW + 0.5) > forest.outlier_threshold_
    assert flagged[X_NEW[:, 1] < -0.3].mean() > 0.75
    assert flagged[X_NEW[:, 1] > 0.3].mean() < 0.1


def diagnose(X, y, **settings):
    forest = NonlinearForestRegressor(30, random_state=0, **settings).fit(X[:1000], y[:1000])
    return diagnose_residuals(forest, X[:1000], y[:1000], X[1000:], y[1000:])


def test_a_plain_forest_leaves_structure_that_ridge_leaves_remove():
    X, y = make_friedman1(3200, noise=0.5, random_state=0)
    diagnosis = diagnose(pd.DataFrame(X).add_prefix("x"), pd.Series(y))
    assert diagnosis.plain_leaves_structure
    assert diagnosis.structure_removed
    assert diagnosis.remaining_structure < 0.1 * diagnosis.plain_structure


def test_a_forest_too_shallow_does_not_remove_it():
    diagnosis = diagnose(*make_friedman1(1600, noise=0.5, random_state=0), max_depth=1, split="residual")
    assert diagnosis.plain_leaves_structure
    assert not diagnosis.structure_removed


@pytest.mark.parametrize("noise", [0, 1])
def test_noise_or_a_constant_has_no_structure(noise):
    random = np.random.default_rng(0)
    diagnosis = diagnose(random.normal(size=(1600, 5)), noise * random.normal(size=1600))
    assert diagnosis.enough_rows
    assert not diagnosis.plain_leaves_structure


def test_too_few_rows_give_no_verdict():
    diagnosis = diagnose(*make_friedman1(1020, random_state=0))
    assert not diagnosis.enough_rows
    assert not diagnosis.plain_leaves_structure
