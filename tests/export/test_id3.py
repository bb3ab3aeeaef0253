import numpy as np
import onnxruntime
import pandas as pd
import pytest

from benchmarks import discrete
from regrow import ID3ForestClassifier, to_onnx
from regrow.export.profiles import PROFILES
from tests.forests.applicants import applicants


def assert_same_answers(forest, X, profile="fast"):
    session = onnxruntime.InferenceSession(to_onnx(forest, profile).SerializeToString())
    table = pd.DataFrame(X)
    given = {
        "X": table.select_dtypes("number").to_numpy(np.float64 if forest.offsets_.any() else np.float32),
        "X_text": table.select_dtypes(exclude="number").fillna("").to_numpy(object),
    }
    label, shares, novelty = session.run(None, {each.name: given[each.name] for each in session.get_inputs()})
    assert label.tolist() == forest.predict(X).tolist()
    np.testing.assert_allclose(shares, forest.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(novelty, forest.novelty_score(X), atol=1e-3, rtol=1e-3)


def fitted(X, y, **parameters):
    return ID3ForestClassifier(10, random_state=0, **parameters).fit(X, y)


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("parameters", [{}, {"many_way": True}, {"threshold_splits": False}])
def test_a_gap_or_an_unseen_value_in_each_column_in_turn(parameters, profile):
    forest = fitted(*applicants(), **parameters)
    X = applicants(40, seed=1)[0]
    unseen = {"house": "boat", "income": 12.5, "rating": "Good", "age": 300.0, "town": "Sud"}
    changed = [
        X.assign(**{name: X[name].where(X.index < 0, value)})
        for name in X
        for value in (np.nan, unseen[name])
    ]
    assert_same_answers(forest, pd.concat([X, *changed]), profile)


@pytest.mark.parametrize("columns", [["house", "rating"], ["income", "age"]])
def test_only_text_or_only_numbers(columns):
    X, y = applicants()
    forest = fitted(X[columns], y)
    assert len(to_onnx(forest).graph.input) == 1
    assert_same_answers(forest, X[columns])
    assert_same_answers(forest, X[columns][:0])


@pytest.mark.parametrize("many_way", [False, True])
def test_a_thousand_codes_and_some_that_are_not_codes(many_way):
    random = np.random.default_rng(0)
    X = random.integers([1000, 3], size=(5000, 2)).astype(float)
    forest = fitted(X, (X.prod(axis=1) % 3).astype(int), categorical_features=[0, 1], many_way=many_way)
    odd = [[code, 1] for code in (-0.0, -1, 1.5, 1000, 1e30, np.nan)]
    assert_same_answers(forest, np.r_[X, odd])


@pytest.mark.parametrize("threshold_splits", [True, False])
def test_readings_too_fine_for_float32(threshold_splits):
    steps = np.random.default_rng(0).integers(8, size=(200, 2))
    X = 1e6 + steps / 1000
    forest = fitted(X, steps[:, 0] % 2, threshold_splits=threshold_splits)
    assert forest.offsets_.all()
    assert_same_answers(forest, np.r_[X, [[np.nan, 1e6]]])


def test_at_each_threshold_and_a_step_either_side():
    X = np.random.default_rng(0).normal(size=(100, 1))
    forest = fitted(X, np.arange(100) % 2)
    at = forest.trees_.nodes["threshold"][forest.trees_.nodes["leaf"] < 0]
    assert_same_answers(forest, np.r_[at, np.nextafter(at, -np.inf), np.nextafter(at, np.inf)][:, None])


def test_loan_approval_as_it_is(public_data):
    X, y = discrete.load(public_data, "loan_approval")
    assert_same_answers(fitted(X[:300], y[:300]), X)
