import numpy as np
import pytest
from numpy.testing import assert_allclose

from regrow import ID3ForestClassifier, IncrementalExtraTreesClassifier, to_onnx
from regrow.export.profiles import PROFILES

RANDOM = np.random.default_rng(0)
X = np.c_[RANDOM.normal(size=(300, 3)), RANDOM.integers(5, size=300)]
X[:, 1:][RANDOM.random((300, 3)) < 0.2] = np.nan
Y = (X[:, 0] > 0) + 2 * np.isnan(X[:, 1]) + (X[:, 3] == 2)
FORESTS = {
    "extra trees": lambda X: (
        IncrementalExtraTreesClassifier(5, random_state=0)
        .partial_fit(np.where(np.isnan(X), np.nanmean(X, axis=0), X), Y, classes=range(-1, 7))
        .partial_fit(X, Y)
    ),
    "id3": lambda X: ID3ForestClassifier(5, categorical_features=[3], random_state=0).fit(X, Y),
}


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(("offset", "dtype"), [(0, np.float32), (1e7, np.float64)])
def test_gaps_take_the_same_paths_in_onnx(run, kind, profile, offset, dtype):
    rows = (X + np.array([0, offset, 0, 0])).astype(dtype)
    forest = FORESTS[kind](rows)
    rows[::5, 0] = rows[7] = np.nan  # the first column had no gaps in training
    outputs = run(to_onnx(forest, profile), X=rows)
    assert_allclose(outputs["probabilities"], forest.predict_proba(rows), atol=1e-6)
    assert_allclose(outputs["novelty"], forest.novelty_score(rows), rtol=1e-2, atol=1e-3)
