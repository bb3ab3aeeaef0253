"""A row counts once."""

import pandas as pd
import pytest

from tests.plant import coded, first_rows, rows, stack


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
