"""The gates' arithmetic, on made-up answers."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from regrow.rules import blame, error_gates
from regrow.rules.chance import chance_of_losses, share_interval, stretches
from regrow.rules.class_gates import best_marks, first_version_gates, update_gates
from regrow.schemas.dataset import Evidence
from regrow.schemas.settings import GateSettings
from regrow.schemas.verdict import Check, Trade


class Versions(NamedTuple):
    before: Evidence
    after: Evidence


def answers(sizes, wrong_now=(), wrong_before=(), best=None, new=(), stretch=1):
    """Class `k` has `sizes[k]` rows, of which `wrong[k]` are taken for the last class or the first."""
    labels, truth = np.array(list("abcdef"[: len(sizes)])), np.repeat(np.arange(len(sizes)), sizes)
    place = np.concatenate([np.arange(size) for size in sizes])
    other = np.where(truth == len(sizes) - 1, 0, len(sizes) - 1)

    def guesses(wrong):
        return labels[np.where(place < np.pad(wrong, (0, len(sizes) - len(wrong)))[truth], other, truth)]

    rows = pd.DataFrame({"actual": labels[truth], "stretch": np.arange(len(truth)) // stretch})
    marks = -1 if best is None else (guesses(best) == rows["actual"]).astype(int)
    before = rows.assign(predicted=guesses(wrong_before), best=marks)[~np.isin(truth, new)]
    after = rows.assign(predicted=guesses(wrong_now))
    return Versions(Evidence(before, np.delete(labels, new).tolist()), Evidence(after, labels.tolist()))


def results(given, overlaps=(), **limits):
    gates = update_gates(*given, GateSettings(**limits), overlaps)
    return {(gate.name, gate.label): gate.result for gate in gates}


def failures(given, **limits):
    return [key for key, result in results(given, **limits).items() if result == "fail"]


@given(st.integers(1, 30), st.integers(0, 30))
def test_the_paired_test_is_mcnemars(lost, gained):
    expected = binomtest(lost, lost + gained, alternative="greater").pvalue
    assert chance_of_losses(lost, gained) == pytest.approx(expected)


def test_an_interval_on_separate_rows_is_wilsons():
    expected = binomtest(800, 1000).proportion_ci(0.9, "wilson")
    assert share_interval(np.arange(1000) < 800, np.arange(1000)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("run", "fewest", "most"), [(1, 2000, 2000), (20, 5, 100), (400, 5, 7)])
def test_a_stretch_is_at_least_as_long_as_rows_err_together(run, fewest, most):
    errors = np.repeat(np.random.default_rng(0).exponential(size=2000 // run), run)
    assert fewest <= len(set(stretches(errors, pd.Series(["a"] * 2000), None))) <= most


def test_a_loss_in_one_stretch_is_within_chance_but_losing_half_never_is():
    assert failures(answers([500, 500], wrong_now=[100], stretch=100)) == []
    assert ("old class", "a") in failures(answers([500, 500], wrong_now=[100]))
    assert ("old class", "a") in failures(answers([500, 500], wrong_now=[250], stretch=250))


def test_an_accepted_overlap_is_excused_until_it_halves_a_class():
    assert failures(answers([100, 100], wrong_now=[30]), overlaps=[("a", "b")]) == []
    assert failures(answers([100, 100], wrong_now=[50]), overlaps=[("a", "b")]) == [("old class", "a")]


def test_one_row_does_not_block_a_release():
    assert failures(answers([10, 10], wrong_now=[1])) == []


def test_retention_fails_on_small_losses_that_add_up():
    assert failures(answers([100] * 4, wrong_now=[3, 3, 3, 3])) == [("retention", None)]
    assert failures(answers([100] * 4, wrong_now=[2, 2, 2, 1])) == []


def test_retention_is_relative_unless_it_has_a_floor():
    weak = answers([100, 100], wrong_now=[30], wrong_before=[30])
    assert failures(weak) == []
    assert failures(weak, accuracy_floor=0.9) == [("accuracy floor", None)]


def test_a_forgotten_small_class_fails_however_good_the_rest():
    assert failures(answers([2, 5000], wrong_now=[2])) == [("old class", "a")]
    assert failures(answers([10, 5000], wrong_now=[5])) == [("old class", "a")]


def test_an_old_class_may_fall_five_points():
    assert failures(answers([200, 5000], wrong_now=[10])) == []
    assert failures(answers([200, 5000], wrong_now=[11])) == [("old class", "a")]


def test_small_falls_cannot_creep_past_ten_points_from_the_best():
    assert failures(answers([100, 5000], wrong_now=[10], wrong_before=[8], best=[0])) == []
    assert failures(answers([100, 5000], wrong_now=[12], wrong_before=[8], best=[0])) == [("old class", "a")]


def test_marks_move_only_up_unless_they_are_reset():
    given = answers([10, 10], wrong_now=[3, 1], best=[1, 2])
    assert best_marks(*given, reset=[]).reshape(2, 10).sum(axis=1).tolist() == [9, 9]
    assert best_marks(*given, reset=["a"]).reshape(2, 10).sum(axis=1).tolist() == [7, 9]


def test_a_new_class_needs_half_its_rows():
    assert failures(answers([50, 50], wrong_now=[0, 25], new=[1])) == []
    assert failures(answers([50, 50], wrong_now=[0, 26], new=[1])) == [("new class", "b")]


def test_too_few_rows_is_not_a_pass():
    found = results(answers([1, 50, 2], wrong_now=[1], new=[2]))
    assert found["old class", "a"] == found["new class", "c"] == "unproven"


@pytest.mark.parametrize(
    ("sizes", "wrong", "result"),
    [
        ([900, 100], [0, 100], "fail"),
        ([50, 50], [23, 24], "fail"),
        ([50, 50], [15, 15], "pass"),
        ([2, 2], [1], "unproven"),
    ],
)
def test_a_first_version_must_beat_chance_on_every_class_alike(sizes, wrong, result):
    assert first_version_gates(answers(sizes, wrong).after)[0].result == result


def test_blame_falls_on_the_new_label_that_took_the_rows():
    given = answers([100, 100, 100], wrong_now=[40, 0, 10], new=[2])
    trades = blame.trades(*given, [gate for gate in update_gates(*given, GateSettings()) if gate.failed])
    assert trades == [Trade(loser="a", taker="c", lost=40, gained=90)]
    assert blame.labels_at_fault(trades, arriving={"a", "b", "c"}, old={"a", "b"}) == {"c"}


def erring(errors, stretch=1, actual=0):
    places, predicted = np.arange(len(errors)), actual + errors
    columns = {"actual": actual, "predicted": predicted, "lower": predicted - 1, "upper": predicted + 1}
    return Evidence(pd.DataFrame(columns).assign(stretch=places // stretch, fold=places % 5))


def result(errors, earlier, stretch=1):
    return error_gates.update_gate(
        Check.ERROR, erring(earlier, stretch), erring(errors, stretch), 0.02
    ).result


ERRORS = np.random.default_rng(0).normal(size=480)


def test_error_may_rise_two_percent_or_by_chance():
    assert [result(ERRORS * 1.019, ERRORS), result(ERRORS * 1.03, ERRORS)] == ["pass", "fail"]
    assert result(np.r_[ERRORS[:-1], 8], ERRORS) == "pass"


def test_one_bad_stretch_of_neighbouring_rows_is_within_chance():
    assert result(ERRORS * np.repeat([2, 1], [40, 440]), ERRORS, stretch=40) == "pass"


@pytest.mark.parametrize(("share", "expected"), [(1.01, "fail"), (0.5, "pass")])
def test_a_first_regression_must_beat_the_mean(share, expected):
    assert error_gates.first_version_gate(erring(-ERRORS * share, actual=ERRORS)).result == expected
