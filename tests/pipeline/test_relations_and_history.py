"""Faults that show only between sensors, or only over time."""

import io
import subprocess

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from regrow.delivery.runner import Runner
from tests.plant import PYTHONS, Plant, curve, first_rows, stack

PUMP = ["flow", "shake", "speed"]


def pump(condition, count=400, seed=0):
    """A leak takes a little from the flow that the speed gives. A rattle widens the shake's swings."""
    random = np.random.default_rng([seed, len(condition), ord(condition[0])])
    speed = random.uniform(10, 50, count)
    flow = 2 * speed + random.normal(0, 0.1, count) - (condition == "leak")
    shake = random.normal(0, 4 if condition == "rattle" else 1, count) + 20 * (condition == "knock")
    return pd.DataFrame({"speed": speed, "flow": flow, "shake": shake}).round(3).assign(fault=condition)


def log(*conditions, count=400, seed=0, start="2024-01-01"):
    table = stack(pump(each, count, seed + place) for place, each in enumerate(conditions))
    return table.assign(at=pd.date_range(start, periods=len(table), freq="min"))


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """Two pumps in one log, under a history of 12 rows."""
    plant = Plant(tmp_path_factory.mktemp("history"))
    both = [log("normal", "rattle", "leak", seed=10 * each).assign(pump=f"p{each}") for each in (1, 2)]
    options = ["--time", "at", "--group", "pump", "--normal", "normal", "--set", "history=12"]
    plant.train(stack(both).sort_values("at"), *options, "--set", f"ship_to={plant.home / 'site'}")
    return plant


def test_relations_are_kept_only_where_they_help(trained):
    assert "relations" not in trained.manifest.forest
    plant = Plant(trained.home / "pumps")
    plant.home.mkdir()
    plant.train(stack([pump("normal"), pump("knock")]), "--normal", "normal")
    plant.update(pump("leak"))
    assert plant.manifest.forest["relations"] and plant.evaluate(pump("leak", seed=1))["accuracy"] > 0.98
    plant.update(pump("leak", 100, seed=2))
    assert plant.manifest.method == "increment"
    plant.run("train", "--set", "relations=false", status=3)


def test_relations_do_not_flatter_the_evidence(plant):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(240, 60)).round(4)).add_prefix("n")
    out = plant.train(noise.assign(fault=["a", "b"] * 120), "--set", "relations=true", status=3).out
    assert "first version gate failed" in out


def test_an_alarm_says_which_reading_is_off_which_way_and_by_how_much(watched):
    table = log("normal", "leak", count=40, seed=5)
    table.loc[20, "shake"] = 30
    said = watched.predict(table)["off_readings"]
    assert said[20] == "shake: 30 high" and (said[:20] == "").mean() > 0.9
    leak = r"(?:flow: (?:0\.[7-9]\d?|1(?:\.[1-3])?) low|speed: 0\.[3-6]\d? high) for the other readings"
    assert said[55:].str.fullmatch(leak).all()
    told = watched.run("explain", table, "--row", 70).out + watched.run("explain").out
    page = watched.folder.read("report.html").decode()
    assert f"Unlike healthy running: {said[69]}" in told and "for the other readings" in page
    assert not any(word in told + page for word in ("\x1f", "flow residual", "direction 1"))


def test_history_finds_a_swing_and_keeps_quiet_after_each_start(watched):
    assert watched.evaluate(log("rattle", seed=5))["accuracy"] > 0.9
    starts = log("normal", count=1500, seed=5).assign(pump=np.arange(1500) // 5)
    assert watched.evaluate(starts)["false_alarm_rate"] < 0.05


def test_the_runner_keeps_each_machines_rows_across_a_gap_and_a_swap(watched):
    one = stack(
        [log("normal", "rattle", count=25, seed=5), log("normal", count=20, seed=7, start="2024-02-01")]
    )
    table = stack([one.assign(pump="a"), log("leak", "normal", count=35, seed=9).assign(pump="b")])
    table = table.sort_values("at", kind="stable", ignore_index=True)
    table.loc[30:33, "flow"] = np.nan
    device, found = Runner(watched.home / "site/model", watched.home / "device", check_seconds=0), []
    for place, row in table.iterrows():
        if place == 60:
            watched.run("train", "--set", "keep=flow")  # the same forest under a new number
        found.append(device.predict(row.to_dict()))
    expected, found = watched.predict(table), pd.DataFrame(found)
    assert device.version == 2
    pd.testing.assert_frame_equal(found, expected[found.columns], check_dtype=False, atol=1e-4)
    after_the_gap = watched.predict(table[-20:])
    pd.testing.assert_frame_equal(
        after_the_gap, expected[-20:].reset_index(drop=True).astype({"flow": float})
    )
    pd.testing.assert_frame_equal(watched.predict(table[::-1])[::-1].reset_index(drop=True), expected)
    with pytest.raises(ValueError, match="'noon' in 'at' cannot be read"):
        device.predict(table.iloc[0].to_dict() | {"at": "noon"})


def test_a_bare_caller_sends_the_last_rows_and_their_window(watched):
    table = log("rattle", count=30, seed=5)
    session = onnxruntime.InferenceSession(watched.folder.read("model.onnx"))
    feed = {"X": table[watched.manifest.features][-12:].to_numpy(np.float32), "windows": np.array([[0, 11]])}
    (shares,) = session.run(["probabilities"], feed)[0]
    assert shares.max() == pytest.approx(watched.predict(table)["confidence"].iloc[-1], abs=1e-4)


def test_history_does_not_flatter_the_evidence(plant):
    noise = np.random.default_rng(0).normal(size=(2400, 3)).round(4)
    table = pd.DataFrame(noise, columns=PUMP).assign(fault=np.tile(np.repeat(["a", "b"], 40), 30))
    assert "first version gate failed" in plant.train(table, "--set", "history=30", status=3).out


def test_a_class_shorter_than_its_windows_is_learned_and_unproven(plant):
    plant.train(log("normal", "rattle", count=300), "--time", "at", "--set", "history=20")
    assert "'knock' is unproven" in plant.update(log("knock", count=25, start="2024-03-01")).out
    assert plant.manifest.method == "increment" and plant.evaluate(log("knock", seed=3))["accuracy"] > 0.9


def test_a_quantity_may_have_a_history_but_a_forecast_may_not(plant):
    def sluggish(seed):
        table = curve(800, seed)
        return table.assign(fault=table.s0.rolling(8, min_periods=1).mean(), at=np.arange(800))

    options = ["--kind", "nonlinear", "--time", "at", "--set", "history=8"]
    assert "Remove `history`" in plant.train(sluggish(0), *options, "--set", "lags=2", status=2).err
    plant.train(sluggish(0), *options)
    assert plant.evaluate(sluggish(1))["rmse"] < 0.05


def test_history_is_suggested_for_a_series(plant):
    table = first_rows()
    assert "--set history=20" in plant.train(table.assign(s5=table.s5.cumsum().round(3))).text


def test_an_increment_that_would_pass_gives_way_to_relations_that_do_better(plant):
    def leak(seed):
        return pump("normal", seed=seed).assign(flow=lambda table: table.flow - 2, fault="leak")

    for relations, method in (("false", "increment"), ("auto", "full training")):
        plant.model = plant.home / relations
        options = [
            "--set",
            f"relations={relations}",
            "--set",
            "gates.recall_drop=0.5",
            "--set",
            "gates.retention=0.5",
        ]
        plant.train(
            stack([pump("normal"), pump("knock")]), *options, "--set", "gates.recall_drop_from_best=0.5"
        )
        plant.update(leak(1))
        assert plant.manifest.method == method
    assert plant.evaluate(leak(2))["accuracy"] > 0.99


@pytest.mark.parametrize("python", PYTHONS)
def test_every_runtime_passes_the_bundles_test_and_agrees(watched, python):
    table, site = log("normal", "rattle", "leak", count=40, seed=5), watched.home / "site/model"
    command = [python, site / "1/runner.py", site, watched.save(table), "--cache", watched.home / "cache"]
    found = pd.read_csv(io.BytesIO(subprocess.check_output(command)))
    assert found[["prediction", "alarm"]].equals(watched.predict(table)[["prediction", "alarm"]])
