"""What all three forests promise about folds, and what each adds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.neural_network import MLPRegressor

from regrow import ID3ForestClassifier, IncrementalExtraTreesClassifier, NonlinearForestRegressor, to_onnx
from regrow.errors import InputError
from regrow.export.profiles import PROFILES
from regrow.export.runtime import open_session
from regrow.forests import novelty
from regrow.forests.detail import USUAL
from regrow.forests.explain import row_reasons, tree_rules
from regrow.forests.folds import Folds
from regrow.forests.importance import tree_answers, tree_inputs
from tests.forests.invariants import assert_sound, trees_of

CLASSIFIERS = [
    IncrementalExtraTreesClassifier(10, random_state=0),
    IncrementalExtraTreesClassifier(10, bootstrap=True, random_state=0),
    ID3ForestClassifier(10, random_state=0),
]
REGRESSOR = NonlinearForestRegressor(
    10, alpha=2.0, min_samples_leaf=8, split="oblique", softness=0.5, random_state=0
)
X = np.random.default_rng(0).normal(size=(900, 4))
Y = (X[:, 0] > 0) + 2 * (X[:, 1] * X[:, 2] > 0)
FOLD = np.arange(900) // 300


def folds_of(fold, total=3):
    return Folds(total, np.where(fold < 0, 0, 1 << fold.clip(0)).astype(np.uint32))


FOLDS = folds_of(FOLD)


@pytest.fixture(params=[*CLASSIFIERS, REGRESSOR], ids=repr)
def forest(request):
    return clone(request.param)


@pytest.fixture(params=CLASSIFIERS, ids=repr)
def classifier(request):
    return clone(request.param)


def out_of_fold(forest, rows, fold):
    fold = np.broadcast_to(fold, len(rows))
    if is_classifier(forest):
        return forest.votes_out_of_fold(rows, fold)
    return forest.predict_out_of_fold(rows, fold)[0][:, None]


def each_tree(forest, rows):
    return np.array([tree_answers(forest, t, tree_inputs(forest, rows)) for t in range(forest.n_estimators)])


def shuffled_within(y, rows):
    """The same labels, on other rows: totals and scales, which all trees share, stay as they are."""
    y = y.copy()
    y[rows] = np.random.default_rng(1).permutation(y[rows])
    return y


def test_trees_never_see_their_fold_or_its_margin(forest):
    folds = Folds(3, FOLDS.left_out | (np.arange(900) < 350))
    other = clone(forest).fit(X, shuffled_within(Y, slice(350)), folds=folds)
    forest.fit(X, Y, folds=folds)
    assert_sound(forest)
    assert_array_equal(out_of_fold(other, X, 0), out_of_fold(forest, X, 0))
    assert not np.allclose(out_of_fold(other, X, 1), out_of_fold(forest, X, 1))


def test_an_answer_out_of_fold_is_the_mean_of_that_folds_trees(forest):
    fold = np.random.default_rng(0).integers(-1, 3, 900)
    asked = (np.arange(10)[:, None] % 3 == fold) | (fold == -1)
    answers = each_tree(forest.fit(X, Y, folds=FOLDS), X)
    expected = (answers * asked[..., None]).sum(axis=0) / asked.sum(axis=0)[:, None]
    restored = clone(forest).set_params(n_jobs=2).restore(forest.to_arrays())
    assert_allclose(out_of_fold(restored, X, fold), expected, atol=1e-6)
    assert len(out_of_fold(restored, X[:0], 0)) == 0


def test_a_new_fit_forgets_the_folds(forest):
    expected = clone(forest).fit(X, Y).to_arrays()
    assert forest.fit(X, Y, folds=FOLDS).fit(X, Y).to_arrays().keys() == expected.keys()
    with pytest.raises(InputError, match="No tree leaves out fold 0"):
        out_of_fold(forest, X, 0)


@pytest.mark.parametrize(
    ("folds", "complaint"),
    [
        (Folds(3, FOLDS.left_out | 2), "Fold 1 leaves out every row"),
        (Folds(1, FOLDS.left_out), "from 2 to 32"),
        (Folds(2, FOLDS.left_out), "only bits 0 to 1"),
        (Folds(3, FOLDS.left_out[1:]), "each of the 900 rows"),
    ],
)
def test_impossible_folds_are_refused(forest, folds, complaint):
    with pytest.raises(InputError, match=complaint):
        forest.fit(X, Y, folds=folds)


def test_there_may_be_thirty_two_folds(forest):
    fold = np.arange(900) % 32
    forest.set_params(n_estimators=32)
    other = clone(forest).fit(X, shuffled_within(Y, fold == 31), folds=folds_of(fold, 32))
    forest.fit(X, Y, folds=folds_of(fold, 32))
    assert_array_equal(out_of_fold(other, X, 31), out_of_fold(forest, X, 31))


def test_the_first_trees_are_a_forest_like_any_other(forest):
    before = each_tree(forest.fit(X, Y, folds=FOLDS), X)
    small = forest.first_trees(2)
    small = clone(small).restore(small.to_arrays())
    assert_sound(small)
    assert_allclose(out_of_fold(small, X, -1), before[:2].mean(axis=0), atol=1e-6)
    assert_array_equal(each_tree(forest, X), before)
    assert forest.first_trees(10) is forest
    assert row_reasons(small, X[0])
    exported = open_session(to_onnx(small).SerializeToString()).run(None, {"X": X.astype(np.float32)})
    assert_allclose(exported[0], small.predict(X), atol=1e-5)
    with pytest.raises(InputError, match="No tree leaves out fold 2"):
        out_of_fold(small, X, 2)
    with pytest.raises(InputError, match="has 10 trees"):
        forest.first_trees(11)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_first_trees_keep_their_networks_and_the_interval():
    forest = clone(REGRESSOR).set_params(n_estimators=3, max_depth=1, leaf_model=MLPRegressor(max_iter=3))
    small = forest.fit(X, Y).first_trees(1)
    assert_array_equal(small.predict(X), forest.predict_tree(0, X))
    assert small.calibration_ == forest.calibration_


@pytest.mark.parametrize("forest", [*CLASSIFIERS[1:], REGRESSOR], ids=repr, indirect=True)
def test_a_trees_fold_is_out_of_its_bag(forest):
    assert forest.fit(X, Y, folds=FOLDS).out_of_bag(4)[FOLD == 1].all()
    assert not forest.out_of_bag(4)[FOLD == 0].all()


def test_the_regressor_is_calibrated_on_its_answers_out_of_fold():
    fold = np.where(np.arange(900) < 50, -1, FOLD)
    forest = clone(REGRESSOR).fit(X, Y, folds=folds_of(fold))
    prediction, spread = forest.predict_out_of_fold(X, fold)
    assert_allclose(forest.oob_prediction_, np.where(fold < 0, np.nan, prediction))
    assert_allclose(
        (prediction + forest.calibration_.factor * spread)[:50], forest.predict_interval(X[:50])[1]
    )


def sites(seed):
    """Rows whose label follows from which of a hundred sites they come from."""
    site = np.random.default_rng(seed).integers(100, size=900)
    return pd.DataFrame(
        {"load": X[:, 0], "site": [f"s{each}" for each in site], "line": (site % 5).astype(str)}
    ), site * 37 % 100 // 34


@pytest.mark.parametrize("many_way", [False, True])
def test_a_folds_order_of_categories_owes_nothing_to_its_own_labels(many_way):
    table, labels = sites(0)
    forest = ID3ForestClassifier(9, many_way=many_way, random_state=0)
    other = clone(forest).fit(table, shuffled_within(labels, FOLD == 1), folds=FOLDS)
    forest.fit(table, labels, folds=FOLDS)
    assert_array_equal(out_of_fold(other, table, 1), out_of_fold(forest, table, 1))
    assert forest.score(*sites(1)) > 0.95


def test_a_column_that_names_the_run_does_not_flatter_answers_out_of_fold():
    run = np.arange(900) // 10
    labels, table = np.random.default_rng(0).integers(2, size=90)[run], run.astype(str)[:, None]
    forest = ID3ForestClassifier(9, random_state=0).fit(table, labels, folds=FOLDS)
    assert np.mean(out_of_fold(forest, table, FOLD).argmax(axis=1) == labels) < 0.65


@pytest.mark.parametrize("profile", PROFILES)
def test_each_folds_order_of_categories_is_exported(profile):
    forest = ID3ForestClassifier(9, random_state=0).fit(*sites(0), folds=FOLDS)
    table = sites(1)[0].replace("s7", "unheard of")
    feed = {"X": table[["load"]].to_numpy(np.float32), "X_text": table[["site", "line"]].to_numpy(object)}
    _, shares, scores = open_session(to_onnx(forest, profile).SerializeToString()).run(None, feed)
    assert_allclose(shares, forest.predict_proba(table), atol=1e-6)
    assert_allclose(scores, forest.novelty_score(table), rtol=0.01, atol=0.01)


def test_rules_name_the_categories_whatever_the_folds_order():
    table, labels = sites(0)
    forest = ID3ForestClassifier(3, random_state=0).fit(table[["site"]], labels, folds=FOLDS)
    names = pd.DataFrame({"site": forest.vocabulary_.words_of(0)})
    for tree, answers in enumerate(each_tree(forest, names).argmax(axis=2)):
        said = {
            code: rule.outcome.label for rule in tree_rules(forest, tree) for code in rule.conditions[0].codes
        }
        assert said == dict(enumerate(answers))


def test_increments_respect_the_folds_across_a_restore():
    fold = np.arange(900) % 3

    def grown(y):
        forest = clone(CLASSIFIERS[0])
        for rows in np.split(np.arange(900), 3):
            forest.partial_fit(X[rows], y[rows], folds=folds_of(fold[rows]))
            forest = clone(forest).restore(forest.to_arrays())
        return forest

    forest, other = grown(Y), grown(shuffled_within(Y, slice(0, 300, 3)))
    assert_array_equal(forest.replay_.left_out, 1 << fold)
    assert_array_equal(out_of_fold(other, X, 0), out_of_fold(forest, X, 0))
    assert not np.allclose(out_of_fold(other, X, 1), out_of_fold(forest, X, 1))


@pytest.mark.parametrize("buffered", [1, 60])
def test_renewed_trees_never_learn_a_class_that_only_their_fold_has(buffered):
    random = np.random.default_rng(0)
    forest = IncrementalExtraTreesClassifier(9, replay_max_per_class=buffered, random_state=0)
    sizes = []
    for _ in range(30):
        fold = random.integers(3, size=100)
        labels = (fold + random.integers(1, 3, 100)) % 3
        # Rows of class `k` are left out by fold `k`, and by one other.
        forest.partial_fit(random.normal(size=(100, 4)), labels, folds=Folds(3, 1 << fold | 1 << labels))
        sizes.append(np.diff(forest.trees_.starts))
        assert not any(out_of_fold(forest, X, k)[:, k].any() for k in range(3))
    assert_sound(forest)
    assert buffered == 1 or (np.diff(sizes, axis=0) < 0).any(), "some tree was renewed"


@pytest.mark.parametrize("buffered", [1, 500])
def test_a_tree_that_may_see_no_fresh_row_stays_as_it_is(buffered):
    forest = clone(CLASSIFIERS[0]).set_params(replay_max_per_class=buffered).fit(X, Y, folds=FOLDS)
    forest.replay_.left_out[:] |= buffered == 1  # nor any buffered row
    before, votes = trees_of(forest), out_of_fold(forest, X, 0)
    forest.partial_fit(X[:50] + 9, np.full(50, 7), folds=folds_of(np.zeros(50, int)))
    assert_array_equal(trees_of(forest)[0], before[0])
    assert_array_equal(out_of_fold(forest, X, 0)[:, :4], votes)
    assert out_of_fold(forest, X[:50] + 9, 1)[:, 4].mean() > 0.9


def test_an_increment_cannot_change_the_number_of_folds():
    with pytest.raises(InputError, match="has 3 folds"):
        clone(CLASSIFIERS[0]).fit(X, Y, folds=FOLDS).partial_fit(X, Y, folds=folds_of(FOLD, 4))


def test_a_fold_that_leaves_only_weightless_rows_is_refused():
    with pytest.raises(InputError, match="Fold 2 leaves out every row"):
        clone(CLASSIFIERS[0]).fit(X, Y, sample_weight=FOLD == 2, folds=FOLDS)


def test_a_forest_saved_before_there_were_folds_can_take_them_up():
    forest = clone(CLASSIFIERS[0]).fit(X, Y)
    older = {name.replace("size_limit_", "allowance_"): array for name, array in forest.to_arrays().items()}
    del older["replay_.left_out"]
    restored = clone(forest).restore(older)
    assert_array_equal(restored.predict_proba(X), forest.predict_proba(X))
    restored.partial_fit(X + 9, np.full(900, 7), folds=folds_of(np.zeros(900, int)))
    assert not out_of_fold(restored, X + 9, 0)[:, 4].any()


def test_a_threshold_set_out_of_fold_holds_on_fresh_rows(classifier):
    random = np.random.default_rng(0)
    labels, fold = np.arange(6000) % 4, np.arange(2000) // 400
    rows = random.normal(size=(6000, 6)) + 3 * np.eye(6)[labels]
    classifier.set_params(n_estimators=50).fit(rows[:2000], labels[:2000], folds=folds_of(fold, 5))
    shares = classifier.votes_out_of_fold(rows[:2000], fold)
    scores = classifier.novelty_out_of_fold(rows[:2000], labels[:2000], fold, shares)
    assert 0.02 < np.mean(classifier.novelty_score(rows[2000:]) > novelty.threshold(scores, 0.05)) < 0.06


def test_rows_of_no_fold_get_the_forests_own_novelty_score(classifier):
    scores = classifier.fit(X, Y).novelty_out_of_fold(X, Y, np.full(900, -1), classifier.predict_proba(X))
    assert_array_equal(scores, classifier.novelty_score(X))


def test_a_thousand_classes_share_a_bounded_number_of_prototypes():
    rows = np.random.default_rng(0).normal(size=(40_000, 3)).astype(np.float32)
    described = novelty.Sample.of(
        rows, np.arange(40_000) % 1000, novelty.bounds_of(rows), 10**7, USUAL
    ).described()
    assert 1000 <= described.prototypes.shape[1] <= 3200
