"""What all three forests promise."""

import inspect
import io

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from regrow import ID3ForestClassifier, IncrementalExtraTreesClassifier, NonlinearForestRegressor
from regrow.forests.traversal import _vote_on_block, find_leaves
from tests.forests.invariants import assert_sound

FORESTS = [
    IncrementalExtraTreesClassifier(10, random_state=0),
    ID3ForestClassifier(10, random_state=0),
    NonlinearForestRegressor(10, random_state=0),
]
X = np.random.default_rng(0).normal(size=(1200, 4)) + np.array([0, 0, 0, 1e7])
Y = (X[:, 0] > 0) + 2 * (X[:, 1] * X[:, 2] > 0)
TABLE = pd.DataFrame(X, columns=["speed", "load", "heat", "hours"])


@pytest.fixture(params=FORESTS, ids=lambda forest: type(forest).__name__)
def forest(request):
    return clone(request.param)


def answers(forest, rows):
    return getattr(forest, "predict_proba", forest.predict)(rows)


def assert_same_state(one, other):
    one, other = one.to_arrays(), other.to_arrays()
    assert one.keys() == other.keys()
    for name in one:
        assert one[name].tobytes() == other[name].tobytes(), name


def expected_failures(forest):
    reason = "a random sample of weighted rows equals one of repeated rows only on average"
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return {} if isinstance(forest, IncrementalExtraTreesClassifier) else dict.fromkeys(checks, reason)


@parametrize_with_checks(FORESTS, expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_every_tree_is_sound(forest):
    assert_sound(forest.fit(X, Y))


def test_state_survives_a_file_without_pickle(forest):
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **forest.fit(TABLE, Y).to_arrays())
    restored = clone(forest).restore(dict(np.load(io.BytesIO(file.getvalue()))))
    assert_same_state(restored, forest)
    assert_array_equal(answers(restored, TABLE), answers(forest, TABLE))
    assert_array_equal(restored.feature_names_in_, TABLE.columns)


@pytest.mark.parametrize(("backend", "n_jobs"), [("threading", 2), ("threading", 3), ("loky", 2)])
def test_workers_do_not_change_the_forest(forest, backend, n_jobs):
    with joblib.parallel_config(backend):
        shared = clone(forest).set_params(n_jobs=n_jobs).fit(X, Y)
    assert_same_state(shared, forest.fit(X, Y))
    assert_array_equal(answers(shared, X), answers(forest, X))


def test_the_seed_changes_the_forest(forest):
    other = clone(forest).set_params(random_state=1).fit(X, Y)
    assert not np.array_equal(other.apply(X), forest.fit(X, Y).apply(X))


def test_a_table_is_its_array(forest):
    assert_array_equal(answers(clone(forest).fit(TABLE, Y), TABLE), answers(forest.fit(X, Y), X))


def test_columns_out_of_order_are_refused(forest):
    with pytest.raises(ValueError, match="same order"):
        forest.fit(TABLE, Y).predict(TABLE[TABLE.columns[::-1]])


def test_a_row_gets_the_same_answer_alone_and_no_rows_get_none(forest):
    together = answers(forest.fit(X, Y), X)
    np.testing.assert_allclose(answers(forest, X[70:71]), together[70:71], rtol=1e-6)
    assert answers(forest, X[:0]).shape == together[:0].shape


def test_odd_layouts_compile_nothing_new(forest):
    expected = answers(forest.fit(X[:, :3], Y), X[:, :3])
    forest.apply(X[:, :3])
    compiled = find_leaves.signatures, _vote_on_block.signatures
    frozen = X[:, :3].astype(np.float32)
    frozen.flags.writeable = False
    for rows in (frozen, np.asfortranarray(frozen)):
        assert_array_equal(answers(forest, rows), expected)
        forest.apply(rows)
    assert (find_leaves.signatures, _vote_on_block.signatures) == compiled


def test_out_of_bag_rows_are_a_minority_and_differ_by_tree(forest):
    if is_classifier(forest):
        forest.set_params(bootstrap=True)
    first, second = forest.fit(X, Y).out_of_bag(0), forest.out_of_bag(1)
    assert first.shape == Y.shape
    assert 0.1 < first.mean() < 0.45
    assert (first != second).any()


def test_an_unfitted_forest_says_so(forest):
    for call in (forest.to_arrays, lambda: forest.apply(X)):
        with pytest.raises(NotFittedError):
            call()


def test_a_public_class_reads_like_the_forest_behind_it(forest):
    public, (_, plain) = type(forest), type(forest).__bases__
    assert (public.__name__, public.__doc__) == (plain.__name__, plain.__doc__)
    assert inspect.signature(public) == inspect.signature(plain)
