import numpy as np
import pytest

from regrow import ID3ForestClassifier, IncrementalExtraTreesClassifier, NonlinearForestRegressor
from regrow.errors import InputError
from regrow.forests.explain import Among, Range, row_reasons, tree_rules
from tests.forests.applicants import applicants

FORESTS = {
    "id3": lambda trees: ID3ForestClassifier(trees, categorical_features=[0], random_state=0),
    "many-way": lambda trees: ID3ForestClassifier(
        trees, categorical_features=[0], many_way=True, random_state=0
    ),
    "extra trees": lambda trees: IncrementalExtraTreesClassifier(trees, random_state=0),
    "regressor": lambda trees: NonlinearForestRegressor(trees, random_state=0),
}


def readings(kind):
    """A code, a reading far from zero, and noise."""
    random = np.random.default_rng(0)
    X = np.c_[random.integers(6, size=400), 1e6 + random.random(400), random.random(400)]
    y = 2 * (X[:, 1] > 1e6 + 0.5) + np.isin(X[:, 0], [1, 4])
    return X, y.astype(float) if kind == "regressor" else y


def holds(condition, X):
    values = X[:, condition.column]
    if isinstance(condition, Range):
        return (condition.low < values) & (values <= condition.high)
    return np.isin(values, list(condition.codes)) | (condition.unseen & (values > 5))


def meeting(rules, X):
    """Which rule each row meets. There must be exactly one."""
    met = np.array(
        [
            np.all([X[:, 0] == X[:, 0], *(holds(each, X) for each in rule.conditions)], axis=0)
            for rule in rules
        ]
    )
    assert (met.sum(axis=0) == 1).all()
    return met.argmax(axis=0)


@pytest.mark.parametrize("kind", FORESTS)
def test_rules_say_what_the_tree_does(kind):
    X, y = readings(kind)
    forest = FORESTS[kind](1).fit(X, np.where(np.arange(400) % 10, y, 0))
    X[:40, 0] = 9
    rules = tree_rules(forest, 0)
    met, leaves = meeting(rules, X), forest.apply(X)[:, 0]
    assert len(set(zip(met, leaves, strict=True))) == len(set(met)) == len(set(leaves)) > 1
    assert all(len({each.column for each in rule.conditions}) == len(rule.conditions) for rule in rules)
    outcomes = [rules[place].outcome for place in met]
    if kind == "regressor":
        assert set(outcomes) == {None}
    else:
        assert outcomes == [(shares.argmax(), shares.max()) for shares in forest.predict_proba(X)]


def test_a_path_cut_short_has_an_outcome_only_from_rows():
    X, y = readings("id3")
    forest = FORESTS["id3"](1).fit(X, y)
    assert [rule.outcome for rule in tree_rules(forest, 0, 1)] == [None, None]
    rules = tree_rules(forest, 0, 1, X)
    for place, rule in enumerate(rules):
        shares = forest.predict_proba(X[meeting(rules, X) == place]).mean(axis=0)
        assert rule.outcome == pytest.approx((shares.argmax(), shares.max()))


def test_a_many_way_split_is_one_step_of_depth():
    X = np.arange(60)[:, None] % 6
    rules = tree_rules(FORESTS["many-way"](1).fit(X, X[:, 0] % 2), 0, 1)
    found = {rule.conditions[0]: rule.outcome for rule in rules if not rule.conditions[0].unseen}
    assert found == {Among(0, frozenset([code]), False): (code % 2, 1) for code in range(6)}


def test_a_tree_of_one_leaf():
    forest = ID3ForestClassifier(2).fit([[1], [2]], ["ok", "ok"])
    assert tree_rules(forest, 1) == [([], (0, 1))]
    assert row_reasons(forest, [1]) == []


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("with_rows", [True, False])
def test_reasons_lead_with_what_matters_and_hold_for_the_row(kind, with_rows):
    X, y = readings(kind)
    row = np.array([[4, 1e6 + 0.9, 0.5]])
    reasons = row_reasons(FORESTS[kind](20).fit(X, y), row, X if with_rows else None)
    assert {reason.column for reason in reasons[:2]} == {0, 1}
    assert reasons[0].weight >= reasons[1].weight > 3 * sum(abs(reason.weight) for reason in reasons[2:])
    assert all(holds(reason.condition, row) for reason in reasons)


def test_weights_add_up_to_the_difference_from_the_usual_answer():
    X, y = readings("regressor")
    forest = FORESTS["regressor"](10).fit(X, y)
    weights = [reason.weight for reason in row_reasons(forest, X[0], X[1:2])]
    assert sum(weights) == pytest.approx(-np.diff(forest.predict(X[:2]))[0], abs=1e-5)


def test_two_causes_that_each_suffice_share_the_credit():
    X = np.random.default_rng(0).integers(2, size=(200, 2))
    reasons = row_reasons(ID3ForestClassifier(10, random_state=0).fit(X, X.any(axis=1)), [1, 1], X)
    assert [reason.weight for reason in reasons] == pytest.approx([1 / 8, 1 / 8], abs=0.05)


def test_a_reason_in_a_text_column_gives_its_code():
    X, y = applicants()
    forest = ID3ForestClassifier(20, random_state=0).fit(X, y)
    first = row_reasons(forest, X[y == "refuse"][:1])[0]
    assert (first.column, first.condition.codes) == (2, {forest.vocabulary_.codes(2)["poor"]})


def test_mistakes_are_named():
    X, y = readings("id3")
    forest = FORESTS["id3"](3).fit(X, y)
    with pytest.raises(InputError, match="from 0 to 2"):
        tree_rules(forest, 3)
    with pytest.raises(InputError, match="one row at a time"):
        row_reasons(forest, X)
