"""Single regression trees against brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neural_network import MLPRegressor

from regrow import NonlinearForestRegressor
from regrow.forests.nonlinear.models import fit_regressors

X, y = make_friedman1(3000, 5, noise=0.3, random_state=0)


def one_tree(X, y, seed=0, weights=None, **settings):
    """A tree, and the rows that it saw."""
    forest = NonlinearForestRegressor(1, split="residual", random_state=seed, **settings).fit(X, y, weights)
    seen = ~forest.out_of_bag(0)
    return forest, X[seen], y[seen]


@pytest.mark.parametrize("spread", [0, 2])
def test_linear_leaves_are_the_weighted_least_squares_fits_of_their_rows(spread):
    weights = np.random.default_rng(0).lognormal(0, spread, len(y))
    tree, X_seen, y_seen = one_tree(X, y, weights=weights, leaf_model="linear", min_samples_leaf=60)
    leaves, weights = tree.apply(X_seen)[:, 0], weights[~tree.out_of_bag(0)]
    for leaf in np.unique(leaves):
        rows, targets = X_seen[leaves == leaf], y_seen[leaves == leaf]
        expected = LinearRegression().fit(rows, targets, weights[leaves == leaf]).predict(rows)
        np.testing.assert_allclose(tree.predict(rows), expected, atol=0.01)


def test_a_threshold_settles_on_a_real_step():
    target = 3 * (X[:, 0] > 0.37) + 0.01 * y
    forest = NonlinearForestRegressor(20, split="residual", max_depth=1, alpha=1e6, random_state=0).fit(
        X, target
    )
    nodes, starts = forest.trees_
    assert np.median(abs(nodes["threshold"][starts[:-1]] - 0.37)) < 0.005


def test_a_bounded_tree_uses_the_leaves_that_it_is_allowed():
    assert one_tree(X, y, max_leaf_nodes=25, min_samples_leaf=3)[0].trees_.n_leaves == 25


def test_a_ridge_leaf_is_its_parent_plus_a_ridge_fit_of_the_parents_residuals():
    def ridge(rows, targets):
        centre, scale = rows.mean(axis=0), rows.std(axis=0)
        model = Ridge(200).fit((rows - centre) / scale, targets)
        return lambda new: model.predict((new - centre) / scale)

    tree, X_seen, y_seen = one_tree(X[:600], y[:600], alpha=200, max_depth=1, min_samples_leaf=100)
    parent, leaves = ridge(X_seen, y_seen), tree.apply(X_seen)[:, 0]
    for leaf in (0, 1):
        rows, targets = X_seen[leaves == leaf], y_seen[leaves == leaf]
        expected = parent(rows) + ridge(rows, targets - parent(rows))(rows)
        np.testing.assert_allclose(tree.predict(rows), expected, atol=0.01)


def test_an_endless_penalty_leaves_the_mean_of_each_leaf():
    tree, X_seen, y_seen = one_tree(X, y, alpha=1e12, min_samples_leaf=5)
    leaves = tree.apply(X_seen)[:, 0]
    means = np.bincount(leaves, y_seen) / np.bincount(leaves)
    np.testing.assert_allclose(tree.predict(X_seen), means[leaves], atol=1e-4)


@pytest.mark.parametrize(("split", "column"), [("residual", 1), ("variance", 0)])
def test_residual_splits_go_to_the_bend_and_variance_splits_to_the_trend(split, column):
    target = 20 * X[:, 0] + abs(X[:, 1] - 0.5)
    forest = NonlinearForestRegressor(20, split=split, max_depth=1, alpha=0.01, random_state=0).fit(X, target)
    nodes, starts = forest.trees_
    assert np.mean(nodes["feature"][starts[:-1]] == column) >= 0.9


@settings(max_examples=30)
@given(
    seed=st.integers(0, 1000),
    rows=st.integers(1, 2500),
    levels=st.sampled_from([2, 5, 10**6]),
    min_samples_leaf=st.integers(1, 40),
    max_depth=st.none() | st.integers(1, 6),
    max_features=st.sampled_from([1, "sqrt", 1.0]),
    alpha=st.sampled_from([0, 1]),
    max_leaf_nodes=st.none() | st.integers(2, 30),
    min_samples_split=st.integers(2, 100),
)
def test_every_leaf_is_reachable_and_within_its_limits(seed, rows, levels, **settings):
    random = np.random.default_rng(seed)
    tree, X_seen, _ = one_tree(
        random.integers(levels, size=(rows, 4)), random.normal(size=rows), seed, **settings
    )
    nodes = tree.trees_.nodes
    depths = {0: 0}
    for number in np.flatnonzero(nodes["leaf"] < 0):
        depths |= dict.fromkeys(nodes["child"][number] + np.arange(2), depths[number] + 1)
    assert sorted(depths) == list(range(len(nodes)))
    assert max(depths.values()) <= (settings["max_depth"] or rows)
    counts = np.bincount(tree.apply(X_seen)[:, 0], minlength=len(tree.leaves_.low))
    assert len(counts) == (len(nodes) + 1) // 2
    assert len(counts) <= (settings["max_leaf_nodes"] or rows)
    visits = np.asarray(tree.decision_path(X_seen)[0].sum(axis=0)).ravel()
    assert (visits[nodes["leaf"] < 0] >= settings["min_samples_split"]).all()
    assert counts.min() >= min(settings["min_samples_leaf"], len(X_seen))
    assert np.isfinite(tree.predict_interval(X_seen)).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("activation", ["identity", "logistic", "relu", "tanh"])
def test_networks_kept_as_arrays_predict_as_scikit_learn_does(activation):
    class KeptWhole(MLPRegressor):
        pass

    settings = {"hidden_layer_sizes": (4, 3), "activation": activation, "max_iter": 5}
    arrays, objects = (
        fit_regressors(kind(**settings), X[:200], y[:200], np.arange(200) % 2, 0, np.ones(200))
        for kind in (MLPRegressor, KeptWhole)
    )
    assert type(arrays) is not type(objects)
    np.testing.assert_allclose(arrays.predict(1, X), objects.predict(1, X), rtol=1e-5)
