"""`partial_fit`."""

import copy
import io

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from benchmarks.datasets import multi_class, multi_class_tables
from regrow import IncrementalExtraTreesClassifier as Forest
from tests.forests.invariants import assert_sound, depths, trees_of


def faults(classes, rows=200, seed=0, gap=5):
    """Each class shows on its own one of twelve sensors."""
    y = np.repeat(classes, rows)
    return np.random.default_rng([seed, *classes]).normal(size=(len(y), 12)) + gap * np.eye(12)[y], y


def recalls(forest, X, y):
    return pd.Series(forest.predict(X) == y).groupby(y).mean()


def counts_by_tree(forest):
    leaves = [tree["leaf"].max() + 1 for tree in trees_of(forest)]
    ends = forest.votes_.starts[leaves[:-1]]
    parts = zip(np.split(forest.votes_.classes, ends), np.split(forest.leaf_counts_, ends), strict=True)
    return np.array([np.bincount(classes, counts, len(forest.classes_)) for classes, counts in parts])


@pytest.mark.parametrize(
    "limits", [{}, {"max_depth": 5}, {"min_samples_leaf": 5}, {"entropy_threshold": 0.7}]
)
def test_classes_arriving_alone_are_learned_and_none_forgotten(limits):
    forest = Forest(40, replay_min_per_class=10, random_state=0, **limits).fit(*faults([0, 1, 2]))
    for label in (3, 4, 5):
        forest.partial_fit(*faults([label]))
    assert_sound(forest)
    assert recalls(forest, *faults(range(6), seed=1)).min() > 0.95


def test_a_fault_on_a_sensor_that_was_constant_is_grafted_at_the_root():
    (X, y), (fault, _) = faults([0, 1]), faults([0, 1], seed=1)
    X[:, 5], fault[:, 5] = 0, 1
    forest = Forest(10, max_features=None, random_state=0).fit(X, y)
    nodes = len(forest.trees_.nodes)
    forest.partial_fit(fault, np.full(len(y), 2))
    assert {tree["feature"][0] for tree in trees_of(forest)} == {5}
    assert len(forest.trees_.nodes) == nodes + 2 * 10


def test_thirty_rows_beside_thousands_are_learned_as_well_as_by_a_retrain():
    (X, y), (rare, label), test = (
        faults([0, 1], 3000, gap=3),
        faults([2], 30, gap=3),
        faults([0, 1, 2], 1000, 1, 3),
    )
    forest = Forest(50, class_weight="balanced", random_state=0)
    retrained = recalls(clone(forest).fit(np.vstack([X, rare]), np.append(y, label)), *test)
    grown = recalls(forest.fit(X, y).partial_fit(rare, label), *test)
    assert grown[2] > 0.6
    assert (grown > retrained - 0.05).all()


def test_one_vast_class_does_not_starve_a_new_one_of_rows():
    (X, y), new, test = faults(range(1, 6), 300, gap=2), faults([6], 300, gap=2), faults([6], 3000, 1, 2)
    plain = Forest(30, replay_max_per_class=300, random_state=0).fit(X, y)
    vast = clone(plain).fit(np.vstack([X, np.full((50_000, 12), 99)]), np.append(y, [0] * 50_000))
    assert vast.partial_fit(*new).score(*test) > plain.partial_fit(*new).score(*test) - 0.05


def test_balancing_follows_all_rows_seen():
    forest = Forest(3, class_weight="balanced").fit(np.zeros((110, 1)), [0] * 100 + [1] * 10)
    forest.partial_fit(np.zeros((505, 1)), [1] * 500 + [2] * 5)
    assert_allclose(forest.predict_proba([[0]]), 1 / 3, atol=1e-4)


def test_more_rows_of_old_classes_are_counted_once_and_help():
    forest, test = (
        Forest(30, random_state=0).fit(*faults([0, 1, 2], 60, gap=1.5)),
        faults([0, 1, 2], 1000, 99, 1.5),
    )
    before = forest.score(*test)
    for seed in range(1, 8):
        forest.partial_fit(*faults([0, 1, 2], 60, seed, 1.5))
    assert_allclose(counts_by_tree(forest), 8 * 60, rtol=1e-5)
    assert forest.score(*test) > before + 0.01


def test_a_leaf_with_no_replayed_row_keeps_its_counts():
    forest = Forest(1, replay_max_per_class=1, random_state=0).fit(
        np.repeat([0, 1, 2], 9)[:, None], np.repeat([0, 1, 0], 9)
    )
    forgotten = 2 - forest.replay_.readings[forest.replay_.labels == 0]
    assert_allclose(forest.partial_fit(forgotten, [2]).predict_proba(forgotten), [[0.9, 0, 0.1]], atol=1e-4)


def test_entropy_threshold_holds_leaves_back():
    first = Forest(10, random_state=0).fit(*faults([0, 1], gap=1))
    sizes = [
        len(
            copy.copy(first)
            .set_params(entropy_threshold=bits)
            .partial_fit(*faults([0, 1], 100, 1, 1))
            .trees_.nodes
        )
        for bits in (0, 0.8, 1.1)
    ]
    assert sizes[0] > sizes[1] > sizes[2] == len(first.trees_.nodes)


@pytest.mark.parametrize(
    "batches",
    [
        (["bent", "worn"], ["cracked"], ["a much longer name"]),
        ([1, 2, 3], [5], [4]),
        ([1, 2], ["worn"], [0]),
        (["bent", "worn"], [7], ["bent"]),
        ([False], [True]),
        ([1.0, 2.0], [0.0]),
    ],
)
@pytest.mark.parametrize("wrap", [list, pd.Series])
def test_labels_come_back_as_given(batches, wrap):
    labels, forest = (
        list(dict.fromkeys(label for batch in batches for label in batch)),
        Forest(10, random_state=0),
    )
    for batch in batches:
        forest.partial_fit([[labels.index(label)] for label in batch], wrap(batch))
        forest = clone(forest).restore(saved(forest))
    X = np.arange(len(labels))[:, None]
    assert [(type(each), each) for each in forest.predict(X).tolist()] == [
        (type(each), each) for each in labels
    ]
    assert forest.classes_.tolist() == sorted(labels, key=lambda label: (isinstance(label, str), label))


def saved(forest):
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **forest.to_arrays())
    return dict(np.load(io.BytesIO(file.getvalue())))


def assert_continue_alike(one, other):
    for batch in (faults([1]), faults([0, 3, 4], seed=1)):
        theirs = other.partial_fit(*batch).to_arrays()
        with joblib.parallel_config("threading"):
            ours = one.partial_fit(*batch).to_arrays()
        for name, array in ours.items():
            assert_array_equal(array, theirs[name], name)


def test_a_restored_forest_continues_exactly_with_any_number_of_threads():
    forest = Forest(7, replay_min_per_class=10, class_weight="balanced").fit(*faults([0, 3]))
    assert_continue_alike(forest, clone(forest).set_params(n_jobs=3).restore(saved(forest)))


def test_increments_are_the_same_on_dask():
    distributed = pytest.importorskip("distributed")
    forest = Forest(6, replay_min_per_class=10).fit(*faults([0, 3]))
    cluster = {
        "processes": False,
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "protocol": "tcp",
    }
    with distributed.Client(dashboard_address="127.0.0.1:0", **cluster), joblib.parallel_config("dask"):
        assert_continue_alike(forest, copy.copy(forest).set_params(n_jobs=2))


def test_a_refused_batch_leaves_the_forest_as_it_was():
    forest, (X, y) = Forest(5).fit(*faults([0, 1])), faults([2])
    before = saved(forest)
    for bad in ((X + np.inf, y), (X[:, :5], y), (X, y + 0.5), (X, y[1:]), (X[:0], y[:0]), (X, y, -y)):
        with pytest.raises(ValueError):
            forest.partial_fit(*bad)
    with pytest.raises(ValueError, match="call fit"):
        forest.set_params(n_estimators=6).partial_fit(X, y)
    for name, array in forest.to_arrays().items():
        assert_array_equal(array, before[name], name)


def test_offsets_are_fixed_by_the_first_fit():
    X, y = faults([0, 1, 2])
    X = 1e9 + X / 100
    forest = Forest(20, random_state=0).fit(X[y < 2], y[y < 2])
    offsets = forest.offsets_.copy()
    assert forest.partial_fit(X[y == 2], y[y == 2]).score(X, y) == 1
    assert_array_equal(forest.offsets_, offsets)


def test_a_hundred_updates_stay_bounded():
    batches = [faults([0, 1, 2], 30, seed, gap=2) for seed in range(101)]
    forest, test = Forest(20, replay_max_per_class=400, random_state=0), faults([0, 1, 2], 1000, 999, 2)
    for batch in batches:
        forest.partial_fit(*batch)
    retrained = clone(forest).fit(*map(np.concatenate, zip(*batches, strict=True)))
    assert_sound(forest)
    assert len(forest.replay_.labels) == 3 * 400
    assert len(forest.trees_.nodes) < 1.5 * len(retrained.trees_.nodes)
    assert forest.score(*test) > retrained.score(*test) - 0.015


@given(
    seed=st.integers(0, 10_000),
    max_depth=st.none() | st.integers(1, 6),
    min_samples_leaf=st.integers(1, 4),
    majority_share=st.sampled_from([0.7, 1]),
    class_weight=st.sampled_from([None, "balanced", {1: 0, 2: 50}]),
    replay_min_per_class=st.integers(1, 50),
    bootstrap=st.booleans(),
)
@settings(max_examples=150)
def test_any_sequence_of_batches_leaves_sound_trees(seed, **limits):
    random, forest = np.random.default_rng(seed), Forest(3, random_state=seed, **limits)
    features, digits = random.integers(1, 20), random.integers(2)
    for batch in range(5):
        rows = random.integers(1, 200)
        y, weights = random.choice(random.integers(6, size=2), rows), random.choice([0, 0.5, 1, 9], rows)
        if batch == 0:
            y[0], weights[0] = 0, 1
        forest.partial_fit((random.normal(size=(rows, features)) + y[:, None]).round(digits), y, weights)
        assert_sound(forest)
        assert (forest.leaf_counts_ > 0).all()
        assert max(depths(tree).max() for tree in trees_of(forest)) <= (limits["max_depth"] or np.inf)


def test_tennessee_eastman_faults_arrive_one_at_a_time(public_data):
    train, test = multi_class_tables(public_data, "tennessee_eastman")
    train = train[train.groupby("target").cumcount() % 100 < 80]
    forest, sensors = (
        Forest(class_weight="balanced", random_state=0),
        train.columns.difference(["run", "sample", "target"]),
    )
    number = train["target"].str.extract(r"(\d+)")[0].fillna("0").astype(int)
    for arriving in ([0, 1, 2, 4], [6], [7], [14]):
        forest.partial_fit(
            train.loc[number.isin(arriving), sensors], train.loc[number.isin(arriving), "target"]
        )
    test = test[test["target"].isin(forest.classes_)]
    assert len(forest.classes_) == 7
    assert forest.score(test[sensors], test["target"]) >= 0.98


def test_letter_grows_to_26_classes_close_to_a_retrain(public_data):
    X, X_test, y, y_test = multi_class(public_data, "letter")
    forest = Forest(replay_min_per_class=10, class_weight="balanced", random_state=0)
    retrained = recalls(clone(forest).fit(X, y), X_test, y_test)
    for rows in [y < 13, *(y == label for label in range(13, 26))]:
        forest.partial_fit(X[rows], y[rows])
    shortfall = retrained - recalls(forest, X_test, y_test)
    assert shortfall.mean() < 0.025
    assert shortfall.max() < 0.08


def test_the_forest_stops_growing_once_its_buffer_has():
    forest, sizes = Forest(10, replay_max_per_class=500, random_state=0), []
    for batch in range(80):
        forest.partial_fit(*faults([0, 1, 2], seed=batch, gap=3))
        sizes.append(len(forest.trees_.nodes))
    assert_sound(forest)
    assert max(sizes[40:]) < 1.15 * sizes[40]
    assert forest.score(*faults([0, 1, 2], 2000, seed=99, gap=3)) > 0.955
