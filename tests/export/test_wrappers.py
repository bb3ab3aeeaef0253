"""The forests inside scikit-learn's wrappers, through skl2onnx."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import skl2onnx
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import make_pipeline

from regrow import ID3ForestClassifier, IncrementalExtraTreesClassifier, NonlinearForestRegressor

X = np.random.default_rng(0).normal(size=(160, 4)).astype(np.float32)
TARGET = X[:, 0] + X[:, 1]
LABELS = np.array(["low", "usual", "high"])[np.digitize(TARGET, [-0.5, 0.5])]
EXTRA_TREES, ID3 = IncrementalExtraTreesClassifier(3, random_state=0), ID3ForestClassifier(3, random_state=0)
REGRESSOR = NonlinearForestRegressor(3, alpha=1, min_samples_leaf=10, random_state=0)


def members(first, second):
    return [("bare", first), ("piped", make_pipeline(SimpleImputer(), second))]


voting = partial(ensemble.VotingClassifier, members(EXTRA_TREES, ID3), flatten_transform=False)
CLASSIFIERS = [
    CalibratedClassifierCV(EXTRA_TREES, cv=2),
    CalibratedClassifierCV(make_pipeline(SimpleImputer(), ID3), cv=2),
    voting(voting="soft"),
    voting(voting="hard"),
    ensemble.StackingClassifier(members(ID3, EXTRA_TREES), ID3, cv=2),
    ensemble.BaggingClassifier(ID3, 2, random_state=0),
    OneVsRestClassifier(ID3ForestClassifier(3, max_depth=1, random_state=0)),
    MultiOutputClassifier(EXTRA_TREES),
    GridSearchCV(EXTRA_TREES, {"min_samples_split": [2, 9]}, cv=2),
]
REGRESSORS = [
    ensemble.VotingRegressor(members(REGRESSOR, REGRESSOR)),
    ensemble.StackingRegressor(members(REGRESSOR, REGRESSOR), REGRESSOR, cv=2),
    MultiOutputRegressor(REGRESSOR),
    GridSearchCV(REGRESSOR, {"max_depth": [1, 3]}, cv=2),
]


def name(wrapper):
    return type(wrapper).__name__


def fitted(wrapper, y):
    return wrapper.fit(X[:100], (np.c_[y, y[::-1]] if "Multi" in name(wrapper) else y)[:100])


@pytest.mark.parametrize("wrapper", CLASSIFIERS, ids=name)
def test_a_wrapped_classifier(run, wrapper):
    model = skl2onnx.to_onnx(fitted(wrapper, LABELS), X[:1], options={"zipmap": False})
    labels, shares, *_ = run(model, X=X).values()
    if hasattr(wrapper, "predict_proba"):
        assert_allclose(shares, wrapper.predict_proba(X), atol=1e-5)
    assert_array_equal(labels, wrapper.predict(X))


@pytest.mark.parametrize("wrapper", REGRESSORS, ids=name)
def test_a_wrapped_regressor(run, wrapper):
    expected = fitted(wrapper, TARGET).predict(X)
    predictions, *_ = run(skl2onnx.to_onnx(wrapper, X[:1]), X=X).values()
    assert_allclose(predictions.reshape(expected.shape), expected, atol=1e-4)


def test_a_member_takes_its_profile_and_float64_rows(run):
    wrapper, rows = fitted(CLASSIFIERS[0], LABELS), X.astype(np.float64)
    options = {type(wrapper): {"zipmap": False}, type(EXTRA_TREES): {"profile": "compact"}}
    model = skl2onnx.to_onnx(wrapper, rows[:1], options=options)
    assert "TreeEnsembleRegressor" not in {node.op_type for node in model.graph.node}
    assert_allclose(run(model, X=rows)["probabilities"], wrapper.predict_proba(rows), atol=1e-5)


def test_skl2onnx_is_not_imported_for_us_and_may_come_second():
    program = (
        "import sys; from regrow import ID3ForestClassifier as Forest; assert 'skl2onnx' not in sys.modules; "
        "import skl2onnx; skl2onnx.get_model_alias(Forest)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
