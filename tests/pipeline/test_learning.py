"""Increments, fallbacks, rejections and held rows."""

import json

import numpy as np
import onnx
import pytest

from regrow.files import checksum
from regrow.forests.extra_trees.classifier import IncrementalExtraTreesClassifier
from tests.plant import SENSORS, Plant, first_rows, rows, stack


def test_a_new_fault_is_published_by_an_increment(trained):
    result = trained.update(rows("cavitation"))
    assert "learned 'cavitation'" in result.out
    assert (trained.manifest.method, trained.manifest.parent) == ("increment", 1)
    assert trained.status["classes"] == ["bearing", "gear", "normal", "cavitation"]  # none is renumbered
    assert trained.evaluate(stack([first_rows(seed=5), rows("cavitation", seed=5)]))["accuracy"] > 0.99


def test_the_replay_buffer_keeps_the_set_share_of_each_class(plant):
    plant.train(first_rows(250), "--set", "replay_min_per_class=10")
    plant.update(rows("cavitation", 250))
    assert np.bincount(plant.forest.replay_.labels).tolist() == [75] * 4


def test_normal_running_under_a_new_label_is_rejected_and_held(trained):
    published = trained.folder.read("model.onnx")
    result = trained.update(rows("normal", 300, seed=1, label="shaft"), status=3)
    assert "confused" in result.out and "'shaft'" in result.out and "'normal'" in result.out
    assert "a full retrain does no better" in result.out
    assert trained.folder.read("model.onnx") == published
    assert trained.status["rows"]["held"] == 300
    assert "shaft" in (trained.model / "rejected/1/report.html").read_text()


def test_an_increment_that_forgets_gives_way_to_a_full_retrain(trained, monkeypatch):
    honest = IncrementalExtraTreesClassifier.partial_fit

    def forgetful(self, X, y, folds):
        like_gear = rows("gear", seed=7)[SENSORS].to_numpy()
        for _ in range(4):
            honest(self, like_gear, y, folds=folds)
        return honest(self, X, y, folds=folds)

    monkeypatch.setattr(IncrementalExtraTreesClassifier, "partial_fit", forgetful)
    assert "An increment forgot" in trained.update(rows("cavitation")).out
    assert trained.manifest.method == "full training"
    assert trained.gate("old class", "gear").after == 1


def test_only_the_label_at_fault_is_held(trained):
    trained.update(stack([rows("cavitation"), rows("normal", 300, seed=1, label="shaft")]), status=3)
    status = trained.status
    assert "cavitation" in status["classes"] and "shaft" not in status["classes"]
    assert [(each["label"], each["rows"]) for each in status["waiting"]] == [("shaft", 300)]


def test_a_mislabelled_batch_cannot_vouch_for_itself(trained):
    trained.update(rows("gear", 1500, seed=1, label="bearing"), status=3)
    assert trained.status["version"] == 1


def test_a_small_new_label_waits_for_more_rows(trained):
    assert "Holding 6 rows" in trained.update(rows("cavitation", 6)).out
    assert (trained.status["version"], trained.status["rows"]["held"]) == (1, 6)
    trained.update(rows("cavitation", 6, seed=1))
    assert (trained.status["version"], trained.status["rows"]["held"]) == (2, 0)
    assert trained.gate("new class", "cavitation").rows == 12


def test_held_rows_never_sink_a_later_batch(trained):
    trained.update(rows("normal", 300, seed=1, label="shaft"), status=3)
    trained.update(rows("cavitation"))
    assert len(trained.status["history"]) == 3  # the held rows were left alone
    result = trained.update(rows("imbalance", label="shaft"))  # the real thing, this time
    assert "learned 'shaft'" in result.out and "Rejected 300 rows" in result.out
    assert trained.status["rows"]["held"] == 300


def test_held_rows_are_tried_again_when_the_settings_change(trained):
    trained.update(rows("normal", 300, seed=1, label="shaft"), status=3)
    assert "Nothing new" in trained.update().out
    trained.edit("labels = {}", 'labels = {shaft = "normal"}')
    trained.update()
    assert (trained.status["rows"]["held"], trained.status["classes"]) == (0, ["bearing", "gear", "normal"])


def test_a_first_version_must_beat_chance(plant):
    noise = rows("normal", 600).assign(fault=np.random.default_rng(0).choice(["a", "b"], 600))
    plant.train(noise, status=3)
    assert (plant.status["version"], plant.status["rows"]["held"]) == (None, 600)
    plant.run("predict", noise, status=2)


def test_classes_that_a_first_version_has_not_learned_are_named(plant):
    result = plant.train(stack([first_rows(600), rows("normal", 40, seed=1, label="shaft")]))
    assert "has not learned 'shaft'" in result.out
    assert plant.manifest.not_learned == ["shaft"]


def test_a_rare_fault_is_not_drowned_by_normal_running(plant):
    plant.train(stack([rows("normal", 3000), rows("gear", 1000)]))
    plant.update(rows("cavitation", 30))
    assert plant.evaluate(rows("cavitation", seed=3))["accuracy"] > 0.95


def test_the_export_gate_catches_a_file_that_disagrees_with_its_forest(trained, monkeypatch):
    from regrow.export import convert

    honest = convert.add_classifier
    fewer = lambda graph, forest, X, profile: honest(graph, forest.first_trees(1), X, profile)  # noqa: E731
    monkeypatch.setattr(convert, "add_classifier", fewer)
    assert "fault in regrow" in trained.run("train", status=3).out
    assert "cannot be overruled" in trained.run("promote", "--reason", "trying", status=2).err


def test_the_same_rows_and_settings_give_the_same_file(trained, tmp_path):
    (tmp_path / "again").mkdir()
    again = Plant(tmp_path / "again")
    again.train(first_rows(), "--set", "n_jobs=1")
    assert again.folder.read("model.onnx") == trained.folder.read("model.onnx")


def test_the_manifest_is_also_in_the_file(trained):
    model = trained.folder.read("model.onnx")
    manifest = json.loads(trained.folder.read("manifest.json"))
    assert manifest.pop("checksum") == checksum(model) and manifest["answering"].pop("monitor")
    assert json.loads(onnx.load_from_string(model).metadata_props[0].value) == manifest
    assert manifest["features"] == SENSORS


def test_unknown_readings_are_flagged_at_about_the_set_rate(plant):
    plant.train(first_rows(2000), "--set", "false_alarm_rate=0.05")
    assert plant.predict(first_rows(1000, seed=1))["unknown"].mean() == pytest.approx(0.05, abs=0.03)
    assert plant.predict(rows("cavitation"))["unknown"].mean() > 0.9
    assert plant.predict(rows("normal", 3).assign(s5=[1e6, -1e300, np.inf]))["unknown"].all()


def test_a_good_row_in_another_file_does_not_carry_mislabelled_ones_in(trained):
    trained.update(rows("gear", 1, seed=1), rows("gear", 9, seed=2, label="bearing"), status=3)
    assert trained.counts("accepted", "held") == (451, 9)


def test_more_rows_of_a_label_do_not_carry_its_rejected_rows_in(trained):
    trained.update(rows("gear", 40, seed=1, label="bearing"), status=3)
    for seed in (2, 3):
        trained.update(rows("bearing", 100, seed))
    assert trained.counts("accepted", "held") == (650, 40)


@pytest.mark.parametrize("kind", ["extra-trees", "id3"])
def test_very_many_noisy_rows_get_larger_leaves_not_a_huge_file(plant, monkeypatch, kind):
    monkeypatch.setattr("regrow.kinds.classes.MOST_NODES_A_TREE", 200)
    noisy = first_rows(1000).assign(s0=lambda table: table.s0 % 7, s1=lambda table: table.s1 % 7)
    assert "to keep the file small" in plant.train(noisy, "--kind", kind).out
    assert np.diff(plant.forest.trees_.starts).mean() < 260


def test_a_rejected_first_version_can_be_promoted(plant):
    noise = rows("normal", 600).assign(fault=np.random.default_rng(0).choice(["a", "b"], 600))
    plant.train(noise, status=3)
    plant.run("promote", "--reason", "For a wiring test")
    assert (plant.status["version"], plant.status["rows"]["accepted"]) == (1, 600)


def test_a_new_alias_of_a_class_is_examined_as_that_class(trained):
    trained.edit("labels = {}", 'labels = {fine = "gear"}')
    table = rows("gear", 40, seed=1, label="fine")
    assert "'s4' looks rescaled" in trained.update(table.assign(s4=1000 * table.s4), status=3).out
