"""A first fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier

from regrow import IncrementalExtraTreesClassifier as Forest
from regrow.forests.extra_trees import training
from regrow.forests.extra_trees.increment import train_trees
from tests.forests.invariants import assert_sound, depths, trees_of

X_ALL, Y_ALL = make_classification(
    4000, 12, n_informative=5, n_redundant=0, n_classes=4, shuffle=False, random_state=0
)
X, Y, X_TEST, Y_TEST = X_ALL[::2], Y_ALL[::2], X_ALL[1::2], Y_ALL[1::2]


def test_accuracy_and_importances_agree_with_scikit_learn():
    ours, theirs = (
        Forest(max_features="sqrt", random_state=0).fit(X, Y),
        ExtraTreesClassifier(random_state=0).fit(X, Y),
    )
    assert ours.score(X, Y) == 1
    assert ours.score(X_TEST, Y_TEST) > theirs.score(X_TEST, Y_TEST) - 0.015
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.015)


@pytest.mark.parametrize("seed", range(10))
def test_the_root_takes_the_best_weighted_gini_gain(seed):
    """On columns of 0 and 1, any threshold makes the same split, so brute force knows the winner."""
    random = np.random.default_rng(seed)
    X, y, weights = random.integers(2, size=(100, 19)), random.integers(3, size=100), random.random(100)
    forest = Forest(3, max_features=None, max_depth=1, class_weight={0: 3, 2: 0.5}).fit(X, y, weights)
    weights *= np.array([3, 1, 0.5])[y]

    def purity(side):
        return (np.bincount(y[side], weights[side]) ** 2).sum() / weights[side].sum()

    best = np.argmax([purity(column == 0) + purity(column == 1) for column in X.T])
    assert [tree["feature"][0] for tree in trees_of(forest)] == [best] * 3
    left = np.bincount(y, weights * (X[:, best] == 0))
    assert_allclose(forest.predict_proba(np.zeros((1, 19)))[0], left / left.sum(), atol=1e-4)


def test_features_and_thresholds_are_drawn_evenly():
    X = np.repeat([[0.0], [1.0]], 11, axis=1)
    forest = Forest(4400, max_features=1, random_state=0).fit(X, [0, 1])
    roots = forest.trees_.nodes[forest.trees_.starts[:-1]]
    assert_allclose(np.bincount(roots["feature"]), 400, atol=70)
    assert_allclose(np.histogram(roots["threshold"], 11, (0, 1))[0], 400, atol=70)


def test_leaves_count_the_rows_that_reach_them():
    forest = Forest(5, min_samples_leaf=7, max_depth=6, random_state=0).fit(X, Y)
    assert_sound(forest)
    reached = np.zeros((len(forest.votes_.starts) - 1, 4))
    np.add.at(reached, (forest.apply(X), Y[:, None]), 1)
    counted = np.zeros_like(reached)
    counted[np.repeat(range(len(counted)), np.diff(forest.votes_.starts)), forest.votes_.classes] = (
        forest.leaf_counts_
    )
    assert_array_equal(counted, reached)
    assert reached.sum(axis=1).min() == 7
    assert max(depths(tree).max() for tree in trees_of(forest)) == 6


def test_majority_share_stops_splitting_and_no_sooner():
    forest, full = (
        Forest(5, majority_share=0.8, random_state=0).fit(X, Y),
        Forest(5, random_state=0).fit(X, Y),
    )
    assert len(forest.trees_.nodes) < 0.8 * len(full.trees_.nodes)
    assert np.maximum.reduceat(forest.votes_.weights, forest.votes_.starts[:-1]).min() == pytest.approx(
        0.8, abs=1e-4
    )


def test_one_varying_reading_among_constants_is_found():
    X = np.zeros((5000, 30))
    X[1234, 17] = 1
    y = np.arange(5000) % 2
    assert Forest(5, max_features=1).fit(X, y).feature_importances_[17] == 1


@pytest.mark.parametrize("values", [(-3e38, 3e38), (1, 1 + 2e-7), (0, 1e-44), (1e9, 1e9 + 0.001)])
def test_extreme_and_adjacent_readings_are_told_apart(values):
    X = np.array(values)[:, None]
    forest = Forest(20, random_state=0).fit(X, [0, 1])
    assert_array_equal(forest.predict_proba(X), np.eye(2))
    assert np.isfinite(forest.novelty_score(X)).all()


@pytest.mark.parametrize("scale", [2.0**-80, 2.0**80])
def test_the_scale_of_sample_weights_does_not_matter(scale):
    scaled = Forest(3, random_state=0).fit(X, Y, np.full(len(Y), scale))
    assert_array_equal(scaled.apply(X), Forest(3, random_state=0).fit(X, Y).apply(X))


def test_balancing_lifts_a_rare_class_at_little_cost():
    random = np.random.default_rng(0)
    y = (np.arange(20_000) % 200 < 2).astype(int)
    X = random.normal(size=(len(y), 3)) + 1.5 * y[:, None]
    plain, balanced = (
        Forest(30, class_weight=weight, random_state=0).fit(X[::2], y[::2]).predict(X[1::2]) == y[1::2]
        for weight in (None, "balanced")
    )
    rare = y[1::2] == 1
    assert balanced[rare].mean() > plain[rare].mean() + 0.15
    assert balanced[~rare].mean() > 0.98


def test_out_of_bag_rows_are_those_that_a_tree_did_not_count():
    forest = Forest(3, bootstrap=True, random_state=0).fit(np.arange(20)[:, None], np.arange(20))
    for number, tree in enumerate(trees_of(forest)):
        counted = forest.votes_.classes[forest.votes_.starts[tree["leaf"][tree["leaf"] >= 0]]]
        assert set(counted) == set(np.flatnonzero(~forest.out_of_bag(number)))


def test_out_of_bag_score_agrees_with_scikit_learn_until_an_increment():
    forest = Forest(max_features="sqrt", bootstrap=True, oob_score=True, random_state=0).fit(X, Y)
    theirs = ExtraTreesClassifier(bootstrap=True, oob_score=True, random_state=0).fit(X, Y)
    assert forest.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.02)
    assert not hasattr(forest.partial_fit(X_TEST, Y_TEST), "oob_score_")
    with pytest.raises(ValueError, match="bootstrap=True"):
        forest.out_of_bag(0)


def test_growing_in_pieces_and_from_odd_layouts_gives_the_same_forest(monkeypatch):
    whole = Forest(7, random_state=0).fit(X, Y)
    monkeypatch.setattr(training, "_WORK_PER_CALL", 2 * len(X))
    frozen = np.asfortranarray(X, np.float32)
    frozen.flags.writeable = False
    pieces = Forest(7, random_state=0).fit(frozen, Y.astype(np.uint8))
    assert_array_equal(pieces.trees_.nodes, whole.trees_.nodes)
    assert_array_equal(pieces.predict_proba(X_TEST), whole.predict_proba(X_TEST))
    assert len(train_trees.signatures) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"oob_score": True}, "set bootstrap=True"),
        ({"replay_ratio": 30}, "replay_ratio"),
        ({"class_weight": {0: -1}}, "class_weight must"),
        ({"class_weight": dict.fromkeys(range(4), 0)}, "weight of zero"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        Forest(**settings).fit(X, Y)


def test_importances_with_many_classes_are_the_gini_gains_of_the_rows():
    X = np.random.default_rng(0).normal(size=(900, 3)).astype(np.float32)
    y = (40 * X[:, 0] + 9 * X[:, 1]).astype(int)
    forest, gains = Forest(1, min_samples_leaf=3, class_weight=None, random_state=0).fit(X, y), np.zeros(3)

    def purity(place, rows):
        node = forest.trees_.nodes[place]
        own = (np.unique(y[rows], return_counts=True)[1] ** 2).sum() / len(rows)
        if node["leaf"] < 0:
            left = X[rows, node["feature"]] <= node["threshold"]
            below = purity(node["child"], rows[left]) + purity(node["child"] + 1, rows[~left])
            gains[node["feature"]] += below - own
        return own

    purity(0, np.arange(len(y)))
    assert_allclose(forest.feature_importances_, gains / gains.sum(), rtol=1e-6)
