"""A device's budget chooses the profile and, if that is not enough, shrinks the model."""

import json

import numpy as np
import onnx
import pandas as pd
import pytest

from tests.plant import curve, first_rows, rows


def overlapping(count=400, seed=0):
    table = first_rows(count, seed)
    table.loc[table.fault == "bearing", "s0"] -= 6
    table.loc[table.fault == "gear", "s1"] -= 6
    return table.round(5)


def size_of(plant):
    return len(plant.folder.read("model.onnx")) / 1e6


def budget(megabytes):
    return "--set", f"device.max_size_mb={megabytes}"


def test_a_profile_that_fits_comes_before_any_shrinking(plant):
    plant.train(overlapping())
    most = 0.7 * size_of(plant)
    plant.run("train", *budget(most), "--set", "device.max_latency_ms=1000")
    assert (plant.manifest.profile, plant.manifest.shrunk) == ("compact", None)
    assert size_of(plant) <= plant.gate("device size").after <= most


def test_a_newer_runtime_gets_a_smaller_file_with_the_same_answers(plant):
    plant.train(overlapping())
    size, answers = size_of(plant), plant.predict(overlapping(seed=1))
    plant.run("train", "--set", "device.runtime=1.21")
    assert (plant.manifest.profile, plant.manifest.minimum_runtime) == ("lean", "1.21")
    assert size_of(plant) < 0.7 * size
    pd.testing.assert_frame_equal(plant.predict(overlapping(seed=1)), answers)


def test_a_shrunk_model_says_its_cost_stays_within_budget_and_grows_back(plant):
    said = " ".join(plant.train(overlapping(), *budget(0.012)).out.split())
    shrunk = plant.manifest.shrunk
    assert f"{shrunk.trees} trees of at most {shrunk.leaves} leaves" in said
    assert f"accuracy is {plant.manifest.score['accuracy']:.1%}, against" in said
    assert 0.008 < size_of(plant) <= plant.gate("device size").after <= 0.012
    assert plant.evaluate(overlapping(seed=1))["accuracy"] > 0.87
    brief = json.loads(onnx.load(plant.status["onnx"]).metadata_props[0].value)
    assert [each["name"] for each in brief["numeric_inputs"]] == plant.manifest.input_names
    assert (brief["labels"], brief["novelty_threshold"]) == (
        plant.manifest.labels,
        plant.manifest.novelty_threshold,
    )

    for batch in rows("cavitation"), overlapping(100, seed=2):
        plant.update(batch)
        assert plant.manifest.method == "increment"
        assert size_of(plant) <= 0.012
    assert (plant.predict(rows("cavitation", seed=1))["prediction"] == "cavitation").mean() > 0.95
    assert f"of {shrunk.trees}," in plant.run("explain", "--tree", 1).out

    plant.edit("max_size_mb = 0.012", "max_size_mb = 5")
    plant.update(overlapping(50, seed=3))
    assert plant.manifest.shrunk is None


def test_an_increment_that_outgrows_the_budget_is_shrunk_and_not_rejected(plant):
    plant.train(overlapping(200), *budget(1), "--set", "device.profile=compact")
    plant.edit("max_size_mb = 1.0", f"max_size_mb = {(most := round(size_of(plant), 3))}")
    plant.update(overlapping(600, seed=1))
    assert plant.manifest.shrunk
    assert size_of(plant) <= most


def test_inputs_that_crowd_out_the_trees_are_dropped_without_flattering_the_score(plant):
    noise = np.random.default_rng(0).normal(size=(450, 200)).round(3)
    plant.train(first_rows().join(pd.DataFrame(noise).add_prefix("noise")), *budget(0.016))
    assert {"s0", "s1"} <= set(plant.manifest.input_names)
    assert len(plant.manifest.shrunk.dropped) >= 100
    assert size_of(plant) <= 0.016
    assert set(plant.evidence["fold"]) == {0, 1}
    narrow = rows("cavitation").reindex(columns=[*plant.manifest.input_names, "fault"], fill_value=0.5)
    assert len(plant.predict(narrow)) == 150
    assert "has no column" in plant.update(narrow, status=2).err  # or a larger model would learn the gaps


@pytest.mark.parametrize(
    ("kind", "table", "most"), [("id3", overlapping(), 0.012), ("nonlinear", curve(), 0.02)]
)
def test_every_kind_of_forest_shrinks(plant, kind, table, most):
    plant.train(table, "--kind", kind, *budget(most))
    assert plant.manifest.shrunk
    assert size_of(plant) <= most


def test_a_budget_that_nothing_fits_is_rejected_with_the_least_that_would(plant):
    assert "a single split takes 0.00" in " ".join(
        plant.train(overlapping(), *budget(0.001), status=3).out.split()
    )


@pytest.mark.parametrize("only_noise_to_lose", [True, False])
def test_a_large_table_gets_smaller_trees_only_where_no_class_loses(plant, monkeypatch, only_noise_to_lose):
    monkeypatch.setattr("regrow.kinds.extra_trees._MANY_ROWS", 1000)
    monkeypatch.setattr("regrow.kinds.extra_trees._MANY_LEAVES", 100)
    random, table = np.random.default_rng(0), first_rows(1000)
    if only_noise_to_lose:
        table["fault"] = table.fault.mask(random.random(3000) < 0.1, random.permutation(table.fault))
    else:  # a fine pattern, which takes many leaves
        table = table.assign(s2=0.0, s3=0.0, s4=0.0, s5=0.0, s0=random.random(3000), s1=random.random(3000))
        table["fault"] = np.where((table.s0 * 10 // 1 + table.s1 * 10 // 1) % 2, "normal", "gear")
    said = plant.train(table, "--set", "relations=false").out
    assert ("answer as well" in said) == ("max_leaf_nodes" in plant.manifest.forest) == only_noise_to_lose
    if only_noise_to_lose:
        plant.update(rows("cavitation"))
        assert np.diff(plant.forest.trees_.starts).max() < 2 * plant.manifest.forest["max_leaf_nodes"]


def test_a_small_model_keeps_to_the_budget_for_false_alarms(plant):
    plant.train(overlapping(1000), "--normal", "normal", "--set", "n_estimators=40", *budget(0.02))
    assert plant.manifest.shrunk
    assert plant.evaluate(overlapping(3000, seed=7))["false_alarm_rate"] < 0.015
