"""Discrete tables, regression and series, through the same flows."""

import numpy as np
import pandas as pd
import pytest

from tests.plant import coded, curve, first_rows, stack


def test_id3_trains_updates_and_maps_unseen_values(plant):
    plant.train(coded(), "--kind", "id3")
    plant.update(coded(200, seed=1))
    assert (plant.manifest.version, plant.manifest.method) == (2, "full training")
    table = coded(seed=2)
    assert plant.evaluate(table)["accuracy"] > 0.99
    nearly = plant.run("predict", table.assign(rating=table.rating + 0.9))
    assert "rating: unseen value (600)" in nearly.err
    assert plant.predict(table.assign(rating=table.rating + 0.9))["prediction"].equals(
        plant.predict(table)["prediction"]
    )


def test_labels_can_be_merged(plant):
    plant.train(coded(), "--kind", "id3", "--set", 'labels={review = "refuse"}')
    assert plant.status["classes"] == ["approve", "refuse"]
    assert plant.evaluate(coded(seed=1))["accuracy"] > 0.99


def test_id3_without_thresholds_bins_continuous_columns_on_training_rows(plant):
    table = first_rows()
    plant.train(table, "--kind", "id3", "--set", "threshold_splits=false", "--set", "bins.s0=[4.5]")
    steps = plant.manifest.stages["bins"]["steps"]
    assert steps["s0"]["edges"] == [4.5]
    assert steps["s1"]["edges"] == pytest.approx(table.s1.quantile([0.25, 0.5, 0.75]).tolist())
    assert plant.evaluate(first_rows(seed=1))["accuracy"] > 0.85


def test_evaluate_prints_a_confusion_matrix(trained):
    lines = trained.run("evaluate", first_rows(10, seed=1).replace({"gear": "bearing"})).out.splitlines()
    assert ["bearing", "10", ".", "10", "50.0%"] in [line.split() for line in lines]


@pytest.mark.parametrize(
    ("table", "kind"), [(coded(), "id3"), (first_rows(), "extra-trees"), (curve(), "nonlinear")]
)
def test_explain_speaks_in_the_users_columns(plant, table, kind):
    plant.train(table, "--kind", kind)
    column = table.columns[0]
    overview = plant.run("explain").out
    assert f"{column} " in overview and "if " in overview
    assert column in plant.run("explain", table, "--row", "200").out
    assert "has only" in plant.run("explain", table, "--row", "9000", status=2).err


def test_regression_gives_intervals_and_flags_outliers(plant):
    plant.train(curve(3000), "--kind", "nonlinear")
    scores = plant.evaluate(curve(2000, seed=1))
    assert scores["rmse"] < 0.2 and scores["interval_coverage"] == pytest.approx(0.9, abs=0.04)
    table = curve(100, seed=2)
    answers = plant.predict(table.assign(fault=table.fault + 5 * (table.index == 7)))
    assert answers["outlier"][7] and answers["outlier"].sum() < 6
    assert "outlier" not in plant.predict(table.drop(columns="fault"))


def test_the_regression_gate_passes_good_rows_and_holds_bad_ones(plant):
    plant.train(curve(), "--kind", "nonlinear")
    plant.update(curve(seed=1))
    assert plant.gate("error").after < plant.gate("error").before
    plant.update(curve(seed=2).assign(fault=lambda table: table.fault * 1.8 + 32), status=3)
    plant.update(curve(seed=3))
    assert (plant.status["version"], plant.status["rows"]["held"]) == (3, 600)


def test_a_wild_target_is_pointed_out(plant):
    table = curve()
    result = plant.train(table.assign(fault=table.fault.mask(table.index == 0, -9999)), "--kind", "nonlinear")
    assert "far from all the rest, -9999.0" in result.out
    assert plant.evaluate(curve(seed=1))["rmse"] < 0.5


def test_collinear_columns_are_reported(plant):
    result = plant.train(curve().assign(twin=lambda table: 2 * table.s0), "--kind", "nonlinear")
    assert "'s0' and 'twin'" in result.out


def hourly(site, hours, level=0.0):
    wave = (
        level + 5 * np.sin(np.arange(hours) * np.pi / 6) + np.random.default_rng(hours).normal(0, 0.1, hours)
    )
    times = pd.date_range("2024-01-01", periods=hours, freq="h")
    return pd.DataFrame(
        {"at": times, "site": site, "wind": np.resize(["N", "S", "E"], hours), "fault": wave.round(4)}
    )


def test_a_series_is_forecast_within_groups_and_never_across_a_gap(plant):
    table = stack([hourly("a", 400).drop(index=range(100, 105)), hourly("b", 401, level=50)]).sample(
        frac=1, random_state=0
    )
    plant.train(
        table,
        "--kind",
        "nonlinear",
        "--time",
        "at",
        "--group",
        "site",
        "--set",
        "lags=6",
        "--set",
        "horizon=3",
    )
    manifest = plant.manifest
    assert (manifest.window.step, manifest.window.lags) == (3600, {"fault": 6, "wind": 2})
    assert manifest.features[:2] == ["fault[t]", "fault[t-1]"]
    assert len(plant.trained) == len(table) - 3 * 8  # two starts and one gap
    later = hourly("a", 60)
    assert plant.evaluate(later) | {"rows": 52, "skipped": 8} == plant.evaluate(later)
    assert plant.evaluate(later)["rmse"] < 0.4
    answers = plant.predict(later)
    assert answers["prediction_for"][10] == "2024-01-01 13:00:00"
    local = later.assign(at=pd.to_datetime(later["at"]).dt.strftime("%d %b %Y %H:%M +0800"))
    assert plant.predict(local)["prediction_for"][10] == "01 Jan 2024 13:00 +0800"
    assert answers["prediction"][10] == pytest.approx(later.fault[13], abs=0.6)
    assert answers["repairs"][0] and not answers["repairs"][5]
    plant.update(hourly("a", 520)[400:])
    assert plant.gate("error").rows > plant.gate("error on earlier rows").rows + 20


def test_a_regressions_choice_of_columns_stands_so_that_good_rows_are_not_blamed_for_it(plant):
    def with_idle_columns(table, seed):
        return table.join(
            pd.DataFrame(np.random.default_rng(seed).normal(size=(len(table), 12))).add_prefix("idle")
        )

    plant.train(with_idle_columns(curve(), 0), "--kind", "nonlinear")
    chosen = plant.manifest.forest
    assert chosen["max_columns"] < 16
    plant.update(with_idle_columns(curve(60, seed=1), 1))
    assert (plant.manifest.forest, plant.forest.max_columns_) == (chosen, chosen["max_columns"])
