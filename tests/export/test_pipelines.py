import numpy as np
import pandas as pd
import pytest
import skl2onnx
from numpy.testing import assert_allclose
from skl2onnx.common.data_types import DoubleTensorType
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from regrow import (
    ID3ForestClassifier,
    IncrementalExtraTreesClassifier,
    NonlinearForestRegressor,
    OOBFeatureSelector,
)
from regrow.errors import InputError
from regrow.export.profiles import profiles_for

forests = pytest.mark.parametrize(
    "kind", [IncrementalExtraTreesClassifier, ID3ForestClassifier, NonlinearForestRegressor]
)
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 6)).astype(np.float32)
SIGNAL = X[:, 1] + X[:, 4]
TABLE = pd.DataFrame({"noise": X[:, 0], "site": np.where(X[:, 1] > 0, "north", "süd"), "heat": X[:, 4]})
EXACT_SCALING = {StandardScaler: {"div": "div"}}


def fitted(kind, *steps, rows=X):
    y = SIGNAL if kind is NonlinearForestRegressor else np.where(SIGNAL > 0, "high", "low")
    return make_pipeline(*steps, kind(n_estimators=7, random_state=0)).fit(rows[:250], y[:250])


def selector():
    return OOBFeatureSelector(ID3ForestClassifier(n_estimators=10, random_state=0))


def assert_predicts_alike(outputs, pipeline, rows):
    if hasattr(pipeline, "predict_proba"):
        assert list(outputs) == ["label", "probabilities", "novelty"]
        assert outputs["label"].tolist() == pipeline.predict(rows).tolist()
        assert_allclose(outputs["probabilities"], pipeline.predict_proba(rows), atol=1e-6)
    else:
        assert list(outputs) == ["prediction", "lower", "upper"]
        assert_allclose(outputs["prediction"], pipeline.predict(rows), atol=1e-4)


def by_column(table):
    return {name: table[[name]].to_numpy() for name in table}


@forests
@pytest.mark.parametrize("profile", profiles_for("1.16"))
def test_a_pipeline_converts_in_every_profile(run, kind, profile):
    pipeline = fitted(kind, SimpleImputer(), StandardScaler())
    model = skl2onnx.to_onnx(pipeline, X[:1], options=EXACT_SCALING | {kind: {"profile": profile}})
    rows = np.where(X > 2, np.nan, X)
    assert_predicts_alike(run(model, X=rows), pipeline, rows)


@forests
def test_after_the_feature_selector(run, kind):
    chooser = (
        OOBFeatureSelector(NonlinearForestRegressor(n_estimators=7, split="residual", random_state=0))
        if kind is NonlinearForestRegressor
        else selector()
    )
    pipeline = fitted(kind, chooser)
    assert pipeline[0].get_support().sum() < X.shape[1]
    assert_predicts_alike(run(skl2onnx.to_onnx(pipeline, X[:1]), X=X), pipeline, X)


@forests
def test_a_bare_estimator_with_float64_input(run, kind):
    forest, rows = fitted(kind)[-1], X.astype(np.float64)
    model = skl2onnx.convert_sklearn(forest, initial_types=[("readings", DoubleTensorType([None, 6]))])
    assert_predicts_alike(run(model, readings=rows), forest, rows)


@pytest.mark.parametrize(
    ("kind", "steps"),
    [
        (ID3ForestClassifier, []),
        (ID3ForestClassifier, [selector()]),
        (
            IncrementalExtraTreesClassifier,
            [make_column_transformer((OneHotEncoder(), ["site"]), ("passthrough", ["noise", "heat"]))],
        ),
    ],
)
def test_a_table_with_text(run, kind, steps):
    pipeline = fitted(kind, *steps, rows=TABLE)
    model = skl2onnx.to_onnx(pipeline, TABLE[:1], options={"zipmap": False})
    assert_predicts_alike(run(model, **by_column(TABLE)), pipeline, TABLE)


def test_the_wrong_width_or_too_old_an_opset_is_explained():
    pipeline = fitted(IncrementalExtraTreesClassifier)
    with pytest.raises(InputError, match="fitted on 6 columns, but is given 5"):
        skl2onnx.to_onnx(pipeline, X[:1, :5])
    with pytest.raises(InputError, match="target_opset=13 or later"):
        skl2onnx.to_onnx(pipeline, X[:1], target_opset=11)


@forests
def test_the_documented_opsets_load_on_other_runtimes(run_elsewhere, kind):
    pipeline = fitted(kind, StandardScaler())
    model = skl2onnx.to_onnx(pipeline, X[:1], options=EXACT_SCALING, target_opset={"": 17, "ai.onnx.ml": 3})
    assert_predicts_alike(run_elsewhere(model, [{"X": X}])[0], pipeline, X)
