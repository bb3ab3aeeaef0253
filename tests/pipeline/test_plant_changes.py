"""A plant changes, and its model folder goes on."""

import numpy as np
import pandas as pd
import pytest

from regrow.delivery.runner import Runner
from tests.plant import curve, first_rows, rows, stack


def test_a_renamed_column_is_found_under_either_name(plant):
    site, new = plant.home / "site", {"s1": "mesh", "fault": "state"}
    plant.train(first_rows(), "--set", f"ship_to={site}", "--set", "decimals={s1 = 1}")
    later = rows("cavitation").rename(columns=new)
    assert "set `rename`" in plant.update(later, status=2).err
    plant.edit("rename = {}", 'rename = {s1 = "mesh", fault = "state"}')
    assert (plant.predict(first_rows(seed=1).rename(columns=new))["prediction"] == first_rows().fault).all()
    assert "is new" not in plant.update(later).text
    assert "mesh" in plant.manifest.features and plant.manifest.stages["rounding"]["decimals"]["mesh"] == 1
    assert "450 rows had been received before" in plant.update(first_rows().rename(columns=new)).out
    plant.update(rows("imbalance"))
    assert plant.manifest.method == "increment"
    gear, device = rows("gear", 1, seed=1), Runner(site / "model", plant.home / "device")
    for table in (gear, gear.rename(columns=new)):
        assert device.predict(table.iloc[0].to_dict())["off_readings"].startswith("mesh: ")
        assert list(plant.predict(table))[:8] == [*table, "prediction"]


@pytest.mark.parametrize(
    ("rename", "message"),
    [
        ('{s1 = "s2"}', "the same name"),
        ('{s1 = "s2", s2 = "s1"}', "without a name of its own"),
        ('{s9 = "mesh"}', "not a column"),
    ],
)
def test_a_rename_that_cannot_be_right_is_refused(trained, rename, message):
    assert message in trained.run("train", "--set", f"rename={rename}", status=2).err


def with_oil(table, seed, level=0):
    """The new sensor follows s5."""
    return table.assign(
        oil=(50 + 2 * table.s5 + np.random.default_rng(seed).normal(level, 1, len(table))).round(2)
    )


def test_a_new_sensor_shows_a_new_fault_and_keeps_the_old_ones(plant):
    plant.train(first_rows(300), "--normal", "normal")
    assert "'oil' is new" in plant.update(with_oil(rows("normal", seed=1, label="dry"), 1, -20), status=3).out
    assert "20 accepted rows of 'normal'" in plant.run("train", "--set", "keep=oil", status=None).out
    plant.update(with_oil(rows("normal", 200, seed=2), 2))
    plant.run("train")
    assert "oil" in plant.manifest.features and plant.counts("held", "quarantined") == (0, 0)
    fresh = stack([with_oil(first_rows(seed=3), 3), with_oil(rows("normal", seed=4, label="dry"), 4, -20)])
    scores = plant.evaluate(fresh)
    assert scores["accuracy"] > 0.98 and scores["false_alarm_rate"] < 0.04
    plant.update(with_oil(first_rows(50, seed=5), 5))
    assert plant.manifest.method == "increment"


def test_a_new_sensors_gap_does_not_give_the_old_rows_away(plant):
    plant.train(first_rows(300))
    plant.update(with_oil(rows("normal", 30, seed=1), 1).assign(grade=["a", "b"] * 15))
    plant.run("train", "--set", "keep=oil,grade")
    twin = with_oil(rows("gear", 300, seed=2, label="twin"), 2).assign(grade=["a", "b"] * 150)
    assert "confused with" in plant.update(twin, status=3).out


def test_a_new_sensor_helps_a_regression(plant):
    plant.train(curve(), "--kind", "nonlinear")
    plant.update(curve(300, 1).assign(s5=lambda table: table.s0.round(2)))
    plant.run("train", "--set", "keep=s5", "--set", "gates.error_rise=0.2")
    assert plant.evaluate(curve(300, 2).assign(s5=lambda table: table.s0.round(2)))["rmse"] < 0.4


def test_a_sensor_is_taken_out(trained):
    later = rows("cavitation").drop(columns="s5")
    assert "--ignore COLUMN" in trained.update(later, status=2).err
    trained.run("train", "--ignore", "s5")
    trained.update(later)
    assert trained.evaluate(first_rows(seed=1).drop(columns="s5"))["accuracy"] > 0.99


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("faults", [False, True])
def test_one_promote_takes_in_a_second_machine(plant, faults, grouped):
    def second(table):
        return table.assign(s4=table.s4 + 12, s5=table.s5 / 2 - 6, machine="b")

    first = first_rows(400) if faults else rows("normal", 400)
    plant.train(
        first.assign(machine="a"), "--normal", "normal", "--group" if grouped else "--ignore", "machine"
    )
    plant.update(second(rows("normal", 300, seed=1)), status=3)
    plant.run("promote", "--reason", "It is the new pump")
    for table in (second(rows("normal", 1000, seed=2)), rows("normal", 1000, seed=3).assign(machine="a")):
        assert plant.evaluate(table)["false_alarm_rate"] < 0.035
    halfway = rows("normal", seed=4).assign(s4=6, s5=-3, machine="a")
    assert (
        plant.evaluate(stack([halfway.assign(fault="odd"), second(rows("imbalance"))]))["detection_rate"]
        > 0.95
    )
    plant.update(second(rows("normal", 200, seed=5)))


def test_a_class_is_forgotten_and_can_come_back(trained):
    assert "Did you mean 'gear'?" in trained.run("withdraw", "--label", "geer", status=2).err
    assert "no longer knows 'gear'" in trained.run("withdraw", "--label", "Gear").out
    assert (
        trained.manifest.labels == ["bearing", "normal"]
        and trained.predict(rows("gear", seed=1))["unknown"].all()
    )
    trained.update("--readmit", "1")
    assert trained.counts("accepted", "withdrawn") == (450, 0)


def test_old_rows_are_forgotten(plant):
    table = (
        first_rows()
        .sample(frac=1, random_state=0)
        .assign(at=pd.date_range("2024-01-01", periods=450, freq="D"))
    )
    plant.train(table, "--time", "at")
    assert "not a time" in plant.run("withdraw", "--before", "2024", status=2).err
    assert "There are no rows" in plant.run("withdraw", "--before", "2020-01-01", status=2).err
    plant.run("withdraw", "--before", "2024-03-01", "--label", "normal")
    assert plant.counts("withdrawn") == ((table.fault[:60] == "normal").sum(),)
    plant.run("withdraw", "--before", "2024-03-01")
    assert sorted(plant.trained) == list(range(60, 450))


def test_withdraw_needs_to_be_told_what(trained):
    assert "Say what to withdraw" in trained.run("withdraw", status=2).err
    assert "this folder has none" in trained.run("withdraw", "--before", "2024-01-01", status=2).err


def test_a_new_folder_may_start_with_an_old_ones_renames(plant):
    plant.train(first_rows(), "--set", 'rename={TT101 = "s1"}')
    plant.update(rows("cavitation").rename(columns={"s1": "TT101"}))
    assert plant.manifest.method == "increment"
