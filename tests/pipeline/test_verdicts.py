"""Spoiled files are held with their cause, good ones go on, and no score flatters."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.plant import SENSORS, coded, curve, first_rows, rows, stack


def suspects(plant, report=1):
    return pd.read_csv(plant.model / f"rejected/{report}/suspects.csv")


def test_a_history_sent_again_with_its_labels_shifted_is_held(trained):
    trained.update(first_rows().assign(fault=np.roll(first_rows().fault, 150)), status=3)
    assert trained.counts("accepted", "held") == (450, 450)


@pytest.mark.parametrize("seed", [0, 1], ids=["sent again", "fresh"])
def test_targets_in_other_units_are_held(plant, seed):
    plant.train(curve(), "--kind", "nonlinear")
    plant.update(curve(seed=seed).assign(fault=lambda table: 1000 * table.fault), status=3)
    assert plant.status["version"] == 1


def test_swapped_labels_are_held_and_listed_by_file_and_line(trained):
    batch = first_rows(50, seed=1).replace({"normal": "gear", "gear": "normal"})
    result = trained.update(trained.save(batch, "march.csv"), status=3)
    assert "50 labelled 'normal' look like 'gear'" in result.out
    assert suspects(trained)["line"].tolist() == [*range(2, 52), *range(102, 152)]
    assert set(suspects(trained)["file"]) == {"march.csv"} and trained.counts("held") == (150,)


def test_a_third_of_the_labels_wrong_is_held_until_they_are_mended(trained):
    batch = first_rows(50, seed=1)
    spoiled = batch.assign(fault=batch.fault.mask(batch.index % 3 == 0, np.roll(batch.fault, 50)))
    trained.update(trained.save(spoiled, "march.csv"), status=3)
    assert suspects(trained)["line"].tolist() == list(range(2, 152, 3))
    trained.update(trained.save(batch, "march.csv"))
    assert trained.counts("accepted", "held") == (600, 0)


def test_thirty_small_mislabelled_files_are_all_held(trained):
    for seed in range(1, 31):
        trained.drop(rows("gear", 15, seed, label="bearing"), f"{seed}.csv")
    trained.update(status=3)
    assert trained.counts("accepted", "held") == (450, 450)


def test_files_too_small_to_doubt_add_up(trained):
    def drip(seed):
        return stack([rows("normal", 4, seed), rows("gear", 1, seed, label="bearing")])

    statuses = [trained.update(drip(seed), status=None).status for seed in range(1, 16)]
    assert statuses[0] == 0 and statuses[-3:] == [3, 3, 3]
    trained.update(rows("normal", 5, seed=20))


SPOILED_COLUMNS = {
    "'s3' looks rescaled": lambda table: table.assign(s3=1000 * table.s3),
    "'s0' looks swapped with 's4'": lambda table: table.rename(columns={"s0": "s4", "s4": "s0"}),
    "'s5' is frozen at 0.25": lambda table: table.assign(s5=0.25),
}


@pytest.mark.parametrize("message", SPOILED_COLUMNS)
def test_a_broken_column_is_named(trained, message):
    assert message in trained.update(SPOILED_COLUMNS[message](first_rows(40, seed=1)), status=3).out


def test_swapped_text_columns_and_an_emptied_one_are_named(plant):
    plant.train(coded(), "--kind", "id3", "--set", "missing=fill")
    swapped = coded(200, seed=1).rename(columns={"income": "region", "region": "income"})
    assert "'income' looks swapped with 'region'" in plant.update(swapped, status=3).out
    assert "'rating' is empty" in plant.update(coded(200, seed=2).assign(rating=np.nan), status=3).out


def test_a_new_fault_may_look_like_a_broken_sensor(trained):
    trained.update(rows("normal", seed=1, label="stuck").assign(s5=40.0))
    assert "stuck" in trained.status["classes"]


def test_an_unlearned_fault_labelled_healthy_waits_for_a_person(trained):
    result = trained.update(rows("cavitation", 60, label="normal"), status=3)
    assert "would silence alarms" in result.out and "regrow promote 2" in result.out


def test_drift_goes_on_with_a_note_and_a_score_on_arrival(trained):
    drifted = rows("gear", seed=1).assign(s1=lambda table: table.s1 - 4, s3=lambda table: table.s3 + 3)
    answered = trained.evaluate(drifted)["accuracy"]
    assert "drift from the training rows of 'gear'" in trained.update(drifted).out
    assert (
        trained.status["on_arrival"]["accuracy"]
        == answered
        < 0.95
        < trained.status["score"]["accuracy"] + 0.1
    )
    assert f"{answered:.1%}" in trained.folder.read("report.html").decode()


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: rows("cavitation", 40, seed, label="normal"),
        lambda seed: first_rows(15, seed).assign(s5=0.25),
        lambda seed: first_rows(15, seed).assign(s3=lambda table: 1000 * (table.s3 + 5)),
        lambda seed: rows("normal", 200, seed, label="shaft"),
    ],
    ids=["changed plant", "frozen", "rescaled", "overlap"],
)
def test_more_rows_like_promoted_ones_are_not_held_again(trained, make):
    trained.update(make(1), status=3)
    trained.run("promote", "--reason", "That is how it is now")
    trained.update(make(2)[:45])
    trained.update(rows("gear", 40, seed=3, label="bearing"), status=3)


def test_an_overlap_gives_the_trade_and_never_advises_merging_with_healthy(trained):
    out = trained.update(rows("normal", 300, seed=1, label="shaft"), status=3).out
    assert "rows of 'shaft' and lose" in out and "regrow promote --report 1" in out and "labels =" not in out
    assert (
        'labels = {"wear" = "gear"}' in trained.update(rows("gear", 300, seed=1, label="wear"), status=3).out
    )


def wandering(seed):
    """Three conditions that overlap, in slow runs."""
    table = first_rows(400, seed)
    slow = table[SENSORS].rolling(15, min_periods=1).mean() * [0.1, 0.1, 1, 1, 1, 1]
    return table.assign(**(slow + np.random.default_rng(seed).normal(0, 0.3, slow.shape)).round(4))


def test_noisy_runs_pass_a_retrain_and_a_correction_and_do_not_flatter(plant):
    table = wandering(0)
    plant.train(table)
    assert plant.status["score"]["accuracy"] < plant.evaluate(wandering(1))["accuracy"] + 0.03 < 0.95
    for seed in range(4):
        plant.run("train", "--set", f"random_state={seed}")
    plant.update(table[:1].assign(fault="gear"))


def test_a_small_new_class_is_judged_on_all_its_rows_with_an_interval(trained):
    trained.update(rows("cavitation", 14))
    gate = trained.gate("new class", "cavitation")
    assert gate.rows == 14 and 0.5 < gate.interval[0] < 0.9


def test_a_class_of_five_rows_is_unproven(plant):
    result = plant.train(stack([first_rows(), rows("cavitation", 5)]), "--set", "min_class_rows=5")
    assert "'cavitation' is unproven" in result.out and plant.status["unproven"] == ["cavitation"]


@pytest.mark.parametrize("seed", range(3))
def test_recordings_that_say_nothing_of_their_label_score_near_chance(plant, seed):
    random = np.random.default_rng(seed)
    readings = np.repeat(random.normal(0, 3, (24, 6)), 60, axis=0) + random.normal(0, 0.1, (1440, 6))
    table = pd.DataFrame(readings.round(4), columns=SENSORS).assign(fault=np.repeat(["a", "b"] * 12, 60))
    result = plant.train(table, status=None)
    low, high = re.search(r"first version .* (\S+)% to (\S+)%", result.out).groups()
    assert "--time or --group" in result.out and float(low) < 60 and float(high) < 95


def test_by_time_a_first_score_comes_from_rows_later_than_those_trained_on(plant):
    """The classes interleave, and trade places for the last tenth."""
    table = stack([rows("normal", 500), rows("gear", 500)]).sample(frac=1, random_state=0, ignore_index=True)
    traded = table.fault.map({"normal": "gear", "gear": "normal"})
    plant.train(
        table.assign(at=table.index, fault=table.fault.mask(table.index >= 900, traded)), "--time", "at"
    )
    assert plant.status["on_arrival"]["accuracy"] == pytest.approx(0.5, abs=0.02)


def test_a_flag_that_gives_the_faults_away_is_named(plant):
    table = first_rows().assign(work_order=lambda table: (table.fault != "normal").astype(int))
    out = plant.train(table).out
    assert "'work_order' gives" in out and "'s0'" not in out


def drifting(start, count=600, shift=0.0):
    return curve(count, seed=start).assign(
        at=start + np.arange(count), fault=lambda table: table.fault + shift
    )


def test_by_time_targets_may_drift_but_not_jump_in_scale(plant):
    plant.train(drifting(0), "--kind", "nonlinear", "--time", "at")
    plant.update(drifting(600, shift=0.1))
    assert plant.folds[600:].nunique() > 1
    plant.update(drifting(1200).assign(fault=lambda table: 1.8 * table.fault + 32), status=3)


def test_small_files_of_wrong_labels_are_held_even_by_a_forest_that_is_never_sure(plant):
    def faint(count, seed):
        return first_rows(count, seed).assign(
            s0=lambda t: t.s0 - 7 * (t.fault == "bearing"), s1=lambda t: t.s1 - 7 * (t.fault == "gear")
        )

    plant.train(faint(300, 0), "--set", "min_samples_leaf=20")
    for seed in range(1, 6):
        plant.update(faint(5, seed).assign(fault=lambda table: np.roll(table.fault, 5)), status=3)
        plant.update(faint(5, 10 + seed))


def test_a_column_that_rests_at_zero_between_spells_is_not_frozen(plant):
    table = curve()
    plant.train(
        table.assign(rain=np.where(table.index % 100 < 12, table.index % 100, 0)), "--kind", "nonlinear"
    )
    plant.update(curve(seed=1).assign(rain=0))
    showers = curve(seed=3).assign(rain=1000 * np.where(table.index < 12, table.index, 0))
    assert "'rain' is far outside" in plant.update(showers, status=3).out
    assert "'rain' is frozen at 7" in plant.update(curve(seed=2).assign(rain=7), status=3).out


def test_a_file_of_one_machine_type_or_sorted_by_a_category_goes_on(plant):
    def machines(table, ratings):
        return table.assign(
            rated=np.resize(ratings, len(table)), type=lambda each: each.rated.astype(str) + " kW motor"
        )

    plant.train(machines(first_rows(), [10.0, 75.0, 500.0, 75.0, 500.0]), "--set", "text=type")
    plant.update(machines(first_rows(40, seed=1), [10.0]))
    plant.update(machines(first_rows(40, seed=2), [10.0, 75.0, 500.0]).sort_values("type"))
