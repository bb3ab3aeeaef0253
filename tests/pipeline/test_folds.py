"""Every row trains, and every row is judged by trees that never saw it."""

import numpy as np
import pandas as pd
import pytest

from tests.plant import SENSORS, coded, curve, first_rows, rows, stack


@pytest.mark.parametrize(
    ("table", "kind"), [(coded(), "id3"), (first_rows(), "extra-trees"), (curve(), "nonlinear")]
)
def test_every_row_trains_and_is_evidence(plant, table, kind):
    plant.train(table, "--kind", kind)
    assert sorted(plant.trained) == sorted(plant.evidence.index) == list(range(len(table)))
    assert sorted(plant.folds.unique()) == [0, 1, 2, 3, 4]


def test_each_class_is_cut_into_long_folds(trained):
    assert trained.folds.tolist() == np.repeat(range(5), 30).tolist() * 3


def test_the_share_of_a_fold_is_a_setting(plant):
    plant.train(first_rows(), "--set", "holdout_share=0.34")
    assert plant.folds.tolist() == np.repeat(range(3), 50).tolist() * 3


def test_a_later_file_is_not_cut_and_earlier_rows_keep_their_folds(trained):
    folds = trained.folds
    trained.update(rows("gear", 7, seed=1))
    trained.update(rows("gear", 40, seed=2))
    assert trained.folds[:450].equals(folds) and trained.manifest.method == "increment"
    assert trained.folds[450:].tolist() == [4] * 7 + [0] * 40


def test_every_tree_keeps_half_of_a_class_however_large_the_later_file(trained):
    trained.update(rows("gear", 1500, seed=1))
    gear = trained.folds[trained.ledger["label"] == "gear"]
    assert gear.value_counts(normalize=True).max() <= 0.5


def test_the_evidence_is_capped(plant):
    plant.train(first_rows(500), "--set", "holdout_max_per_class=40")
    plant.update(first_rows(100, seed=1))
    assert (len(plant.evidence), len(plant.trained)) == (120, 1800)


def test_copies_of_a_row_share_its_fold(plant):
    plant.train(stack([first_rows(), first_rows()[::-1]]))
    assert (plant.folds.groupby(plant.ledger["readings"]).nunique() == 1).all()


def test_overlapping_windows_do_not_inflate_the_estimate(plant):
    """The classes do not differ at all, but each row shares nine tenths of its window with the next."""
    signal = pd.DataFrame(np.random.default_rng(0).normal(size=(4009, 6)), columns=SENSORS)
    table = signal.rolling(10).mean().dropna().assign(fault=np.repeat(["a", "b"], 2000))
    result = plant.train(table, status=None)
    assert result.status == 3 or plant.manifest.score["accuracy"] < 0.6


def test_a_group_has_one_fold_across_classes_and_updates(plant):
    def on_machines(table):
        return table.assign(machine=[f"M{number % 10}" for number in range(len(table))])

    plant.train(on_machines(first_rows()), "--group", "machine")
    plant.update(on_machines(stack([rows("gear", 50, seed=1), rows("cavitation")])))
    by_group = plant.folds.groupby(plant.ledger["group"]).agg(["min", "max"])
    assert by_group["min"].equals(by_group["max"]) and sorted(by_group["min"]) == sorted([*range(5)] * 2)
    assert "machine" not in plant.status["features"]


def test_a_class_with_one_group_is_cut_within_it_and_unproven_on_others(plant):
    table = first_rows().assign(machine=[f"M{number // 30}" for number in range(300)] + ["lone"] * 150)
    assert "'gear' is unproven on other groups" in plant.train(table, "--group", "machine").out
    assert plant.folds[300:].nunique() == 5


def test_folds_follow_time_not_the_order_of_the_file(plant):
    table = first_rows().assign(at=pd.date_range("2024-01-01", periods=450, freq="min"))
    plant.train(table.sample(frac=1, random_state=0), "--time", "at")
    in_time = plant.folds[plant.ledger.sort_values("time").index]
    assert in_time.tolist() == np.repeat(range(5), 30).tolist() * 3


def test_a_folds_edges_fall_at_gaps_in_time(plant):
    sizes = [40, 20, 35, 25, 30]
    at = np.arange(150) + 1000 * np.repeat(range(5), sizes)
    wandering = first_rows().assign(at=np.tile(at, 3), s5=np.sin(np.arange(450) / 9).round(4))
    plant.train(wandering, "--time", "at")
    assert plant.folds.sort_index()[:150].tolist() == np.repeat(range(5), sizes).tolist()


def test_a_forest_of_one_tree_is_judged_by_trees_that_are_not_shipped(plant):
    plant.train(first_rows(), "--set", "n_estimators=1")
    assert len(plant.evidence) == 450 and plant.manifest.score["accuracy"] > 0.9
    assert set(plant.predict(first_rows(seed=1).assign(s0=4.5))["confidence"]) == {1}


def test_a_holdout_file_judges_its_classes_and_never_trains(plant):
    given = stack([rows("normal", 30, seed=1), rows("gear", 30, seed=1)])
    plant.train(first_rows(), "--holdout", given)
    assert sorted(plant.evidence.index) == [*range(150, 300), *range(450, 510)]
    plant.update(first_rows(seed=2))
    plant.run("train")
    assert sorted(plant.trained) == [*range(450), *range(510, 960)]


def test_a_few_rows_of_a_second_group_do_not_blind_the_gates(plant):
    plant.train(first_rows().assign(machine="a"), "--group", "machine")
    plant.update(rows("normal", 1, seed=2).assign(machine="b"))
    assert len(plant.evidence) == 451
    plant.update(rows("normal", 300, seed=3, label="twin").assign(machine="a"), status=3)


@pytest.mark.parametrize(("make", "kind"), [(first_rows, "extra-trees"), (curve, "nonlinear")])
def test_a_later_holdout_file_judges_both_versions(plant, make, kind):
    plant.train(make(), "--kind", kind)
    plant.run("train", "--holdout", make(80, seed=5), "--ignore", "s0", "--ignore", "s1", status=3)


@pytest.mark.parametrize("role", [[], ["--group", "line"], ["--time", "at"], ["--set", "id=at"]])
def test_a_doubled_file_of_noise_is_no_better_than_chance(plant, role):
    table = rows("normal", 200).assign(fault=["a", "b"] * 100, line="L1", at=np.arange(200))
    plant.train(stack([table, table]), *role, status=3)


def test_rows_with_no_order_are_each_a_stretch(trained):
    trained.update(rows("gear", 30, seed=1))
    assert trained.evidence["stretch"].is_unique
