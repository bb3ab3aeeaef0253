"""From healthy rows alone, through an alarm and `discover`, to a named fault."""

import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from regrow.delivery.runner import Runner
from regrow.delivery.watch import Sensors
from regrow.flows.discover import discover
from tests.plant import SENSORS, Plant, coded, curve, first_rows, rows, stack


@pytest.fixture(scope="module")
def _monitor(tmp_path_factory):
    plant = Plant(tmp_path_factory.mktemp("monitor"))
    plant.train(timed(rows("normal", 1000)).drop(columns="fault"), "--normal", "normal", "--time", "at")
    return plant.model


@pytest.fixture
def monitor(plant, _monitor):
    shutil.copytree(_monitor, plant.model)
    return plant


def timed(table, start="2024-01-01"):
    return table.assign(at=pd.date_range(start, periods=len(table), freq="min"))


def stream(*spells, start="2024-02-01"):
    return timed(stack(rows(name, count, seed) for seed, (name, count) in enumerate(spells, 1)), start)


def discovered(plant, table):
    said = plant.run("discover", table.drop(columns="fault"), "--out", plant.home / "found.csv").out
    return said, pd.read_csv(plant.home / "found.csv", keep_default_na=False)


def test_from_healthy_rows_to_a_named_fault_on_the_device(monitor):
    monitor.run("ship", "--to", site := monitor.home / "site")
    device, gear = Runner(site / "model", monitor.home / "device", check_seconds=0), rows("gear", 200, seed=9)
    answer = device.predict(gear.iloc[0].to_dict())
    assert (answer["prediction"], answer["unknown"], answer["alarm"]) == ("normal", True, True)

    table = stream(
        ("normal", 300), ("gear", 80), ("normal", 200), ("bearing", 60), ("normal", 99), ("gear", 40)
    )
    said, found = discovered(monitor, table)
    assert list(found) == [*SENSORS, "at", "proposal"] and "proposes 2 new faults" in said
    assert (
        found["proposal"] == table.fault.map({"gear": "unknown_1", "bearing": "unknown_2", "normal": ""})
    ).mean() > 0.99
    assert "nearest to 'normal'. Unlike that class: s1: " in said
    assert "2024-02-01 05:00:00 to 2024-02-01 06:19:00" in said
    assert (monitor.home / "found.csv.html").read_text().count("<figure>") == 4

    assert "No row of" in monitor.update(found, status=2).err
    monitor.update(found.replace({"unknown_1": "gear"}))
    assert monitor.manifest.labels == ["normal", "gear"] and monitor.counts("quarantined", "held") == (0, 0)
    monitor.run("ship", "--to", site)
    answers = pd.DataFrame(device.predict_many(gear.to_dict("records")))
    assert (answers["prediction"] == "gear").all() and answers["alarm"].all()
    assert answers["unknown"].mean() < 0.05
    assert device.predict(rows("bearing", 1, seed=9).iloc[0].to_dict())["unknown"]
    monitor.update(found.replace({"unknown_2": "bearing"}).rename(columns={"proposal": "fault"}))
    assert monitor.manifest.labels == ["normal", "gear", "bearing"] and monitor.counts("quarantined") == (0,)


def modes(count, seed, offset=0.0):
    """Three set points, one after another. In each, the flow follows the speed by another rule."""
    random, mode = np.random.default_rng(seed), np.arange(count) * 3 // count
    speed = 20 + 20 * mode + random.normal(size=count)
    flow = np.array([30, 90, 70])[mode] + (speed - 20 - 20 * mode) * np.array([2, -1, 1])[mode]
    table = pd.DataFrame(
        {"speed": speed, "flow": flow + random.normal(offset, 0.1, count), "heat": random.normal(size=count)}
    )
    return table.round(3).assign(fault="normal")


def test_a_monitor_copes_with_several_modes_and_keeps_its_sensitivity(plant):
    assert "in 3 operating modes" in plant.train(modes(3000, 0), "--normal", "normal").out
    for _ in ("as a monitor", "with a fault"):
        assert plant.evaluate(modes(6000, 1))["false_alarm_rate"] <= 0.015
        assert plant.predict(modes(300, 2, offset=0.8))["unknown"].mean() > 0.97
        plant.update(modes(200, 3).assign(heat=lambda table: table.heat + 10, fault="hot"))


def test_the_graphs_distance_is_the_monitors(plant):
    wide = (
        pd.DataFrame(np.random.default_rng(0).normal(size=(500, 140)).cumsum(axis=1)).add_prefix("w").round(3)
    )
    for number, table in enumerate((modes(600, 0).drop(columns="fault"), wide)):
        plant.model = plant.home / f"model{number}"
        table.iloc[::20, 1] = np.nan  # so that a gap there does not make a row unknown by itself
        plant.train(table, "--normal", "normal", "--set", "missing=fill")
        manifest = plant.manifest
        X = 1.01 * table[manifest.features][::7].to_numpy(np.float32)
        X[::3, 1] = np.nan
        (novelty,) = onnxruntime.InferenceSession(plant.folder.read("model.onnx")).run(["novelty"], {"X": X})
        nearest = np.min([mode.measure(X)[0] for mode in Sensors(manifest.model_dump()).modes], axis=0)
        np.testing.assert_allclose(
            novelty / manifest.novelty_threshold, nearest / manifest.answering.monitor.limit, 1e-4
        )


def test_a_missing_sensor_is_no_broken_relation(plant):
    table = stack([rows("gear"), rows("normal", 1500)]).assign(
        s5=lambda rows: (rows.s4 + rows.s5 / 50).round(4)
    )
    plant.train(table[:-500], "--normal", "normal")
    answers = plant.predict(table[-500:].assign(s5=np.nan))
    assert answers["alarm"].mean() < 0.02 and (answers["faulty_sensors"] == "s5: missing").all()


def test_a_dead_sensor_does_not_silence_a_monitor(monitor):
    for value in (np.nan, 0.1):
        assert monitor.predict(rows("gear", 50, seed=1).assign(s1=value))["alarm"][10:].all()


def test_a_few_rows_promise_no_budget(plant):
    assert (
        "25 rows cannot show that it keeps to 1%" in plant.train(rows("normal", 25), "--normal", "normal").out
    )
    unlabelled = rows("normal", seed=1).drop(columns="fault")
    assert "`regrow train FILE --normal normal`" in plant.update(unlabelled, status=2).err
    assert "from 175 rows" in plant.train(unlabelled, "--normal", "normal").out


def test_the_change_from_one_known_class_to_another_is_no_new_fault(plant):
    plant.train(first_rows(600), "--normal", "normal", "--set", "history=20")
    table = stream(*((name, 200) for name in ("normal", "gear", "normal", "bearing", "gear", "normal")))
    assert "proposes no new fault" in discovered(plant, table)[0]


def test_a_long_fault_after_a_few_healthy_rows_is_no_drift(monitor):
    said, _ = discovered(monitor, stream(("normal", 30), ("gear", 900)))
    assert "unknown_1: " in said and "drifted" not in said


def test_a_monitor_is_refused_where_it_would_mislead(plant):
    def refusal(table, status=2):
        return plant.train(table, "--normal", "normal", status=status).text

    assert "--normal LABEL trains a monitor" in plant.train(rows("normal"), status=2).err
    assert "has no column 'fault'" in refusal(first_rows().rename(columns={"fault": "state"}))
    assert "Did you mean 'falt'?" in refusal(
        first_rows().replace("normal", "good").rename(columns={"fault": "falt"})
    )
    assert "A monitor needs 20" in refusal(rows("normal", 15))
    assert "a column of numbers" in refusal(coded().drop(columns=["rating", "fault"]))
    swinging = rows("normal", 500)
    swinging.loc[400:, SENSORS] *= np.geomspace(3, 300, 100)[:, None]
    assert "One stretch of the rows is unlike the rest" in refusal(swinging, status=3)


def test_known_rows_give_no_proposal_however_many(trained):
    table = stack([rows("normal", 30_000, seed=1), first_rows(300, seed=2)])
    said, found = discovered(trained, table)
    assert "proposes no new fault" in said and "drifted" not in said and set(found["proposal"]) == {""}
    table = stack([table, rows("cavitation", 25)])
    assert (discovered(trained, table)[1]["proposal"] != "").equals(table.fault == "cavitation")


@pytest.mark.parametrize(
    "shift", [np.full(900, 2.0), np.full(900, 8.0), np.linspace(0, 6, 900)], ids=["slight", "gross", "slow"]
)
def test_drift_is_said_to_be_drift_and_hides_no_fault(monitor, shift):
    table = stream(("normal", 400), ("gear", 60), ("normal", 440))
    said, found = discovered(monitor, table.assign(s4=table.s4 + shift))
    assert "Healthy running has drifted as a whole (s4: " in said
    assert ((found["proposal"] != "") == (table.fault == "gear")).mean() > 0.99


def test_a_dead_sensor_is_no_new_fault(trained):
    said, found = discovered(trained, rows("gear", 200, seed=1).assign(s1=np.nan))
    assert "left out 200 rows" in said and set(found["proposal"]) == {""}


def test_discover_refuses_what_it_cannot_do(plant):
    plant.train(curve(), "--kind", "nonlinear")
    assert (
        "predicts a quantity" in plant.run("discover", curve(), "--out", plant.home / "x.csv", status=2).err
    )
    assert "--out FILE" in plant.run("discover", curve(), status=2).err


def test_a_watched_folder_tells_of_each_group_once(monitor):
    def alerts(name=None, *spells):
        if name:
            monitor.save(stream(*spells).drop(columns="fault"), monitor.model / "unlabelled" / name)
        return [(each.name, each.text.partition(":")[0]) for each in discover.fn(str(monitor.model)).alerts]

    (monitor.model / "unlabelled").mkdir()
    assert alerts("1.csv", ("normal", 200), ("gear", 6)) == []
    assert alerts("2.csv", ("normal", 100), ("normal", 1), ("gear", 9)) == [("group.discovered", "unknown_1")]
    assert alerts() == alerts("3.csv", ("gear", 20), ("normal", 50)) == []
    (monitor.model / "unlabelled/4.csv").write_text("a,b\n1,2\n")
    assert [name for name, _ in alerts()] == ["file.unusable"]
    assert alerts("5.csv", ("bearing", 90)) == [("group.discovered", "unknown_2")]
    found = pd.read_csv(monitor.model / "discovered/2/rows.csv")
    assert found["proposal"].value_counts().to_dict() == {"unknown_2": 90, "unknown_1": 35}


def test_a_watched_file_may_be_overwritten_and_a_column_renamed(monitor):
    folder = monitor.model / "unlabelled"
    folder.mkdir()
    monitor.edit("rename = {}", 'rename = {s0 = "heat"}')
    monitor.save(stream(("normal", 50)).drop(columns="fault"), folder / "old.csv")
    for number, fault in enumerate(("gear", "bearing"), 1):
        table = stream(("normal", 300), (fault, 80)).drop(columns="fault").rename(columns={"s0": "heat"})
        monitor.save(table, folder / "today.csv")
        assert f"unknown_{number}: 8" in monitor.run("discover").out
    assert pd.read_csv(monitor.model / "discovered/2/rows.csv")["heat"].median() > 8


def test_a_fault_that_develops_or_swings_is_one_proposal(monitor):
    table = stream(("normal", 100), ("normal", 200), ("normal", 100), ("normal", 100), ("gear", 100))
    turn = np.linspace(0, 5, 200)
    table.loc[100:299, ["s2", "s3"]] += 30 * np.column_stack([np.cos(turn), np.sin(turn)])
    table.loc[400:499, "s5"] += np.tile([12, -12], 50)
    found = discovered(monitor, table)[1]["proposal"]
    assert [found[first:last].nunique() for first, last in ((100, 300), (400, 500), (500, 600))] == [1, 1, 1]
    assert found.nunique() == 4


def test_a_users_own_column_of_proposals_is_not_taken_for_labels(trained):
    trained.update(rows("cavitation").assign(proposal="replace the seal"))
    assert trained.manifest.labels[-1] == "cavitation"
