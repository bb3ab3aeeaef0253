"""The gates' arithmetic, on made-up answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from regrow.rules import blame, error_gates
from regrow.rules.class_gates import Answers, Pairs, best_marks, first_version_gates, update_gates
from regrow.schemas.settings import GateSettings


def answers(sizes, wrong_now=(), wrong_before=(), best=None, new=()):
    """Class `k` has `sizes[k]` rows, of which `wrong[k]` are taken for the last class or the first."""
    truth = np.repeat(np.arange(len(sizes)), sizes)
    place = np.concatenate([np.arange(size) for size in sizes])
    other = np.where(truth == len(sizes) - 1, 0, len(sizes) - 1)

    def guesses(wrong):
        return np.where(place < np.pad(wrong, (0, len(sizes) - len(wrong)))[truth], other, truth)

    return Answers(
        labels=list("abcdef"[: len(sizes)]),
        truth=truth,
        candidate=guesses(wrong_now),
        published=guesses(wrong_before),
        earlier=~np.isin(truth, new),
        best=np.full(len(truth), -1) if best is None else (guesses(best) == truth).astype(int),
        old=[label for label in range(len(sizes)) if label not in new],
        new=list(new),
    )


def results(given, **limits):
    return {(gate.name, gate.label): gate.result for gate in update_gates(given, GateSettings(**limits))}


def failures(given, **limits):
    return [key for key, result in results(given, **limits).items() if result == "fail"]


@given(st.integers(0, 30), st.integers(0, 30))
def test_the_paired_test_is_mcnemars(lost, gained):
    before = np.repeat([True, False, True], [lost, gained, 10])
    after = np.repeat([False, True, True], [lost, gained, 10])
    expected = lost > 0 and binomtest(lost, lost + gained, alternative="greater").pvalue < 0.05
    assert Pairs(before, after).beyond_chance == expected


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
    assert failures(answers([4, 5000], wrong_now=[2])) == [("old class", "a")]


def test_an_old_class_may_fall_five_points():
    assert failures(answers([200, 5000], wrong_now=[10])) == []
    assert failures(answers([200, 5000], wrong_now=[11])) == [("old class", "a")]


def test_small_falls_cannot_creep_past_ten_points_from_the_best():
    assert failures(answers([100, 5000], wrong_now=[10], wrong_before=[8], best=[0])) == []
    assert failures(answers([100, 5000], wrong_now=[12], wrong_before=[8], best=[0])) == [("old class", "a")]


def test_marks_move_only_up_unless_they_are_reset():
    given = answers([10, 10], wrong_now=[3, 1], best=[1, 2])
    assert best_marks(given, reset=[]).reshape(2, 10).sum(axis=1).tolist() == [9, 9]
    assert best_marks(given, reset=["a"]).reshape(2, 10).sum(axis=1).tolist() == [7, 9]


def test_a_new_class_needs_half_its_rows():
    assert failures(answers([50, 50], wrong_now=[0, 25], new=[1])) == []
    assert failures(answers([50, 50], wrong_now=[0, 26], new=[1])) == [("new class", "b")]


def test_too_few_rows_is_not_a_pass():
    found = results(answers([1, 50, 2], wrong_now=[1], new=[2]))
    assert found["old class", "a"] == found["new class", "c"] == "too few rows"


@pytest.mark.parametrize(
    ("sizes", "wrong", "result"),
    [
        ([900, 100], [0, 100], "fail"),
        ([50, 50], [23, 24], "fail"),
        ([50, 50], [15, 15], "pass"),
        ([2, 2], [1], "too few rows"),
    ],
)
def test_a_first_version_must_beat_chance_on_every_class_alike(sizes, wrong, result):
    assert first_version_gates(answers(sizes, wrong))[0].result == result


def test_blame_falls_on_the_new_label_that_took_the_rows():
    given = answers([100, 100, 100], wrong_now=[40], new=[2])
    pairs = blame.confusions(given, update_gates(given, GateSettings()))
    assert pairs == [("a", "c")]
    assert blame.labels_at_fault(pairs, arriving={"a", "b", "c"}, new={"c"}) == {"c"}


def test_error_may_rise_two_percent_or_by_chance():
    errors = np.random.default_rng(0).normal(size=400)

    def result(candidate):
        return error_gates.update_gate("error", candidate, errors, 0.02).result

    assert [result(errors * 1.019), result(errors * 1.03)] == ["pass", "fail"]
    assert result(np.r_[errors[:-1], 8]) == "pass"
    assert error_gates.first_version_gate(errors, errors * 0.99).result == "fail"
    assert error_gates.first_version_gate(errors, errors * 2).result == "pass"


def test_one_bad_stretch_of_neighbouring_rows_is_within_chance():
    errors = np.random.default_rng(0).normal(size=480)
    assert (
        error_gates.update_gate("error", errors * np.repeat([2, 1], [40, 440]), errors, 0.02).result == "pass"
    )
