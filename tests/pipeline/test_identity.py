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


@pytest.mark.parametrize("place", range(150, 300, 30))
def test_a_correction_in_any_fold_supersedes_and_forces_a_full_retrain(plant, place):
    plant.train(relabelled(first_rows(), [place], "gear"))
    fold = plant.folds[place]
    plant.update(first_rows())
    assert plant.counts("received", "accepted", "superseded") == (451, 450, 1)
    assert plant.manifest.method == "full training"
    assert plant.folds[450] == fold and place not in plant.trained


def test_many_corrections_wait_for_a_person(plant):
    plant.train(relabelled(first_rows(), range(150, 200), "gear"))
    assert "regrow promote 2" in plant.update(first_rows(), status=3).out
    assert plant.counts("accepted", "held", "superseded") == (450, 50, 0)
    plant.run("promote", "2", "--reason", "Checked against the work orders")
    assert plant.counts("accepted", "held", "superseded") == (450, 0, 50)
    assert plant.evaluate(first_rows(seed=1))["accuracy"] > 0.99


def test_corrections_add_up_until_a_person_approves_them(plant):
    plant.train(relabelled(first_rows(), range(150, 170), "gear"))
    statuses = [plant.update(first_rows()[at : at + 4], status=None).status for at in (150, 154, 158)]
    assert statuses == [0, 0, 3]
    plant.run("promote", "--reason", "Checked against the work orders")
    plant.update(first_rows()[162:166])
    assert plant.counts("superseded", "held") == (16, 0)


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


def with_tickets(table):
    return table.assign(ticket=[f"T{number}" for number in range(len(table))])


def test_rows_are_known_by_their_id(plant):
    table = with_tickets(first_rows())
    plant.train(table.assign(s0=table.s0.mask(table.index == 7)), "--set", "id=ticket")
    plant.update(relabelled(table, [3], "gear"))
    assert plant.counts("received", "superseded", "quarantined") == (452, 2, 0)


def test_ids_that_start_again_stop_the_file(plant):
    plant.train(with_tickets(first_rows()), "--set", "id=ticket")
    before = plant.snapshot()
    error = plant.update(with_tickets(rows("gear", 40, seed=1)), status=2).err
    assert "'T0', 'T1'" in error and "--replace" in error and "--group" in error
    assert plant.snapshot() == before


def test_ids_may_start_again_in_each_group(plant):
    plant.train(with_tickets(first_rows()).assign(line="A"), "--set", "id=ticket", "--group", "line")
    plant.update(with_tickets(first_rows(seed=1)).assign(line="B"))
    assert plant.counts("accepted", "superseded") == (900, 0)


@pytest.mark.parametrize("key", [("--set", "id=ticket"), ("--time", "ticket")])
def test_replace_mends_readings(plant, key):
    table = first_rows().assign(ticket=np.arange(450))
    plant.train(table.assign(s3=table.s3.mask(table.index == 7, 2.5)), *key)
    if key[0] == "--set":
        assert "--replace" in plant.update(table, status=2).err
    plant.update(table, "--replace")
    assert plant.counts("received", "accepted", "superseded") == (451, 450, 1)
    assert plant.ledger["state"][7] == "superseded"


def test_replace_needs_an_id_or_a_time(trained):
    assert "neither" in trained.update(first_rows(), "--replace", status=2).err


def test_a_second_machine_with_the_same_stamps_adds_its_rows(plant):
    times = pd.date_range("2024-01-01", periods=600, freq="min")
    plant.train(first_rows(200).assign(at=times), "--time", "at")
    plant.update(first_rows(200, seed=1).sample(frac=1, random_state=0).assign(at=times))
    assert plant.counts("received", "accepted") == (1200, 1200)


def test_the_hour_that_repeats_when_the_clocks_go_back_is_kept(plant):
    times = pd.date_range("2024-10-26 19:30", periods=450, freq="min")
    plant.train(first_rows().assign(at=times), "--time", "at")
    plant.update(rows("gear", 60, seed=1).assign(at=times[-60:]))
    assert plant.counts("received", "accepted") == (510, 510)


def idle(count):
    return rows("normal", 1, seed=9).iloc[[0] * count].reset_index(drop=True)


def test_equal_rows_of_an_idle_machine_all_count(plant):
    plant.train(stack([first_rows(), idle(100)]))
    plant.update(stack([rows("gear", 20, seed=1), idle(30)]))
    assert plant.counts("received", "accepted") == (600, 600)


@pytest.mark.parametrize("before", [first_rows(), first_rows()[:0]], ids=["same file", "new file"])
def test_one_relabelled_idle_row_supersedes_one_at_most(plant, before):
    plant.train(stack([first_rows(), idle(100)]))
    plant.update(stack([before, relabelled(idle(100), [50], "gear")]), status=None)
    assert plant.counts("superseded") == (1 if len(before) else 0,)
    assert plant.ledger["state"][450:550].eq("accepted").sum() >= 99


def test_a_withdrawn_file_sent_again_names_readmit(trained):
    trained.update(rows("cavitation"))
    trained.run("withdraw", "2")
    assert "regrow update --readmit 2" in trained.update(rows("cavitation")).out
    trained.update("--readmit", "2")
    assert trained.counts("accepted", "withdrawn") == (600, 0)


def test_spellings_merge_only_where_the_readings_agree_or_one_is_a_stray(plant):
    faults = [rows("bearing", label="Ha"), rows("gear", label="HA"), rows("cavitation", label="wear")]
    others = [rows("cavitation", seed=1, label="Wear"), rows("normal", 2, seed=1, label="NORMAL")]
    plant.train(stack([rows("normal"), *faults, *others]))
    assert [label.replace("W", "w") for label in plant.status["classes"]] == ["HA", "Ha", "normal", "wear"]
    assert plant.evaluate(stack([rows("bearing", 50, 2, "Ha"), rows("gear", 50, 2, "HA")]))["accuracy"] > 0.98


def test_a_category_with_a_no_break_space_is_the_known_one(plant):
    table = coded().replace({"middle": "in between"})
    spaced = coded(seed=1).replace({"middle": "in\u00a0between"})
    plant.train(table, "--kind", "id3")
    assert plant.evaluate(spaced)["accuracy"] > 0.99
    assert "not seen" not in plant.update(spaced).out
    assert sorted(plant.manifest.text_inputs[0].categories) == ["high", "in between", "low"]


def test_a_new_column_gets_a_note(trained):
    assert "'torque' is new" in trained.update(rows("cavitation").assign(torque=1.5)).out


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
    plant.update(later)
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


def test_an_id_that_comes_twice_in_a_file_is_one_row(plant):
    table = with_tickets(first_rows())
    doubled = stack([relabelled(table, [3], "gear"), table])
    plant.train(doubled, "--set", "id=ticket")
    plant.update(doubled)
    assert plant.ledger["label"].value_counts().tolist() == [150] * 3


def test_rows_deleted_from_a_mended_file_do_not_come_back(trained):
    good, stray, wrong = rows("normal", 30, 1), rows("bearing", 2, 1, "normal"), rows("gear", 30, 1)
    trained.update(stack([good, stray, wrong.assign(fault="bearing")]), status=3)
    trained.update(stack([good, wrong]))
    trained.run("train", "--set", "n_estimators=21")
    assert trained.counts("accepted", "held") == (510, 2)


def test_mending_only_the_suspects_frees_the_rest_of_their_file(trained):
    trained.update(stack([rows("normal", 30, 1), rows("gear", 30, 1, "bearing")]), status=3)
    trained.update(rows("gear", 30, 1))
    assert trained.counts("accepted", "held") == (510, 0)
