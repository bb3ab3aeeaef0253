import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from regrow import ID3ForestClassifier, IncrementalExtraTreesClassifier
from tests.forests.invariants import assert_sound, trees_of

both = pytest.mark.parametrize("kind", [IncrementalExtraTreesClassifier, ID3ForestClassifier])


def noisy(count, seed, classes=3):
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=count)
    return random.normal(size=(count, 4)) + 2 * np.eye(4)[y], y


def leaves_of(forest):
    return (np.diff(forest.trees_.starts) + 1) // 2


def purity(leaves, y):
    tables = np.zeros((leaves.max() + 1, y.max() + 1))
    np.add.at(tables, (leaves, y), 1)
    tables = tables[tables.any(axis=1)]
    return ((tables**2).sum(axis=1) / tables.sum(axis=1)).sum()


def best_purities(tree, node, X, y):
    """The best purity of every cut of this subtree, by its number of leaves."""
    best, split = {1: purity(np.zeros(len(y), int), y)}, tree[node]
    if split["leaf"] < 0:
        right = X[:, split["feature"]] > split["threshold"]
        sides = [best_purities(tree, split["child"] + s, X[right == s], y[right == s]) for s in (0, 1)]
        for a, first in sides[0].items():
            for b, second in sides[1].items():
                best[a + b] = max(best.get(a + b, 0), first + second)
    return best


@pytest.mark.parametrize("most", [2, 5, 12, 30])
def test_no_other_cut_with_as_many_leaves_is_purer(most):
    X, y = noisy(200, most)
    whole, cut = (
        IncrementalExtraTreesClassifier(4, max_leaf_nodes=each, random_state=0).fit(X, y)
        for each in (None, most)
    )
    assert_sound(cut)
    for tree, leaves, count in zip(trees_of(whole), cut.apply(X).T, leaves_of(cut), strict=True):
        assert most / 2 <= count <= most
        assert purity(leaves, y) == pytest.approx(best_purities(tree, 0, X.astype("f4"), y)[count], abs=0.05)


def test_a_new_leaf_votes_with_the_rows_below_it():
    X, y = noisy(300, 0)
    forest = IncrementalExtraTreesClassifier(1, max_leaf_nodes=8, random_state=0).fit(X, y)
    leaves = forest.apply(X)[:, 0]
    expected = [np.bincount(y[leaves == leaf], minlength=3) / (leaves == leaf).sum() for leaf in leaves]
    assert_allclose(forest.predict_proba(X), expected, atol=1e-4)
    hard = forest.set_params(voting="hard").fit(X, y)
    assert_array_equal(hard.predict_proba(X), np.eye(3)[np.argmax(expected, axis=1)])


@both
@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_small_trees_are_sound_and_still_accurate(kind, voting):
    forest = kind(20, max_leaf_nodes=16, voting=voting, random_state=0).fit(*noisy(2000, 0))
    assert_sound(forest)
    assert leaves_of(forest).max() <= 16
    assert forest.score(*noisy(1000, 1)) > 0.83


def test_increments_stay_within_the_bound_and_learn_a_new_class():
    forest = IncrementalExtraTreesClassifier(20, max_leaf_nodes=20, voting="hard", random_state=0)
    forest.fit(*noisy(900, 0))
    X, y = noisy(1200, 1, classes=4)
    for rows in y == 3, y < 3:
        assert_sound(forest.partial_fit(X[rows], y[rows]))
        assert leaves_of(forest).max() <= 20
    first, fresh = noisy(900, 0), noisy(3000, 2, classes=4)
    refit = clone(forest).fit(np.r_[first[0], X], np.r_[first[1], y])
    assert forest.score(*fresh) > refit.score(*fresh) - 0.02


def test_cutting_back_later_gives_the_forest_that_the_bound_would_have():
    X, y = noisy(300, 0)
    whole = IncrementalExtraTreesClassifier(5, random_state=0).fit(X, y)
    bound = clone(whole).set_params(max_leaf_nodes=9).fit(X, y)
    assert_array_equal(whole.cut_back(9).predict_proba(X), bound.predict_proba(X))
    assert whole.score(X, y) == 1
