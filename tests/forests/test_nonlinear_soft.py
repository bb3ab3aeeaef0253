"""Soft trees against brute force, and the oblique splits that they lend."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import root_mean_squared_error as rmse

from regrow import NonlinearForestRegressor
from regrow.forests.explain import row_reasons, tree_rules
from regrow.forests.folds import Folds
from regrow.forests.nonlinear import descent
from regrow.forests.nonlinear.soft import soft_answers

RANDOM = np.random.default_rng(0)
X, X_NEW = RANDOM.uniform(-1, 1, (2, 1000, 7))


def slanted(X):
    return np.sin(2 * X[:, :6].sum(axis=1))


def fit(X=X, y=None, folds=None, **settings):
    return NonlinearForestRegressor(10, random_state=0, **settings).fit(
        X, slanted(X) if y is None else y, folds=folds
    )


def error(forest):
    return rmse(slanted(X_NEW), forest.predict(X_NEW))


def by_hand(weights, inputs, node=0):
    sums = weights[node, 0] + inputs @ weights[node, 1:]
    if node >= len(weights) // 2:
        return sums
    low, high = (by_hand(weights, inputs, 2 * node + side) for side in (1, 2))
    return expit(-sums) * low + expit(sums) * high


@pytest.fixture(scope="module")
def forests():
    return {split: fit(split=split) for split in ("residual", "oblique", "soft", "auto")}


def test_a_row_is_shared_between_branches_by_a_sigmoid():
    weights = np.random.default_rng(0).normal(0, 3, (15, 8)).astype(np.float32)
    np.testing.assert_allclose(soft_answers(weights, X), by_hand(weights.astype(float), X), atol=1e-4)


def test_the_gradient_on_splits_and_leaves_is_that_of_the_squared_error():
    state = descent.Descent.starting(10, 8)
    state.values[:] = values = np.random.default_rng(0).normal(0, 0.3, (10, 8))
    inputs, targets = X[: descent.BATCH].astype(np.float32), slanted(X[: descent.BATCH])

    def loss(values):
        lines = values[3:]
        leaves = [lines[0] + lines[(leaf - 1) // 2] + lines[leaf] for leaf in range(3, 7)]
        return np.mean((by_hand(np.vstack([values[:3], leaves]), inputs) - targets) ** 2) / 2

    weights, order = np.zeros((7, 8), np.float32), np.arange(descent.BATCH)[None]
    descent.train(weights, state, descent.Batch.sized_for(weights), inputs, targets, order, np.inf)
    expected = [
        (loss(values + step) - loss(values - step)) / 2e-5 for step in 1e-5 * np.eye(80).reshape(80, 10, 8)
    ]
    np.testing.assert_allclose(state.gradients.ravel(), expected, atol=1e-5)


@pytest.mark.parametrize("split", ["oblique", "soft", "auto"])
def test_a_slanted_wave_is_learned_far_better_than_by_single_columns(forests, split):
    assert error(forests[split]) < 0.5 * error(forests["residual"])
    assert forests[split].feature_importances_[:6].min() > 5 * forests[split].feature_importances_[6]


def test_the_choice_follows_the_evidence(forests):
    assert forests["auto"].split_ == "oblique" or forests["auto"].softness_ > 0
    assert (forests["oblique"].split_, forests["oblique"].softness_) == ("oblique", 0)
    steps = fit(y=np.floor(3 * X[:, 0]) % 2 + (X[:, 1] > 0.5))
    assert (steps.split_, steps.softness_) == ("residual", 0)


def test_oblique_splits_are_hard_and_soft_ones_smooth(forests):
    line = np.linspace(-0.5, 0.5, 5000)[:, None] * np.ones(7)
    hard, soft = (abs(np.diff(forests[split].predict_tree(0, line))).max() for split in ("oblique", "soft"))
    assert soft < 0.01 < hard


@pytest.mark.parametrize("split", ["oblique", "soft"])
def test_intervals_leaves_and_explanations_work(forests, split):
    forest = forests[split]
    lower, upper = forest.predict_interval(X_NEW)
    assert 0.87 < np.mean((lower <= slanted(X_NEW)) & (slanted(X_NEW) <= upper)) < 0.995
    assert len(np.unique(forest.apply(X)[:, -1])) > 4
    assert tree_rules(forest, 0, 2, X)
    assert row_reasons(forest, X[0], X)[0].column < 6


@pytest.mark.parametrize("settings", [{"split": "oblique", "softness": 1}, {"split": "soft"}, {}], ids=str)
@pytest.mark.parametrize("folds", [None, Folds(2, 1 + np.arange(200) % 2)], ids=["bags", "folds"])
def test_directions_and_chosen_columns_do_not_flatter_the_evidence(settings, folds):
    random = np.random.default_rng(0)
    forest = fit(random.normal(size=(200, 100)), random.normal(size=200), folds, **settings)
    assert forest.oob_score_ < 0.02


@pytest.mark.parametrize("split", ["oblique", "soft"])
@pytest.mark.parametrize("rows", [1, 3, 25])
def test_tiny_and_constant_data(split, rows):
    assert fit(np.ones((rows, 2)), np.full(rows, 7.0), split=split).predict([[0, 3]]) == pytest.approx(7)


def test_a_bound_on_leaves_holds_for_soft_trees_too():
    assert fit(split="soft", max_leaf_nodes=6).trees_.n_leaves == 10 * 4
