"""Gates judge rows that the forest has not trained on."""

import numpy as np
import pandas as pd

from tests.plant import SENSORS, first_rows, rows, stack


def held_out(plant):
    return plant.ledger["side"].isin(["holdout", "calibration"])


def test_a_fifth_of_each_class_is_held_out_in_blocks_over_all_batches(trained):
    sides = trained.ledger["side"]
    for seed in (1, 2, 3):
        trained.update(rows("gear", 7, seed))
    ledger, held = trained.ledger, held_out(trained)
    assert held.groupby(ledger["label"]).sum().to_dict() == {"bearing": 30, "gear": 34, "normal": 30}
    assert (held[:450].astype(int).diff() == 1).sum() <= 9
    assert ledger["side"][:450].equals(sides)
    assert sorted(trained.trained) == list(np.flatnonzero(~held))


def test_thresholds_are_calibrated_on_other_rows_than_the_gates_use(trained):
    counts = trained.ledger["side"].value_counts()
    assert (counts["holdout"], counts["calibration"]) == (60, 30)
    assert trained.gate("first version").rows == 60


def test_the_holdout_is_capped(plant):
    plant.train(first_rows(500), "--set", "holdout_max_per_class=40")
    plant.update(first_rows(100, seed=1))
    assert held_out(plant).sum() == 120


def test_repeats_stay_on_one_side(plant):
    plant.train(stack([first_rows(), first_rows()[::-1]]))
    assert (held_out(plant).groupby(plant.ledger["readings"]).nunique() == 1).all()


def test_overlapping_windows_do_not_inflate_the_estimate(plant):
    """The classes do not differ at all, but each row shares nine tenths of its window with the next."""
    signal = pd.DataFrame(np.random.default_rng(0).normal(size=(4009, 6)), columns=SENSORS)
    table = signal.rolling(10).mean().dropna().assign(fault=np.repeat(["a", "b"], 2000))
    result = plant.train(table, status=None)
    assert result.status == 3 or plant.manifest.score["accuracy"] < 0.6


def test_groups_are_held_out_whole_and_keep_their_side(plant):
    def on_machines(table):
        return table.assign(machine=[f"M{number % 10}" for number in range(len(table))])

    plant.train(on_machines(first_rows()), "--group", "machine")
    plant.update(on_machines(stack([rows("gear", 50, seed=1), rows("cavitation")])))
    by_group = held_out(plant).groupby(plant.ledger["group"]).mean()
    assert sorted(by_group) == [0] * 8 + [1] * 2
    assert "machine" not in plant.status["features"]


def test_a_class_with_one_group_falls_back_to_blocks(plant):
    table = first_rows().assign(machine=[f"M{number // 30}" for number in range(300)] + ["lone"] * 150)
    result = plant.train(table, "--group", "machine")
    assert "group of 'gear' could be held out" in result.out
    plant.update(rows("gear", 50, seed=1).assign(machine="lone"))
    assert held_out(plant).groupby(plant.ledger["label"]).sum().tolist() == [30, 40, 30]


def test_the_latest_rows_are_held_out_until_newer_ones_replace_them(plant):
    def timed(table, start):
        return table.assign(at=pd.date_range(start, periods=len(table), freq="min")).sample(
            frac=1, random_state=0
        )

    plant.train(timed(first_rows(), "2024-01-01"), "--time", "at")
    ledger, held = plant.ledger, held_out(plant)
    assert (ledger[held].groupby("label")["time"].min() > ledger[~held].groupby("label")["time"].max()).all()
    plant.update(timed(first_rows(100, seed=1), "2024-02-01"))
    plant.update(timed(first_rows(100, seed=2), "2024-03-01"))
    assert plant.manifest.method == "increment"
    assert set(np.flatnonzero(held)) <= set(plant.trained)
    assert held_out(plant).sum() == 3 * 70
    assert plant.gate("retention").rows > 50


def test_a_holdout_file_is_judged_on_and_never_trained_on(plant):
    plant.train(first_rows(), "--holdout", first_rows(30, seed=1))
    assert sorted(plant.trained) == list(range(450))
    assert held_out(plant)[450:].all()


def test_newer_rows_never_release_a_holdout_file_to_training(plant):
    given = first_rows(30, seed=1).assign(at=500 + np.arange(90))
    plant.train(first_rows().assign(at=np.arange(450)), "--holdout", given, "--time", "at")
    plant.update(first_rows(seed=2).assign(at=1000 + np.arange(450)))
    assert held_out(plant)[450:540].all()
