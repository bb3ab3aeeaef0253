"""The false-alarm budget, confidence, and sensors that have failed."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from regrow.delivery.runner import Runner
from tests.plant import SENSORS, coded, curve, first_rows, rows, stack


def faint(count, seed=0, healthy="normal"):
    """One plain fault, and one that lies only two standard deviations from healthy."""
    wear = rows("bearing", count, seed, "wear")
    return stack(
        [rows("normal", 2 * count, seed, healthy), rows("gear", count, seed), wear.assign(s0=wear.s0 - 7)]
    )


def test_without_a_budget_the_verdict_gives_the_false_alarms_and_the_way_to_one(plant):
    out = plant.train(faint(500)).out
    assert f"calls {plant.status['score']['false_alarms']:.1%} of the 'normal' rows a fault" in out
    assert (
        "regrow train --normal=normal" in out
        and "Healthy rows that raise an alarm" in plant.folder.read("report.html").decode()
    )
    assert plant.evaluate(faint(2000, seed=1))["false_alarm_rate"] > 0.05


@pytest.mark.parametrize("kind", ["extra-trees", "id3"])
def test_a_budget_holds_from_the_first_version_on_and_costs_a_plain_fault_nothing(plant, kind):
    def assert_within_budget():
        scores = plant.evaluate(faint(2000, seed=1, healthy="running"))
        assert scores["false_alarm_rate"] <= 0.04 and scores["recall"]["gear"] > 0.99
        assert 0.55 < scores["detection_rate"] < 0.9

    budget = ["--normal", "Running", "--set", "false_alarm_rate=0.04", "--set", "n_estimators=100"]
    plant.train(faint(500, healthy="running"), "--kind", kind, *budget)
    assert_within_budget()
    plant.update(rows("cavitation"))
    assert_within_budget()


def test_turning_the_budget_on_is_not_blamed_for_the_recall_that_it_costs(plant):
    plant.train(faint(500))
    assert "has not learned 'wear'" in plant.run("train", "--normal", "normal").out
    assert plant.evaluate(faint(2000, seed=1))["false_alarm_rate"] <= 0.01
    plant.update(rows("imbalance").assign(s3=lambda table: table.s3 - 7), status=3)


def test_the_file_raises_the_alarm_itself(plant):
    plant.train(faint(300), "--normal", "normal")
    table = stack([faint(300, seed=1), rows("cavitation", 20)])
    session = onnxruntime.InferenceSession(plant.folder.read("model.onnx"))
    label, alarm = session.run(["label", "alarm"], {"X": table[SENSORS].to_numpy(np.float32)})
    answers = plant.predict(table)
    assert (label == answers["prediction"]).all() and (alarm == answers["alarm"]).all() and alarm[-20:].all()
    assert (alarm == (label != "normal") | answers["unknown"]).all()


def test_normal_must_be_one_of_the_classes(plant):
    assert "'healthy', but the classes with" in plant.train(first_rows(), "--normal", "healthy", status=2).err
    assert "are for classes" in plant.train(curve(), "--kind", "nonlinear", "--normal", "1", status=2).err


def test_an_alarm_may_need_several_rows_running_on_one_machine(plant):
    table = first_rows().assign(machine=np.arange(450) % 5)
    plant.train(table, "--group", "machine", "--set", "alarm_after=3", "--set", "false_alarm_rate=0.0001")
    conditions = ["gear", "gear", "normal", "gear", "gear", "gear", "gear", "normal"]
    one = stack([rows(each, 1, seed) for seed, each in enumerate(conditions, 1)]).assign(machine="a")
    both = pd.concat([one, rows("normal", 8, seed=20).assign(machine="b")]).sort_index(kind="stable")
    alarms = plant.predict(both)["alarm"]
    assert alarms[::2].tolist() == [False] * 5 + [True, True, False] and not alarms[1::2].any()


def test_with_times_evaluate_gives_false_alarms_a_day_and_the_delay(plant):
    def timed(table):
        return table.assign(at=pd.date_range("2024-01-01", periods=len(table), freq="h"))

    plant.train(timed(first_rows()), "--time", "at", "--set", "false_alarm_rate=0.0001")
    late = [rows("normal", 3, 2, "gear"), rows("gear", 9, seed=1)]
    scores = plant.evaluate(timed(stack([rows("normal", 46, seed=1), rows("gear", 2, 2, "normal"), *late])))
    assert (scores["false_alarms_per_day"], scores["detection_delay_seconds"]) == (0.5, 3 * 3600)


def test_confidence_is_about_as_high_as_answers_are_right(plant):
    def blurred(count, seed):
        table = stack(
            [first_rows(count, seed), rows("cavitation", count, seed), rows("imbalance", count, seed)]
        )
        noise = np.random.default_rng(seed).normal(size=(len(table), 20)).round(3)
        return table.assign(
            **(table[SENSORS] + np.random.default_rng(seed).normal(0, 2.5, (len(table), 6))).round(3)
        ).join(pd.DataFrame(noise).add_prefix("n"))

    plant.train(blurred(300, 0), "--set", "n_estimators=100", "--set", "max_features=3")
    answers = plant.predict(blurred(600, 1))
    right = answers["prediction"] == answers["fault"]
    gaps = (
        (right - answers["confidence"]).groupby(pd.qcut(answers["confidence"], 10, duplicates="drop")).sum()
    )
    assert gaps.abs().sum() / len(answers) < 0.04 and plant.manifest.answering.power > 1.5


def test_a_row_is_unknown_when_its_answer_rests_on_a_missing_sensor(trained):
    table = rows("gear", 30, seed=1)
    for missing, unknown in ((SENSORS, True), (["s1"], True), (["s5"], False)):
        answers = trained.predict(table.assign(**dict.fromkeys(missing, np.nan)))
        assert (answers["unknown"] == unknown).mean() > (0.99 if unknown else 0.9)
        assert answers["faulty_sensors"].str.contains(f"{missing[0]}: missing").all()


def test_the_file_itself_knows_a_row_with_no_readings(plant):
    plant.train(coded(), "--kind", "id3")
    session = onnxruntime.InferenceSession(plant.folder.read("model.onnx"))
    feed = {
        "X": np.array([[np.nan], [3]], np.float32),
        "X_text": np.array([["", "", ""], ["low", "own", "N"]], object),
    }
    assert (session.run(["novelty"], feed)[0] > plant.manifest.novelty_threshold).tolist() == [True, False]


def test_a_frozen_or_impossible_sensor_is_named(trained):
    answers = trained.predict(rows("gear", 30, seed=1).assign(s1=0.1))
    assert answers["faulty_sensors"].tolist() == [""] * 9 + ["s1: frozen"] * 21 and answers["alarm"][9:].all()
    assert (
        trained.predict(rows("normal", 1, seed=1).assign(s4=1e6))["faulty_sensors"][0]
        == "s4: far out of range"
    )


def test_a_row_read_twice_or_a_fault_that_pins_a_sensor_is_not_a_freeze(plant):
    plant.train(stack([first_rows(), rows("normal", seed=3, label="closed").assign(s1=-6.0)]))
    for table in (rows("normal", 1, seed=1).iloc[[0] * 40], rows("normal", 40, seed=4).assign(s1=-6.0)):
        assert set(plant.predict(table)["faulty_sensors"]) == {""}


def test_the_runner_fed_row_by_row_answers_as_predict_does_across_a_swap(plant):
    site = plant.home / "site"
    plant.train(faint(200), "--normal", "normal", "--set", "alarm_after=2", "--set", f"ship_to={site}")
    table = faint(20, seed=1).sample(frac=1, random_state=0, ignore_index=True)
    table.loc[30:55, "s1"], table.loc[5:8, "s0"] = 0.25, np.nan
    device, found = Runner(site / "model", plant.home / "device", check_seconds=0), []
    for place, row in table.iterrows():
        if place == 35:
            plant.run("train", "--set", "keep=s0")  # the same forest under a new number
        found.append(device.predict(row.to_dict()))
    expected, found = plant.predict(table), pd.DataFrame(found)
    assert device.version == 2 and expected["faulty_sensors"][39] == "s1: frozen"
    pd.testing.assert_frame_equal(found, expected[found.columns], check_dtype=False, atol=1e-4)


def test_a_slow_sensor_in_a_log_of_several_machines_is_not_frozen(plant):
    table = first_rows(600).assign(machine=np.arange(1800) % 6)
    table["s5"] = table.s5.groupby([table.machine, table.index // 180]).transform("first")
    plant.train(table, "--group", "machine")
    assert not plant.predict(table)["faulty_sensors"].str.contains("frozen").any()


def test_a_logger_that_hangs_while_its_clock_runs_raises_the_alarm(plant):
    plant.train(first_rows().assign(at=np.arange(450)), "--time", "at")
    hung = rows("normal", 1, seed=1).iloc[[0] * 30].assign(at=np.arange(30))
    assert plant.predict(hung)["alarm"].tolist() == [False] * 9 + [True] * 21
