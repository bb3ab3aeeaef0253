"""A row counts once."""

import numpy as np
import pandas as pd
import pytest

from tests.plant import SENSORS, Plant, coded, first_rows, rows, stack


def test_a_file_sent_again_changes_nothing(trained):
    batch = rows("cavitation")
    trained.update(batch)
    before = trained.snapshot()
    trained.update(batch)
    trained.update(batch.sample(frac=1, random_state=0)[batch.columns[::-1]])
    trained.update(batch[40:60])
    trained.train(first_rows())
    assert trained.snapshot() == before


def test_a_grown_file_adds_its_new_rows(trained):
    trained.update(trained.save(stack([first_rows(), rows("gear", 40, seed=1)]), "first.csv"))
    assert trained.status["rows"]["received"] == 490


def test_a_reused_name_with_other_readings_is_a_new_batch(trained):
    trained.update(trained.save(first_rows(seed=1), "first.csv"))
    assert trained.status["rows"] | {"received": 900, "accepted": 900} == trained.status["rows"]


def test_a_correction_supersedes_and_forces_a_full_retrain(plant):
    table = first_rows()
    plant.train(table.assign(fault=table.fault.mask(table.index.isin(range(150, 200)), "gear")))
    sides = plant.ledger["side"][150:200].tolist()
    plant.update(table)
    assert plant.status["rows"] | {"received": 500, "accepted": 450, "superseded": 50} == plant.status["rows"]
    assert plant.manifest.method == "full training"
    assert plant.ledger["side"][450:].tolist() == sides
    assert not set(range(150, 200)) & set(plant.trained)
    assert plant.evaluate(first_rows(seed=1))["accuracy"] > 0.99


def test_the_uncorrected_file_does_not_undo_a_correction(trained):
    trained.update(first_rows()[:3].assign(fault="gear"))
    trained.update(stack([first_rows(), rows("gear", 20, seed=1)]))
    assert trained.status["rows"]["superseded"] == 3


def test_a_rejected_correction_supersedes_nothing(trained):
    trained.update(first_rows()[:150:2].assign(fault="shaft"), status=3)
    assert trained.status["rows"] | {"accepted": 450, "held": 75} == trained.status["rows"]


def test_a_corrected_copy_replaces_held_rows(trained):
    trained.update(rows("normal", 300, seed=1, label="shaft"), status=3)
    trained.update(rows("normal", 300, seed=1))
    assert trained.status["rows"] | {"accepted": 750, "held": 0, "superseded": 300} == trained.status["rows"]


def test_rows_are_known_by_their_id(plant):
    table = first_rows().assign(ticket=[f"T{number}" for number in range(450)])
    plant.train(table.assign(s0=table.s0.mask(table.index == 7)), "--set", "id=ticket")
    plant.update(table.round(2).assign(fault=table.fault.mask(table.index == 3, "gear")))
    counts = plant.status["rows"]
    assert (counts["received"], counts["superseded"], counts["quarantined"]) == (452, 2, 0)


def test_other_readings_under_stored_times_are_not_taken_for_corrections(plant):
    times = pd.date_range("2024-01-01", periods=450, freq="min")
    plant.train(first_rows().assign(at=times), "--time", "at")
    result = plant.update(rows("cavitation").assign(at=times[:150]), status=2)
    assert "quite other readings" in result.err


def test_equal_rows_in_a_discrete_table_are_separate_cases(plant):
    plant.train(coded(), "--kind", "id3")
    plant.update(coded(200, seed=1))
    assert plant.status["rows"]["accepted"] == 800
    plant.update(stack([coded(200, seed=1), coded(50, seed=2)]))
    plant.update(coded())
    assert plant.status["rows"]["received"] == 850
    plant.update(
        coded().assign(
            fault=lambda table: table.fault.mask(
                table.index == 5, "APPROVE" if table.fault[5] != "approve" else "refuse"
            )
        )
    )
    assert (plant.status["rows"]["received"], plant.status["rows"]["superseded"]) == (851, 1)


def test_labels_are_text_kept_as_typed(plant):
    names = {"normal": "NA", "bearing": "None", "gear": "007"}
    plant.train(first_rows().replace(names))
    plant.update(rows("cavitation", label="1"))
    plant.update(
        stack([rows("cavitation", 30, seed=1, label="1.0"), rows("normal", 30, seed=1, label=" na ")])
    )
    plant.update(rows("imbalance", label="轴承 =1+1"))
    assert plant.status["classes"] == ["007", "NA", "None", "1", "轴承 =1+1"]
    assert plant.predict(first_rows(1, seed=2))["prediction"].tolist() == list(names.values())
    assert plant.evaluate(rows("cavitation", seed=4, label="1.0"))["accuracy"] > 0.98


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "tsv"])
def test_a_file_in_another_format_is_the_same_file(trained, suffix):
    path = trained.home / f"copy.{suffix}"
    writers = {"xlsx": "to_excel", "parquet": "to_parquet", "tsv": "to_csv"}
    getattr(first_rows(), writers[suffix])(path, index=False, **({"sep": "\t"} if suffix == "tsv" else {}))
    trained.update(path)
    assert trained.status["rows"]["received"] == 450


def precise(table):
    noise = np.random.default_rng(0).uniform(0, 1e-5, (len(table), len(SENSORS)))
    return table.assign(**(table[SENSORS] + noise) / 10)


def test_a_copy_saved_with_fewer_digits_adds_nothing(plant):
    plant.train(precise(first_rows()))
    plant.update(precise(first_rows()).round(8))
    assert plant.status["rows"]["received"] == 450


def test_a_copy_without_a_column_that_is_now_ignored_adds_nothing(trained):
    trained.run("train", "--ignore", "s5")
    trained.update(stack([first_rows(), rows("gear", 20, seed=1)]).drop(columns="s5"))
    assert trained.status["rows"]["received"] == 470


def test_a_group_respelt_by_a_spreadsheet_is_the_same_group(plant):
    machines = np.arange(450) % 10
    plant.train(first_rows().assign(machine=[f"{each:03}" for each in machines]), "--group", "machine")
    plant.update(first_rows().assign(machine=machines.astype(float)))
    assert plant.status["rows"]["received"] == 450


def test_a_discrete_file_sorted_or_mended_is_known_again(plant):
    table = coded()
    plant.train(table.assign(house=table.house.mask(table.index == 4)), "--kind", "id3")
    plant.update(table)
    plant.update(table.sort_values("income"))
    assert (plant.status["rows"]["received"], plant.status["rows"]["accepted"]) == (601, 600)


def relabelled(table, places, label):
    return table.assign(fault=table.fault.mask(table.index.isin(places), label))


def test_a_label_changed_back_in_its_file_is_corrected_back(trained):
    trained.update(trained.save(relabelled(first_rows(), [0, 1], "gear"), "first.csv"))
    trained.update(trained.save(first_rows(), "old copy.csv"))
    assert trained.status["version"] == 2
    trained.update(trained.save(first_rows(), "first.csv"))
    assert trained.ledger.query("state == 'accepted'")["label"].value_counts().tolist() == [150] * 3


def test_editing_a_log_undoes_neither_its_corrections_nor_a_withdrawal(trained):
    log = stack([first_rows(), first_rows()[:2].assign(fault="gear")])
    trained.update(trained.save(log, "first.csv"))
    log = stack([log, rows("imbalance")])
    trained.update(trained.save(log, "first.csv"))
    trained.run("withdraw", "3")
    assert "stay withdrawn" in trained.update(trained.save(relabelled(log, [9], "gear"), "first.csv")).out
    assert (trained.status["rows"]["received"], trained.status["rows"]["superseded"]) == (603, 3)


@pytest.mark.parametrize("seed", range(4))
def test_a_scrambled_label_column_is_rejected_whole(trained, seed):
    trained.update(
        first_rows().assign(fault=np.random.default_rng(seed).permutation(first_rows().fault)), status=3
    )
    assert trained.status["version"] == 1


def test_a_few_rows_under_stored_times_are_other_rows(plant):
    times = pd.date_range("2024-01-01", periods=600, freq="min")
    plant.train(first_rows().assign(at=times[:450]), "--time", "at")
    later = rows("cavitation").assign(at=times[445:595])
    assert "5 rows with the 'at' of a stored row" in plant.update(later).out
    plant.update(later)
    assert plant.status["rows"]["received"] == plant.status["rows"]["accepted"] == 600
    assert "Save it as dates" in plant.update(later.assign(at=45292 + np.arange(150) / 1440), status=2).err


def test_the_order_of_columns_makes_no_difference(trained, tmp_path):
    (tmp_path / "other").mkdir()
    other = Plant(tmp_path / "other")
    other.train(first_rows().iloc[:, ::-1])
    between = first_rows(seed=1).assign(s0=4.5)
    assert other.status["features"] == SENSORS[::-1]
    assert other.predict(between).equals(trained.predict(between))
