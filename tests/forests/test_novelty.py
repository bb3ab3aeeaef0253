import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from regrow import ID3ForestClassifier, IncrementalExtraTreesClassifier, to_onnx
from regrow.forests.novelty import CEILING, threshold

CONSTANTS = [0, 230]


def readings(rows, seed, classes=3):
    """Classes along sensor 0. Sensors 1 and 2 move together, 3 is heavy-tailed noise, the rest are stuck."""
    random = np.random.default_rng(seed)
    y, X = random.integers(classes, size=rows), random.normal(size=(rows, 3))
    X[:, 0] += 6 * y
    X[:, 2] = X[:, 1] + X[:, 2] / 10 + y
    return np.column_stack([X, random.lognormal(size=rows), np.tile(CONSTANTS, (rows, 1))]), y


def exported_scores(forest, X):
    session = onnxruntime.InferenceSession(to_onnx(forest).SerializeToString())
    return session.run(["novelty"], {"X": X.astype(np.float32)})[0]


@pytest.fixture(params=[IncrementalExtraTreesClassifier, ID3ForestClassifier])
def forest(request):
    return request.param(30, random_state=0).fit(*readings(900, seed=0))


def test_an_unknown_fault_stands_out_even_when_the_trees_agree(forest):
    X, y = readings(1000, seed=1, classes=4)
    assert roc_auc_score(y == 3, forest.novelty_score(X)) > 0.95
    assert roc_auc_score(y == 3, -forest.predict_proba(X).max(axis=1)) < 0.8


@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_false_alarms_come_at_the_rate_asked_for(forest, rate):
    forest.calibrate_novelty(readings(5000, seed=1)[0], rate)
    alarms = forest.novelty_score(readings(10_000, seed=2)[0]) > forest.novelty_threshold_
    assert alarms.mean() == pytest.approx(rate, rel=0.4)


def test_few_calibration_rows_do_not_flood_with_alarms(forest):
    scores = forest.novelty_score(readings(3000, seed=1)[0])
    for rows in (0, 1, 5, 30):
        rates = [
            (scores > threshold(scores[start : start + rows], 0.01)).mean() for start in range(0, 3000, 30)
        ]
        assert np.mean(rates) < 0.02


@pytest.mark.parametrize("size", [1e3, -1e3, 1e20, 3e38, -3e38])
def test_a_far_reading_on_any_one_sensor_is_unknown_whatever_the_calibration(forest, size):
    far = readings(6, seed=1)[0] + size * np.eye(6)
    for held_out in (far[:0], readings(500, seed=2)[0], far):
        forest.calibrate_novelty(held_out)
        assert (forest.novelty_score(far) > forest.novelty_threshold_).all()
    assert_allclose(exported_scores(forest, far), forest.novelty_score(far), rtol=1e-3)


def test_readings_beyond_float32_are_unknown_and_finite(forest):
    scores = forest.novelty_score(np.array([[1e300] * 6, [-1e300, 1e300] * 3]))
    assert (np.isfinite(scores) & (scores > CEILING)).all()


def test_a_stuck_sensor_that_moves_a_little_is_unknown(forest):
    X = readings(2, seed=1)[0]
    assert (forest.novelty_score(X) < CEILING).all()
    assert (forest.novelty_score(X + 0.1 * np.eye(6)[4:]) > CEILING).all()


def test_the_exported_score_is_the_estimators(forest):
    X = readings(500, seed=1, classes=5)[0]
    assert_allclose(exported_scores(forest, X), forest.novelty_score(X), rtol=1e-3, atol=1e-3)
    assert exported_scores(forest, X[:0]).shape == forest.novelty_score(X[:0]).shape == (0,)


def test_a_fault_is_no_longer_unknown_once_learned():
    (X, y), held_out = readings(1200, seed=0, classes=4), readings(1200, seed=1, classes=4)
    forest = IncrementalExtraTreesClassifier(30, random_state=0).fit(X[y < 3], y[y < 3])

    def alarms():
        forest.calibrate_novelty(held_out[0][held_out[1] < 3], 0.05)
        return (forest.novelty_score(held_out[0][held_out[1] == 3]) > forest.novelty_threshold_).mean()

    assert alarms() > 0.7
    forest.partial_fit(X[y == 3], y[y == 3])
    assert alarms() < 0.1


def test_a_reading_that_left_the_buffer_still_counts_as_seen():
    X, y = readings(900, seed=0)
    X[0, 3] = 1e4
    forest = IncrementalExtraTreesClassifier(5, replay_max_per_class=5, random_state=0).fit(X, y)
    assert 0 not in forest.replay_.positions
    assert forest.partial_fit(*readings(50, seed=1)).novelty_score(X[:1]) < CEILING


def test_a_rate_given_in_percent_is_refused(forest):
    with pytest.raises(ValueError, match="false_alarm_rate"):
        forest.calibrate_novelty(readings(9, seed=1)[0], 1)
