import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks import selection as benchmark
from regrow import (
    ID3ForestClassifier,
    IncrementalExtraTreesClassifier,
    NonlinearForestRegressor,
    OOBFeatureSelector,
)
from regrow.errors import InputError
from regrow.forests import selection
from regrow.forests.importance import permutation_importances
from regrow.forests.selection import choose_feature_count
from tests.forests.applicants import applicants

ID3 = ID3ForestClassifier(20, random_state=0)
EXTRA_TREES = IncrementalExtraTreesClassifier(20, bootstrap=True, oob_score=True, random_state=0)
REGRESSOR = NonlinearForestRegressor(20, alpha=1.0, min_samples_leaf=10, random_state=0)
every_forest = pytest.mark.parametrize(
    "forest", [ID3, EXTRA_TREES, REGRESSOR], ids=["id3", "extra", "regressor"]
)


def needles(forest, rows=600, columns=8):
    """Only columns 1 and 4 matter."""
    X = np.random.default_rng(0).uniform(-1, 1, (rows, columns))
    y = X[:, 1] + np.abs(X[:, 4])
    return X, y if forest is REGRESSOR else np.digitize(y, [0.2, 0.8])


@parametrize_with_checks([OOBFeatureSelector(ID3ForestClassifier(10, random_state=0))])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@every_forest
@pytest.mark.parametrize("importance", ["gain", "permutation"])
def test_keeps_the_columns_that_matter(forest, importance):
    X, y = needles(forest)
    selector = OOBFeatureSelector(forest, importance=importance).fit(X, y)
    assert selector.get_support()[[1, 4]].all()
    assert selector.transform(X).shape[1] == min(selector.curve_[::-1], key=lambda point: point[1])[0]
    assert [count for count, _ in selector.curve_] == list(range(8, 0, -1))
    assert dict(selector.curve_)[2] == pytest.approx(
        1 - clone(forest).fit(X[:, [1, 4]], y).oob_score_, rel=1e-4
    )


def test_step_and_floor_and_trees_without_bootstrap():
    forest = IncrementalExtraTreesClassifier(10, max_features=12, random_state=0)
    selector = OOBFeatureSelector(forest, step=0.5, min_features_to_select=4).fit(
        *needles(forest, columns=20)
    )
    assert [count for count, _ in selector.curve_] == [20, 10, 5, 4]
    assert not forest.bootstrap


def test_declared_categories_follow_their_column():
    X = np.random.default_rng(0).integers([2, 2, 2, 40], size=(400, 4))
    y = X[:, 3] % 2
    stumps = clone(ID3).set_params(max_depth=1, max_features=None, categorical_features=[0, 3])
    assert OOBFeatureSelector(stumps).fit(X, y).curve_[-1] == (1, 0)


def test_text_goes_through_a_pipeline():
    pipeline = make_pipeline(OOBFeatureSelector(ID3), clone(ID3)).fit(*applicants())
    assert pipeline[0].get_feature_names_out().tolist() == ["house", "income", "rating"]
    assert pipeline.score(*applicants(seed=1)) > 0.98


def test_the_one_column_that_shows_a_rare_fault_is_kept():
    random = np.random.default_rng(0)
    X = np.c_[random.integers(2, size=2000), random.normal(size=2000)]
    y = np.where(random.random(2000) < 0.2, 1 - X[:, 0], X[:, 0])
    X[:15, 1], y[:15] = X[:15, 1] + 20, 2
    selector = OOBFeatureSelector(ID3, importance="permutation").fit(X, y)
    assert selector.curve_[1][1] < selector.curve_[0][1]
    assert selector.get_support().all()


@every_forest
def test_shuffling_matters_only_where_the_column_does(forest):
    X, y = needles(forest)
    before = X.copy()
    fitted = clone(forest).fit(X, y)
    rises = permutation_importances(fitted, X, y)
    assert rises[1] > rises[4] > 3 * abs(np.delete(rises, [1, 4])).max()
    assert np.array_equal(X, before)
    with pytest.raises(InputError, match="training rows"):
        permutation_importances(fitted, X[:50], y[:50])


def test_shuffling_a_column_shuffles_its_indicators_too():
    X = np.arange(4000)[:, None] % 4
    y = X[:, 0] == 1
    fitted = clone(ID3).set_params(categorical_features=[0]).fit(X, X[:, 0])
    assert fitted.permutation_importances(X, X[:, 0]) == pytest.approx([0.75], abs=0.02)
    assert fitted.fit(X, y).permutation_importances(X, y) == pytest.approx([2 * 0.25 * 0.75], abs=0.02)


@pytest.mark.parametrize(
    "forest", [ID3, EXTRA_TREES], ids=["id3", "extra"]
)  # the regressor drops them itself
def test_more_columns_are_tried_where_most_are_noise(forest):
    X, y = needles(forest, columns=40)
    few = clone(forest).set_params(max_features=4)
    chosen = choose_feature_count(few, X, y)
    assert chosen.max_features > 4
    assert [count for count, _ in chosen.curve] == [4, 8, 16]
    assert chosen == choose_feature_count(few, X, y)


@pytest.mark.parametrize("seed", range(5))
def test_chance_does_not_move_the_count(seed):
    random = np.random.default_rng(seed)
    assert (
        choose_feature_count(ID3, random.normal(size=(300, 16)), random.integers(2, size=300)).max_features
        == 4
    )


@every_forest
@pytest.mark.parametrize("shape", [(2, 1), (3, 4), (30, 1)])
def test_the_count_of_a_tiny_table_stays(forest, shape):
    X = np.random.default_rng(0).normal(size=shape)
    chosen = choose_feature_count(clone(forest).set_params(max_features=None), X, np.arange(len(X)) % 2)
    assert chosen.max_features == shape[1]


def test_the_sample_is_bounded_and_has_every_class():
    y = np.repeat(["normal", "leak", "crack"], [90_000, 10_000, 3])
    classes, counts = np.unique(y[selection._sample(y, True, np.random.RandomState(0))], return_counts=True)
    assert dict(zip(classes, counts, strict=True)) == pytest.approx(
        {"normal": 1800, "leak": 200, "crack": 3}, rel=0.06
    )


def test_noise_is_removed_from_steel_plates(public_data):
    found = benchmark.elimination(
        benchmark.selectors(0)["extra trees"], benchmark.noisy_steel(public_data, 0)
    )
    assert found["noise removed, %"] >= 90
    assert found["after"] >= found["accuracy before"]
