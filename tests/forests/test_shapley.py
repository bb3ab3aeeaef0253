from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from regrow import ID3ForestClassifier, IncrementalExtraTreesClassifier, NonlinearForestRegressor, shap_values
from regrow.errors import InputError

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 4))
TARGET = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.3 * RANDOM.normal(size=300)
LABELS = np.digitize(TARGET, [-0.5, 0.5])
NUMBERS = pd.DataFrame(X + np.array([0, 0, 1e7, 0]), columns=["speed", "load", "hours", "heat"])
GAPPY = NUMBERS.mask(RANDOM.random(X.shape) < 0.2)
TEXT = GAPPY.assign(load=pd.cut(X[:, 1], 6, labels=list("fbdace")).astype(str))
CASES = {
    "extra trees": (IncrementalExtraTreesClassifier(5, min_samples_leaf=2, random_state=0), GAPPY, LABELS),
    "id3": (ID3ForestClassifier(5, random_state=0), TEXT, LABELS),
    "many-way": (ID3ForestClassifier(5, many_way=True, random_state=0), TEXT, LABELS),
    "regressor": (NonlinearForestRegressor(5, random_state=0), NUMBERS, TARGET),
}


def by_definition(answer, row, background):
    """Each column's effect on the mean answer, averaged over every order of bringing the columns in."""
    orders = list(permutations(background.columns))
    subsets = {frozenset(order[:size]) for order in orders for size in range(len(order) + 1)}
    worth = {each: answer(background.assign(**row[list(each)])).mean(axis=0) for each in subsets}

    def effect(column, order):
        before = frozenset(order[: order.index(column)])
        return worth[before | {column}] - worth[before]

    return [np.mean([effect(column, order) for order in orders], axis=0) for column in background]


@pytest.mark.parametrize("case", CASES)
def test_values_are_those_of_the_definition(case):
    forest, table, y = CASES[case]
    answer = getattr(forest.fit(table, y), "predict_proba", forest.predict)
    rows, background = table[:3], table[2:14]
    values, base_values = shap_values(forest, rows, background)
    expected = [by_definition(answer, row, background) for _, row in rows.iterrows()]
    assert np.abs(expected).max() > 0.05
    assert_allclose(values, expected, atol=1e-9)
    assert_allclose(base_values + values.sum(axis=1), answer(rows), atol=1e-9)


@pytest.mark.parametrize("case", ["extra trees", "regressor"])
def test_the_shap_package_agrees(case):
    shap = pytest.importorskip("shap")
    forest, _, y = CASES[case]
    answer = getattr(forest.fit(X, y), "predict_proba", forest.predict)
    ours, theirs = (
        shap.Explanation(*shap_values(forest, X[:2], X[2:9])),
        shap.ExactExplainer(answer, X[2:9])(X[:2]),
    )
    assert_allclose(ours.values, theirs.values, atol=1e-9)
    assert_allclose(ours.base_values, theirs.base_values, atol=1e-9)


def test_what_cannot_be_exact_is_refused():
    wide = np.tile(X[:40], 5)
    forest = NonlinearForestRegressor(2).fit(wide, TARGET[:40])
    with pytest.raises(InputError, match="stop at 16 columns, and it has 20"):
        shap_values(forest, wide[:1], wide)
    with pytest.raises(InputError, match="not a Pipeline"):
        shap_values(make_pipeline(forest), wide[:1], wide)
    with pytest.raises(InputError, match="background has no rows"):
        shap_values(forest, wide[:1], wide[:0])
