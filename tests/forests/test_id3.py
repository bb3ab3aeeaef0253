import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold, cross_val_score

from benchmarks import discrete
from regrow import ID3ForestClassifier
from regrow.errors import InputError
from tests.forests.applicants import applicants


def forest(n_estimators=15, **parameters):
    return ID3ForestClassifier(n_estimators, random_state=0, **parameters)


def splits(fitted, tree):
    nodes = fitted.trees_.nodes[fitted.trees_.starts[tree] : fitted.trees_.starts[tree + 1]]
    return nodes[nodes["leaf"] < 0]


@pytest.mark.parametrize("many_way", [False, True])
def test_learns_a_table_with_text_and_gaps(many_way):
    X, y = applicants()
    before = X.copy()
    fitted = forest(many_way=many_way).fit(X, y)
    assert fitted.score(*applicants(seed=1)) > 0.97
    assert fitted.oob_error_ < 0.05
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.parametrize("kind", [object, "string", "category", "array"])
def test_every_way_of_holding_text_gives_the_same_forest(kind):
    X, y = applicants()
    other = X.to_numpy() if kind == "array" else X.astype(dict.fromkeys(["house", "rating", "town"], kind))
    assert np.array_equal(forest().fit(other, y).predict_proba(other), forest().fit(X, y).predict_proba(X))


def test_text_that_arrives_as_numbers_keeps_its_meaning():
    X = pd.DataFrame({"children": ["0", "1", "2", "3+", None] * 10})
    fitted = forest().fit(X, list("abcde") * 10)
    assert fitted.predict(pd.DataFrame({"children": [2.0, np.nan, 0.0]})).tolist() == list("cea")


def test_a_gap_is_a_category_of_its_own_or_else_the_median():
    X = np.array([[0, 1], [1, 2], [np.nan, 9]] * 10)
    y = list("abc") * 10
    assert forest(categorical_features=[0]).fit(X[:, :1], y).predict([[np.nan], [0]]).tolist() == ["c", "a"]
    assert forest().fit(X[:, 1:], y).predict([[np.nan]]).tolist() == ["b"]


def test_an_unseen_category_goes_with_the_commonest_or_takes_the_nodes_own_vote():
    X, y = pd.DataFrame({"site": ["a"] * 2 + ["b"] * 6 + ["c"] * 2}), [0] * 2 + [1] * 6 + [0] * 2
    unseen = pd.DataFrame({"site": ["z"]})
    assert forest().fit(X, y).predict(unseen) == [1]
    fitted = forest(1, many_way=True).fit(X, y)
    assert fitted.predict_proba(unseen)[0, 1] == pytest.approx(fitted.bags_.draw(0)[0] @ y / 10, abs=1e-4)


def test_the_classic_method_by_parameters():
    X = np.array(list(itertools.product(range(3), repeat=6)))
    y = (X[:, 0] + X[:, 1] + X[:, 2] // 2) // 2
    classic = {"many_way": True, "threshold_splits": False, "max_features": None, "voting": "hard"}
    fitted = forest(30, features_per_tree=5, max_samples=400, **classic).fit(X, y)
    assert fitted.score(X, y) > 0.95
    assert set(fitted.votes_.weights) == {1}
    used = [frozenset(splits(fitted, tree)["feature"]) for tree in range(30)]
    assert max(map(len, used)) == 5
    assert len(frozenset.union(*used)) == 6
    assert {fitted.bags_.draw(tree)[0].sum() for tree in range(30)} == {400}


def test_gain_ratio_is_not_drawn_to_a_column_of_many_values():
    y = np.arange(400) % 2
    X = np.c_[np.arange(400), y ^ (np.arange(400) < 20)]
    for criterion, root in ("entropy", 0), ("gain_ratio", 1):
        fitted = forest(1, criterion=criterion, many_way=True, threshold_splits=False, max_features=None)
        assert splits(fitted.fit(X, y), 0)["feature"][0] == root


@pytest.mark.parametrize("many_way", [False, True])
def test_a_column_of_a_thousand_categories(many_way):
    random = np.random.default_rng(0)
    X = np.c_[random.integers(1000, size=24_000), random.integers(2, size=24_000)]
    y = random.integers(3, size=1000)[X[:, 0]] * X[:, 1]
    fitted = forest(5, categorical_features=[0, 1], many_way=many_way).fit(X[4000:], y[4000:])
    assert fitted.score(X[:4000], y[:4000]) > 0.98
    assert fitted._readings(X[:1]).shape[1] < 20


def test_a_meaningless_column_of_many_categories_does_not_leak_the_labels():
    random = np.random.default_rng(0)
    X, y = random.integers(500, size=(1500, 1)), random.integers(2, size=1500)
    assert forest(categorical_features=[0]).fit(X, y).oob_score_ < 0.56


def test_a_rare_class_in_the_tail_of_a_large_column_is_found():
    X = np.r_[np.random.default_rng(0).normal(size=100_000), 8 + np.arange(8) / 8][:, None]
    assert forest(9).fit(X, X[:, 0] > 7).predict([[3.9], [8.5]]).tolist() == [False, True]


@pytest.mark.parametrize(
    "values", [1e6 + np.arange(4) / 1000, 1 + np.arange(4, dtype="f") * 2**-23, [-1e300, 0, 1, 1e300]]
)
@pytest.mark.parametrize("threshold_splits", [True, False])
def test_training_and_prediction_round_alike(values, threshold_splits):
    X, y = np.tile(values, 20)[:, None], np.tile([0, 1, 0, 1], 20)
    assert forest(threshold_splits=threshold_splits).fit(X, y).score(X, y) == 1


def test_class_weights_move_a_mixed_leaf():
    X, y = [[0]] * 100 + [[1]] * 900, [0] * 70 + [1] * 30 + [0] * 900
    assert forest().fit(X, y).predict([[0]]) == [0]
    assert forest(class_weight="balanced").fit(X, y).predict([[0]]) == [1]


def test_saved_arrays_restore_everything_without_pickle(tmp_path):
    X, y = applicants()
    fitted = forest().fit(X, y)
    np.savez(tmp_path / "forest.npz", allow_pickle=False, **fitted.to_arrays())
    restored = forest().restore(np.load(tmp_path / "forest.npz"))
    fresh = applicants(seed=1)[0].replace("north", "abroad")
    assert np.array_equal(restored.predict_proba(fresh), fitted.predict_proba(fresh))
    assert np.array_equal(restored.permutation_importances(X, y), fitted.permutation_importances(X, y))
    assert restored.oob_error_ == fitted.oob_error_


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"categorical_features": [5]}, "from 0 to 4"),
        ({"categorical_features": ["house"]}, "column numbers"),
        ({"categorical_features": [True, False]}, "column numbers"),
        ({"class_weight": {"refuse": 0}}, "above zero"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(InputError, match=message):
        forest(**parameters).fit(*applicants())


def test_other_columns_at_prediction_are_refused():
    X, y = applicants()
    fitted = forest().fit(X, y)
    for other in X.iloc[:, ::-1], X.iloc[:, :2]:
        with pytest.raises(ValueError, match="feature names"):
            fitted.predict(other)


@pytest.mark.parametrize("name", ["car_evaluation", "german_credit", "loan_approval"])
def test_keeps_up_with_a_random_forest_on_one_hot_columns(public_data, name):
    X, y = discrete.load(public_data, name)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    ours, theirs = (
        cross_val_score(each, X, y, cv=folds) for each in (forest(100), discrete.one_hot_forest(0))
    )
    assert ours.mean() > theirs.mean() - 0.01
