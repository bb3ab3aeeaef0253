"""The stages as scikit-learn transformers."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from regrow import HistoryFeatures, IncrementalExtraTreesClassifier, RelationFeatures


def series(seed, dtype):
    """A leak that shows only against the speed, and a rattle that shows only over several rows."""
    random = np.random.default_rng(seed)
    y, speed = np.repeat(["normal", "leak", "rattle"], 300), random.uniform(10, 50, 900)
    flow = 2 * speed - (y == "leak") + random.normal(0, 0.1, 900)
    return np.column_stack([speed, flow, random.normal(0, 1 + 2 * (y == "rattle"))]).astype(dtype), y


@pytest.mark.parametrize("transformer", [RelationFeatures(), HistoryFeatures(3)], ids=repr)
def test_scikit_learns_checks(transformer):
    checks = ["check_methods_sample_order_invariance", "check_methods_subset_invariance"]
    excused = dict.fromkeys(checks if isinstance(transformer, HistoryFeatures) else [], "rows are a series")
    results = check_estimator(transformer, expected_failed_checks=excused, on_skip=None)
    assert {each["status"] for each in results} <= {"passed", "xfail", "skipped"}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_pipeline_of_both_converts(dtype):
    forest = IncrementalExtraTreesClassifier(20, random_state=0)
    pipeline = make_pipeline(RelationFeatures("normal"), HistoryFeatures(10), forest).fit(*series(0, dtype))
    X, y = series(1, dtype)
    assert pipeline.score(X, y) > 0.95
    for steps, expected in ((pipeline, pipeline.predict(X)), (pipeline[:2], pipeline[:2].transform(X))):
        model = skl2onnx.to_onnx(steps, X[:1], target_opset={"": 17, "ai.onnx.ml": 3})
        found = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"X": X})[0]
        np.testing.assert_array_equal(found, expected)


def test_features_are_named_after_their_columns():
    X, y = series(0, np.float64)
    steps = make_pipeline(RelationFeatures(), HistoryFeatures()).set_output(transform="pandas")
    names = steps.fit_transform(pd.DataFrame(X, columns=["speed", "flow", "shake"]), y).columns
    assert {"flow", "flow residual", "direction 2", "flow residual mean", "shake spread"} <= set(names)
    with pytest.raises(ValueError, match="'fine' is not among"):
        RelationFeatures("fine").fit(X, y)
