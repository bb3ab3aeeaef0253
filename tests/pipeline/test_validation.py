"""Bad cells, odd columns, and what training notices about a batch."""

import numpy as np
import pandas as pd

from regrow.delivery.runner import Runner
from tests.plant import SENSORS, first_rows, rows, stack


def spoilt(table, **cells):
    table = table.astype(object)
    for column, (row, value) in cells.items():
        table.loc[row, column] = value
    return table


def test_each_bad_row_is_quarantined_with_its_reason(trained):
    batch = spoilt(rows("cavitation"), s0=(1, ""), s1=(2, "inf"), s2=(3, "ERR"), s3=(3, "NA"), fault=(4, ""))
    assert "quarantined 4 rows, the first at line 3" in trained.update(batch).out
    reasons = trained.ledger.query("state == 'quarantined'")["reason"].tolist()
    assert reasons == ["s0: missing", "s1: infinite", "s2: not a number; s3: missing", "fault: missing"]
    assert (
        trained.status["rows"] | {"received": 600, "accepted": 596, "quarantined": 4}
        == trained.status["rows"]
    )
    assert pd.read_parquet(trained.model / "batches/000002.parquet")["s2"][3] == "ERR"


def test_filling_readmits_gaps_but_not_typos(plant):
    plant.train(spoilt(first_rows(), s0=(1, ""), s2=(3, "ERR")))
    plant.run("train", "--set", "missing=fill")
    assert plant.ledger.query("state == 'quarantined'").index.tolist() == [3]


def test_markers_can_be_declared_missing(plant):
    plant.train(spoilt(first_rows(), s0=(1, -200)), "--set", "missing_markers=-200")
    assert plant.status["rows"]["quarantined"] == 1
    answers = plant.predict(rows("gear", 1).assign(s0=-200))
    assert answers.loc[0, ["prediction", "repairs"]].tolist() == ["gear", "s0: no reading, filled"]


def test_status_words_are_suggested_and_then_taken_for_gaps(plant):
    said = plant.train(spoilt(first_rows(), s0=(1, "I/O Timeout"), s2=(3, "1.2.3"))).out
    assert "hold 'I/O Timeout'. If these mean no reading" in said
    plant.run("train", "--set", "missing_markers=-200,i/o timeout", "--set", "missing=fill")
    assert plant.ledger.query("state == 'quarantined'").index.tolist() == [3]
    plant.run("ship", "--to", plant.home / "devices")
    runner, row = (
        Runner(plant.home / "devices/model", plant.home / "cache"),
        rows("gear", 1).iloc[0].to_dict(),
    )
    assert runner.predict(row | {"s0": "I/O Timeout"}) == runner.predict(row | {"s0": None})


def test_unknown_times_get_a_message_that_works(plant):
    table = first_rows(30).assign(
        when=pd.date_range("2024-01-31", periods=90, freq="h").strftime("%d/%m/%Y %Hh%M")
    )
    assert "files.time_format" in plant.train(table, "--time", "when", status=2).err
    plant.train(table, "--time", "when", "--set", "files.time_format=%d/%m/%Y %Hh%M")
    assert plant.ledger["time"].diff().max() == 3600


def test_columns_match_by_name(trained):
    batch = rows("cavitation").assign(note="checked")
    trained.update(batch[batch.columns[::-1]].rename(columns={"s1": " S1 "}))
    assert trained.evaluate(rows("cavitation", seed=1))["accuracy"] > 0.98


def test_empty_identifying_and_counting_columns_are_left_out_and_reported(plant):
    table = first_rows().assign(
        spare=lambda table: table.s0.where(table.index % 3 == 0),
        serial=[f"SN{number * 37 % 450}" for number in range(450)],
        number=range(450),
        day=np.resize(["01/03/2024", "02/03/2024"], 450),
        shuffled=np.random.default_rng(0).permutation(450),
    )
    result = plant.train(table)
    assert plant.status["features"] == SENSORS
    assert all(
        f"Left out the column {name!r}" in result.out for name in ("spare", "serial", "number", "shuffled")
    )
    plant.update(rows("cavitation"))


def test_a_column_that_gives_the_label_away_is_pointed_out(plant):
    result = plant.train(first_rows().assign(ticket=np.repeat([7, 3, 5], 150)))
    assert "The column 'ticket' gives the target away" in result.out


def test_text_is_a_feature_and_new_categories_are_learned(plant):
    def running(mode, label, seed):
        return rows("normal", seed=seed, label=label).assign(mode=mode)

    plant.train(
        stack([running("auto", "fine", 0), running("auto", "fine", 1), running("manual", "override", 2)])
    )
    unseen = plant.predict(running("service", "", 3))
    assert set(unseen["prediction"]) == {"fine"}
    assert set(unseen["repairs"]) == {"mode: unseen category, read as 'auto'"}
    assert "mode ('service' in 150 rows)" in plant.update(running("service", "stopped", 4)).out
    assert plant.manifest.text_inputs[0].categories == ["auto", "manual", "service"]
    assert plant.evaluate(running("service", "stopped", 5))["accuracy"] > 0.95


def test_a_constant_sensor_is_kept_and_can_show_the_next_fault(plant):
    plant.train(first_rows().assign(leak=0))
    leaking = rows("normal", seed=1, label="leak").assign(leak=0.3)
    assert plant.predict(leaking)["unknown"].all()
    plant.update(leaking)
    assert plant.evaluate(rows("normal", seed=2, label="leak").assign(leak=0.3))["accuracy"] > 0.95


def test_tiny_and_far_off_readings_keep_their_resolution(plant):
    def rescaled(table):
        return table.assign(s0=table.s0 * 1e-7, s1=1e9 + table.s1)

    plant.train(rescaled(first_rows()))
    assert plant.manifest.input_type == "float64"
    assert plant.evaluate(rescaled(first_rows(seed=1)))["accuracy"] > 0.99


def test_drift_and_another_precision_are_reported(trained):
    quiet = trained.update(rows("gear", seed=1)).out
    assert "Note" not in quiet
    batch = rows("gear", seed=2)
    result = trained.update(batch.assign(s4=(batch.s4 + 3).round(5), s5=batch.s5.round(1)))
    assert "drift from the training rows of 'gear' in s4 (+" in result.out
    assert "s5 (1 decimals, not 5)" in result.out


def test_every_row_gets_an_answer_beside_its_own_cells(trained):
    table = spoilt(first_rows(2, seed=1), s4=(0, ""), s5=(1, "ERR")).assign(tag="0042", prediction="mine")
    path = trained.home / "result.xlsx"
    trained.run("predict", table, "--out", path)
    answers = pd.read_excel(path, engine="openpyxl", dtype=str, keep_default_na=False)
    assert answers["prediction"].tolist() == table["fault"].tolist()
    assert answers["repairs"][:3].tolist() == ["s4: no reading, filled", "s5: no reading, filled", ""]
    assert answers.loc[1, ["s5", "tag", "prediction (input)"]].tolist() == ["ERR", "0042", "mine"]
    assert trained.predict(table[:0]).empty


def test_elimination_stops_asking_the_device_for_noise(plant):
    plant.train(first_rows(), "--set", "eliminate=true")
    features = plant.status["features"]
    assert {"s0", "s1"} <= set(features) < set(SENSORS)
    assert plant.evaluate(first_rows(seed=1)[[*features, "fault"]])["accuracy"] > 0.99
    plant.update(first_rows(30, seed=2)[[*features, "fault"]])
    assert plant.status["rows"]["accepted"] == 540


def test_codes_that_mix_numbers_and_words_are_text(plant):
    plant.train(first_rows().assign(people=np.resize([0, 0, 0, 0, 1, 1, 1, 2, 2, 2, 2, "3+"], 450)))
    assert plant.manifest.text_inputs[0].categories == ["0", "1", "2", "3+"]
    plant.update(rows("cavitation").assign(people=1.0))
    assert (plant.status["rows"]["accepted"], len(plant.manifest.text_inputs[0].categories)) == (600, 4)
