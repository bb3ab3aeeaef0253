"""What users of scikit-learn's forests pass and call, on both classifiers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import f1_score

from regrow import ID3ForestClassifier, IncrementalExtraTreesClassifier, OOBFeatureSelector
from regrow.errors import InputError
from regrow.forests.explain import row_reasons, tree_rules
from regrow.forests.folds import Folds
from regrow.forests.importance import permutation_importances
from tests.forests.invariants import assert_sound, depths, trees_of

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 4))
Y = np.where(X[:, 0] + X[:, 1] > 0, "worn", "sound")
NOISE = RANDOM.choice(["worn", "sound"], len(X))


@pytest.fixture(params=[IncrementalExtraTreesClassifier, ID3ForestClassifier])
def forest(request):
    return request.param(12, random_state=0)


def telling_gaps():
    """Column 2 is far from zero, and is missing just when the label is "dead". Column 3 has idle gaps."""
    rows, dead = X + np.array([0, 0, 1e7, 0]), np.arange(len(X)) % 3 == 0
    rows[dead, 2] = rows[::7, 3] = np.nan
    return rows, np.where(dead, "dead", Y)


def test_a_gap_is_told_from_its_fill(forest):
    rows = np.tile([[1.0], [np.nan]], (20, 1))
    assert forest.fit(rows, ["a", "b"] * 20).predict([[np.nan], [1]]).tolist() == ["b", "a"]


def test_gaps_are_learned_from_and_credited_to_their_column(forest):
    rows, y = telling_gaps()
    forest.set_params(bootstrap=True).fit(rows[:400], y[:400])
    assert_sound(forest)
    assert forest.offsets_[2] == pytest.approx(1e7, abs=1)
    assert forest.score(rows[400:], y[400:]) > 0.9
    assert_array_equal(forest.predict(rows[400:]) == "dead", y[400:] == "dead")
    for worth in forest.feature_importances_, permutation_importances(forest, rows[:400], y[:400]):
        assert (len(worth), worth.argmax(), worth.argmin()) == (4, 2, 3)
    for usual in rows, None:
        column, _, condition = row_reasons(forest, rows[0], usual)[0]
        assert column == 2
        assert condition.gap
    assert OOBFeatureSelector(forest).fit(rows, y == "dead").get_support(indices=True).tolist() == [2]
    assert_array_equal(clone(forest).restore(forest.to_arrays()).apply(rows), forest.apply(rows))


def test_rules_say_where_gaps_go(forest):
    rows = telling_gaps()[0].round(2)
    rules = tree_rules(forest.set_params(max_depth=6).fit(rows, NOISE), 0)
    met = np.ones((len(rules), len(rows)), bool)
    for place, rule in enumerate(rules):
        for column, low, high, gap in rule.conditions:
            met[place] &= np.where(
                np.isnan(rows[:, column]), gap, (low < rows[:, column]) & (rows[:, column] <= high)
            )
    assert (met.sum(axis=0) == 1).all()
    assert [rules[place].outcome.share for place in met.argmax(axis=0)] == pytest.approx(
        forest.estimators_[0].predict_proba(rows).max(axis=1)
    )


def test_a_gap_that_training_never_had_reads_as_the_median(forest):
    gappy, filled = X.copy(), X.copy()
    gappy[:, 0], filled[:, 0] = np.nan, np.sort(X[:, 0])[len(X) // 2]
    assert_array_equal(forest.fit(X, Y).predict_proba(gappy), forest.predict_proba(filled))


def test_an_empty_column_and_pandas_own_gaps(forest):
    table = pd.DataFrame({"heat": X[:, 0], "spare": None}).astype("Float64")
    assert forest.fit(table, X[:, 0] > 0).score(table, X[:, 0] > 0) > 0.99
    assert np.isfinite(forest.novelty_score(table)).all()


def test_an_increment_brings_the_first_gaps():
    rows, y = telling_gaps()
    clean = ~np.isnan(rows).any(axis=1)
    forest = IncrementalExtraTreesClassifier(12, random_state=0).fit(rows[clean], y[clean])
    forest.partial_fit(rows[~clean & (y != "dead")], y[~clean & (y != "dead")])
    forest.partial_fit(rows[:300][y[:300] == "dead"], y[:300][y[:300] == "dead"])
    assert forest.gaps_.flagged.tolist() == [3, 2]
    assert forest.score(rows[300:], y[300:]) > 0.98
    assert (forest.novelty_score(rows[300:]) < forest.novelty_threshold_).mean() > 0.98


def test_sparse_rows_are_their_dense_ones(forest):
    rows = np.where(X > 0, X, 0)
    expected = clone(forest).fit(rows, Y).predict_proba(rows)
    assert_array_equal(forest.fit(sparse.csc_array(rows), Y).predict_proba(sparse.coo_matrix(rows)), expected)


@pytest.mark.parametrize("bootstrap", [False, True])
def test_sample_weights_move_the_vote_and_zero_removes_a_row(forest, bootstrap):
    forest.set_params(bootstrap=bootstrap, n_estimators=40)
    weights = np.repeat([0.3, 0.1, 0], 200)
    forest.fit(np.zeros((600, 1)), np.repeat(list("abc"), 200), weights)
    assert_allclose(forest.predict_proba([[0]]), [[0.75, 0.25, 0]], atol=0.02)
    forest.set_params(class_weight="balanced_subsample").fit(
        np.zeros((600, 1)), np.repeat(list("abc"), 200), weights
    )
    assert_allclose(forest.predict_proba([[0]]), [[0.5, 0.5, 0]], atol=0.02)


def test_weighted_samples_respect_folds_and_survive_saving():
    fold, weights = np.arange(len(X)) % 3, np.arange(len(X)) % 4
    forest = ID3ForestClassifier(3, bootstrap=False).fit(X, Y, weights, folds=Folds(3, 1 << fold))
    restored = clone(forest).restore(forest.to_arrays())
    times = restored.bags_.draw(1, restored.folds_)[0]
    assert_array_equal(times, forest.bags_.draw(1, forest.folds_)[0])
    assert_allclose(times, np.where(fold == 1, 0, weights / 2), atol=0.5)


@pytest.mark.parametrize("least", [30, 0.05])
def test_least_sizes_as_counts_or_shares(forest, least):
    def rows_at_nodes(**sizes):
        fitted = clone(forest).set_params(bootstrap=False, **sizes).fit(X, NOISE)
        return np.ravel(fitted.decision_path(X)[0].sum(axis=0)), fitted.trees_.nodes["leaf"] < 0

    rows, is_split = rows_at_nodes(min_samples_split=least)
    assert rows[is_split].min() == 30
    rows, is_split = rows_at_nodes(min_samples_leaf=least)
    assert rows[~is_split].min() == 30


@pytest.mark.parametrize("size", [6, 0.3])
def test_max_samples_sets_the_rows_that_a_tree_sees(forest, size):
    forest.set_params(bootstrap=True, max_samples=size).fit(X[:20], np.arange(20) // 2)
    seen = [~forest.out_of_bag(tree) for tree in range(12)]
    assert max(map(sum, seen)) == 6
    for tree, rows in zip(forest.estimators_, seen, strict=True):
        assert set(tree.predict(X[:20])) == set(np.flatnonzero(rows) // 2)


@pytest.mark.parametrize("name", ["oob_score", "max_samples"])
def test_what_needs_a_bootstrap_says_so(forest, name):
    with pytest.raises(InputError, match=f"{name} .* set bootstrap=True"):
        forest.set_params(bootstrap=False, **{name: 5 if name == "max_samples" else True}).fit(X, Y)


def test_out_of_bag_shares_come_from_the_trees_that_never_saw_the_row(forest):
    def metric(truth, answers):
        return f1_score(truth, answers, pos_label="worn")

    forest.set_params(n_estimators=4, bootstrap=True, oob_score=metric).fit(X, Y)
    votes = sum(
        tree.predict_proba(X) * forest.out_of_bag(t)[:, None] for t, tree in enumerate(forest.estimators_)
    )
    judged = votes.any(axis=1)
    assert_array_equal(np.isnan(forest.oob_decision_function_[:, 0]), ~judged)
    assert_allclose(forest.oob_decision_function_[judged], votes[judged] / votes[judged].sum(axis=1)[:, None])
    assert forest.oob_score_ == metric(Y[judged], forest.classes_[votes[judged].argmax(axis=1)])
    forest.set_params(oob_score=False).fit(X, Y)
    assert not hasattr(forest, "oob_score_")
    assert not hasattr(forest, "oob_decision_function_")


def test_the_trees_add_up_to_the_forest(forest):
    trees = forest.fit(X, Y).estimators_
    shares = np.mean([tree.predict_proba(X) for tree in trees], axis=0)
    assert_allclose(np.exp(forest.predict_log_proba(X)), shares)
    assert_array_equal(np.transpose([tree.apply(X) for tree in trees]), forest.apply(X))
    worth = np.array([tree.feature_importances_ for tree in trees])
    assert_allclose(worth.mean(axis=0), forest.feature_importances_, atol=0.01)
    assert worth.std(axis=0).all()
    assert [tree.get_depth() for tree in trees] == [depths(tree).max() for tree in trees_of(forest)]
    assert [tree.get_n_leaves() for tree in trees] == [(tree["leaf"] >= 0).sum() for tree in trees_of(forest)]
    forest.fit(X, NOISE)
    assert_allclose(np.mean([tree.predict_proba(X) for tree in trees], axis=0), shares)


def test_verbose_reports_the_training(forest, capsys):
    forest.fit(X, Y)
    assert not capsys.readouterr().out
    forest.set_params(verbose=1).fit(X, Y)
    assert f"12 trees, with {forest.trees_.n_leaves:,} leaves" in capsys.readouterr().out


def test_declared_classes_have_columns_before_they_have_rows():
    forest = IncrementalExtraTreesClassifier(12, class_weight="balanced", random_state=0)
    expected = clone(forest).fit(X, Y).predict_proba(X)
    forest.partial_fit(X, Y, classes=["worn", "bent", "sound", "wrecked"])
    assert forest.classes_.tolist() == ["bent", "sound", "worn", "wrecked"]
    assert_array_equal(forest.predict_proba(X), np.pad(expected, [(0, 0), (1, 1)]))
    with pytest.raises(InputError, match="such as 'loose'"):
        forest.partial_fit(X[:50] + 9, ["loose"] * 50, classes=forest.classes_)
    forest.partial_fit(X[:50] + 9, ["bent"] * 50, classes=["bent", "loose"])
    assert forest.classes_.tolist() == ["bent", "loose", "sound", "worn", "wrecked"]
    assert set(forest.predict(X[50:] + 9)) == {"bent"}
    assert forest.score(X, Y) == 1
