import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from regrow import ID3ForestClassifier, IncrementalExtraTreesClassifier, NonlinearForestRegressor, to_onnx
from regrow.errors import InputError
from regrow.export.convert import add_estimator
from regrow.export.graph import Graph
from regrow.export.profiles import PROFILES

profiles = pytest.mark.parametrize("profile", PROFILES)
classifiers = pytest.mark.parametrize("kind", [IncrementalExtraTreesClassifier, ID3ForestClassifier])
NAMES = np.array(["ok", "leak", "überhitzt", "jam"])


def readings(rows=400, n_classes=3, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(rows) % n_classes
    return (random.normal(size=(rows, 4)) + y[:, None] / 2).astype(np.float32), y


def fitted(kind, X, y, n_estimators=6, **parameters):
    return kind(n_estimators=n_estimators, random_state=0, **parameters).fit(X, y)


def assert_classifies_alike(outputs, forest, X):
    assert list(outputs) == ["label", "probabilities", "novelty"]
    assert outputs["label"].tolist() == forest.predict(X).tolist()
    assert_array_equal(outputs["probabilities"], forest.predict_proba(X).astype(np.float32), strict=True)
    assert_allclose(outputs["novelty"], forest.novelty_score(X), rtol=1e-3, atol=1e-3)


@profiles
@classifiers
@pytest.mark.parametrize("n_classes", [1, 2, 3])
@pytest.mark.parametrize("max_depth", [3, None], ids=["mixed leaves", "pure leaves"])
def test_outputs_equal_the_estimators(run, kind, profile, n_classes, max_depth):
    X, y = readings(n_classes=n_classes)
    forest = fitted(kind, X, NAMES[y], max_depth=max_depth)
    model = to_onnx(forest, profile)
    for rows in (readings(seed=1)[0], X[:1], X[:0]):
        assert_classifies_alike(run(model, X=rows), forest, rows)


@profiles
def test_ties_go_to_the_same_class(run, profile):
    forest, rows = fitted(IncrementalExtraTreesClassifier, *readings(), n_estimators=2), readings(seed=1)[0]
    assert (forest.predict_proba(rows).max(axis=1) == 0.5).sum() > 50
    assert_classifies_alike(run(to_onnx(forest, profile), X=rows), forest, rows)


@profiles
def test_a_grown_forest(run, profile):
    X, y = readings(n_classes=4)
    forest = fitted(IncrementalExtraTreesClassifier, X[y < 2], NAMES[y[y < 2]])
    for new in (2, 3):
        forest.partial_fit(X[y == new], NAMES[y[y == new]])
    rows = readings(n_classes=4, seed=1)[0]
    assert_classifies_alike(run(to_onnx(forest, profile), X=rows), forest, rows)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([0, 1]),
        np.array([7, -2], np.int8),
        np.array([True, False]),
        np.array([2.0, 5.0]),
        np.array(["b", "a"], object),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_come_back_as_given(run, labels):
    X, y = readings(n_classes=2)
    forest = fitted(IncrementalExtraTreesClassifier, X, labels[y])
    found = run(to_onnx(forest), X=X)["label"]
    assert (found.tolist(), found.dtype.kind) == (labels[y].tolist(), labels.dtype.kind)


@profiles
@classifiers
def test_readings_too_fine_for_float32_are_taken_as_float64(run, kind, profile):
    X, y = readings()
    X = X * np.array([1e-3, 1e7, 1, 1]) + np.array([1e9, 0, 0, 0])
    forest = fitted(kind, X[:200], y[:200])
    model = to_onnx(forest, profile)
    assert model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.DOUBLE
    assert_classifies_alike(run(model, X=X), forest, X)


@classifiers
def test_within_a_larger_graph(run, kind):
    X, y = readings()
    forest, graph = fitted(kind, X, y), Graph()
    add_estimator(graph, forest, graph.input("X", np.float64, ["rows", 4]), "fast")
    assert run(graph.model(), X=X.astype(np.float64))["label"].tolist() == forest.predict(X).tolist()


@profiles
@pytest.mark.parametrize(
    "kind", [IncrementalExtraTreesClassifier, ID3ForestClassifier, NonlinearForestRegressor]
)
def test_the_same_data_and_seed_give_the_same_bytes(kind, profile):
    first = fitted(kind, *readings())
    state = {name: array.copy() for name, array in first.to_arrays().items()}
    files = [
        to_onnx(forest, profile).SerializeToString()
        for forest in (first, first, clone(first).fit(*readings()))
    ]
    assert files[0] == files[1] == files[2]
    assert all(array.tobytes() == state[name].tobytes() for name, array in first.to_arrays().items())


@classifiers
def test_novelty_can_be_left_out(run, kind):
    X, y = readings()
    forest = fitted(kind, X, y)
    outputs = run(to_onnx(forest, novelty=False), X=X)
    assert list(outputs) == ["label", "probabilities"]
    assert_array_equal(outputs["label"], forest.predict(X))


def test_mistakes_are_explained():
    forest = IncrementalExtraTreesClassifier(n_estimators=2)
    with pytest.raises(NotFittedError):
        to_onnx(forest)
    with pytest.raises(InputError, match="choose one of lean, fast, compact"):
        to_onnx(forest.fit(*readings()), "tiny")
    with pytest.raises(InputError, match="skl2onnx"):
        to_onnx(make_pipeline(forest))


@profiles
def test_extra_trees_on_other_runtimes(run_elsewhere, profile):
    X, y = readings(n_classes=4)
    forest = fitted(IncrementalExtraTreesClassifier, X[y < 3], NAMES[y[y < 3]], 20, max_depth=8)
    forest.partial_fit(X[y == 3], NAMES[y[y == 3]])
    batches = readings(seed=1)[0], X[:1], X[:0]
    for rows, outputs in zip(
        batches, run_elsewhere(to_onnx(forest, profile), [{"X": rows} for rows in batches]), strict=True
    ):
        assert_classifies_alike(outputs, forest, rows)


@profiles
@pytest.mark.parametrize("many_way", [False, True])
def test_id3_on_other_runtimes(run_elsewhere, profile, many_way):
    X, y = readings(800)
    table = pd.DataFrame(
        {"heat": X[:, 0], "site": NAMES[np.digitize(X[:, 1], [-0.5, 0.5, 1.5])], "load": X[:, 2]}
    )
    forest = fitted(ID3ForestClassifier, table[:400], NAMES[y[:400]], 20, many_way=many_way)
    table.loc[::7, "heat"], table.loc[::9, "site"] = np.nan, "never seen"
    batches = table, table[:1], table[:0]
    feeds = [
        {"X": rows[["heat", "load"]].to_numpy(), "X_text": rows[["site"]].to_numpy(object)}
        for rows in batches
    ]
    for rows, outputs in zip(batches, run_elsewhere(to_onnx(forest, profile), feeds), strict=True):
        assert_classifies_alike(outputs, forest, rows)


@profiles
def test_the_regressor_on_other_runtimes(run_elsewhere, profile):
    X = readings(800)[0]
    forest = fitted(NonlinearForestRegressor, X[:400], np.sin(X[:400, 0]) + X[:400, 1] * X[:400, 2])
    batches = X, X[:1], X[:0]
    for rows, outputs in zip(
        batches, run_elsewhere(to_onnx(forest, profile), [{"X": rows} for rows in batches]), strict=True
    ):
        assert_allclose(outputs["prediction"], forest.predict(rows), atol=1e-4, strict=True)
