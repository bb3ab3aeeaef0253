import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from regrow import IncrementalExtraTreesClassifier


def keeper(**settings):
    return IncrementalExtraTreesClassifier(3, random_state=0, **settings)


def readings(rows, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, 2)).astype(np.float32)


@given(st.lists(st.integers(1, 150), min_size=1, max_size=6), st.floats(0, 1), st.integers(1, 60))
@settings(max_examples=40)
def test_the_buffer_holds_its_quota_of_the_very_rows_given(sizes, ratio, least):
    X, y = (
        readings(sum(sizes)),
        np.random.default_rng(len(sizes)).choice([9, 4, 7], sum(sizes), p=[0.7, 0.2, 0.1]),
    )
    forest = keeper(replay_ratio=ratio, replay_min_per_class=least, replay_max_per_class=50)
    for rows in np.split(np.arange(len(y)), np.cumsum(sizes)[:-1]):
        forest.partial_fit(X[rows], y[rows])
    buffer, seen = forest.replay_, np.unique(y, return_counts=True)[1]
    assert_array_equal(buffer.readings, X[buffer.positions])
    assert_array_equal(forest.classes_[buffer.labels], y[buffer.positions])
    assert (np.diff(buffer.positions) > 0).all()
    due = np.minimum(np.maximum(np.ceil(ratio * seen), least), 50)
    assert_array_equal(np.bincount(buffer.labels), np.minimum(due, seen))
    assert_allclose(np.bincount(buffer.labels, buffer.rows_stood_for()), seen, rtol=1e-6)


@pytest.mark.parametrize("batch", [4, 200])
def test_a_full_buffer_favours_neither_early_nor_late_rows(batch):
    X, forest = readings(2000), keeper(replay_max_per_class=200)
    for start in range(0, 2000, batch):
        forest.partial_fit(X[start : start + batch], np.zeros(batch, int))
    assert_allclose(np.bincount(forest.replay_.positions // 500), 50, atol=15)


def test_each_cluster_of_a_class_keeps_about_a_third_of_its_share_or_more():
    cluster = np.random.default_rng(0).integers(10, size=2000)
    forest = keeper(replay_ratio=0.1, replay_min_per_class=1).fit(cluster[:, None], cluster % 2)
    assert (np.bincount(cluster[forest.replay_.positions]) >= np.bincount(cluster) / 30 - 2).all()


def test_the_buffer_keeps_a_classs_edges_but_does_not_drift_to_them():
    X, forest = readings(6000), keeper(replay_min_per_class=1, replay_max_per_class=150)
    is_outer, kept = np.hypot(*X.T) > 2, []  # one row in seven
    for rows in np.split(np.arange(6000), 12):
        kept.append(is_outer[forest.partial_fit(X[rows], np.zeros(500, int)).replay_.positions].mean())
    assert 1.5 * is_outer.mean() < kept[0] and kept[-1] < 3.5 * is_outer.mean()


def test_weightless_rows_are_not_kept_but_hold_their_place_in_the_stream():
    forest = keeper().fit(readings(4), [0, 0, 1, 1], sample_weight=[1, 0, 2, 0])
    buffer = forest.partial_fit(readings(1), [1], sample_weight=[3]).replay_
    assert buffer.positions.tolist() == [0, 2, 4]
    assert buffer.class_totals.tolist() == [1, 5]


def test_the_buffer_does_not_share_memory_with_the_caller():
    X = readings(10)
    assert not np.shares_memory(keeper().fit(X, [0, 1] * 5).replay_.readings, X)
