"""promote, rollback, withdraw, changed settings, kept versions and shipping."""

import json
import shlex

import pandas as pd

from tests.plant import first_rows, regrow, rows, stack


def test_promote_records_its_reason_and_resets_the_marks_it_overrules(trained):
    trained.update(rows("normal", 300, seed=1, label="shaft"), status=3)
    trained.run("promote", "--reason", "The cracks were confirmed")
    assert trained.manifest.overruled == "The cracks were confirmed"
    assert trained.gate("old class", "normal").failed
    assert "The cracks were confirmed" in trained.run("status").out
    trained.update(rows("cavitation"))  # normal is no longer held to its old best
    assert "No rejected candidate" in trained.run("promote", "--reason", "again", status=2).err


def test_a_rejected_retrain_keeps_its_settings_out_of_the_file_until_promoted(trained):
    trained.run("train", "--ignore", "s0", status=3)
    assert "ignore = []" in (trained.model / "regrow.toml").read_text()
    trained.run("promote", "--reason", "That sensor is gone")
    assert "s0" not in trained.status["features"]
    assert 'ignore = ["s0"]' in (trained.model / "regrow.toml").read_text()


def test_a_rollback_stands_until_its_rows_are_readmitted(trained):
    trained.drop(rows("cavitation"), "march.csv")
    trained.update()
    trained.run("rollback")
    assert (trained.status["version"], trained.status["rows"]["rolled_back"]) == (1, 150)
    trained.update()
    trained.update(rows("cavitation"))
    trained.run("train")
    assert (trained.status["version"], len(trained.status["classes"])) == (3, 3)
    trained.update("--readmit", "march.csv")
    assert "cavitation" in trained.status["classes"]


def test_a_rollback_takes_settings_and_corrections_back_with_it(trained):
    trained.run("train", "--set", "n_estimators=7")
    trained.update(first_rows()[:3].assign(fault="gear"))
    trained.run("rollback", "--to", "1")
    assert (
        trained.status["rows"] | {"accepted": 450, "superseded": 0, "rolled_back": 3}
        == trained.status["rows"]
    )
    trained.update(rows("cavitation"))
    assert (trained.manifest.method, trained.manifest.settings.n_estimators) == ("increment", 20)


def test_a_withdrawn_batch_leaves_the_forest_and_the_evidence_for_good(trained):
    trained.update(trained.save(rows("cavitation", label="oops"), "wrong.csv"))
    trained.update(rows("imbalance"))
    trained.run("withdraw", "wrong.csv")
    assert not set(range(450, 600)) & {*trained.trained, *trained.evidence.index}
    assert trained.status["classes"] == ["bearing", "gear", "normal", "imbalance"]
    assert "withdrawn. Use --to with one of 1." in trained.run("rollback", status=2).err
    trained.run("rollback", "--to", "1")
    trained.update(trained.home / "wrong.csv")
    assert trained.status["rows"]["withdrawn"] == 150 and trained.status["version"] == 1


def test_a_withdrawn_file_can_be_sent_again_put_right(trained):
    right = stack([rows("cavitation"), rows("imbalance")])
    trained.update(right.replace({"imbalance": "oops"}))
    trained.run("withdraw", "2")
    trained.update(right)
    assert trained.status["rows"]["accepted"] == 750


def test_withdrawing_a_correction_restores_what_it_replaced(trained):
    trained.update(first_rows()[:3].assign(fault="gear"))
    trained.run("withdraw", "2")
    assert (
        trained.status["rows"] | {"accepted": 450, "superseded": 0, "withdrawn": 3} == trained.status["rows"]
    )


def test_changed_settings_keep_the_users_comments(trained):
    trained.edit("n_estimators = 20", "n_estimators = 20  # the gateway is small")
    trained.run("train", "--set", "n_estimators=10", "--set", "retention=0.9", "--set", "max_depth=9")
    text = (trained.model / "regrow.toml").read_text()
    assert "n_estimators = 10  # the gateway is small" in text and "retention = 0.9\n" in text
    assert "Nothing new" in trained.update().out
    trained.edit("max_depth = 9", "max_depth = 8")
    assert "'max_depth' has changed" in trained.update(rows("cavitation")).out


def test_ignoring_one_more_column_keeps_the_others_out(trained):
    trained.run("train", "--ignore", "s5")
    trained.run("train", "--ignore", "s4")
    assert trained.status["features"] == ["s0", "s1", "s2", "s3"]


def test_old_versions_are_deleted_but_never_rows(trained):
    trained.edit("keep_versions = 50", "keep_versions = 2")
    for seed in (1, 2, 3):
        trained.update(rows("gear", 20, seed))
    assert sorted(path.name for path in (trained.model / "versions").iterdir()) == ["3", "4"]
    assert len(list((trained.model / "batches").iterdir())) == 4
    assert "not kept" in trained.run("rollback", "--to", "1", status=2).err
    trained.run("train")
    assert len(trained.trained) == 510


def test_a_setting_ships_every_publish_and_rollback(trained):
    from regrow.delivery.runner import Runner

    site = trained.home / "site"
    trained.edit("# ship_to =", f"ship_to = {json.dumps(str(site))}")
    site.touch()  # in the way, like a share that is down
    assert "was not shipped" in trained.update(rows("cavitation"), status=2).err
    site.unlink()
    assert "Shipped version 2" in trained.update().out
    reading = rows("cavitation", 1, seed=1).iloc[0].to_dict()
    device = Runner(site / "model", trained.home / "device", check_seconds=0)
    assert device.predict(reading)["prediction"] == "cavitation"
    trained.run("rollback")
    assert device.predict(reading)["prediction"] != "cavitation"
    trained.run("ship", "--to", trained.home / "other")
    assert (trained.home / "other/model/1/model.onnx").read_bytes() == trained.folder.read("model.onnx")


def test_withdrawing_does_not_publish_settings_that_the_gates_have_not_passed(trained):
    trained.update(rows("cavitation"))
    trained.edit("# min_samples_leaf =", "min_samples_leaf = 500")
    trained.run("withdraw", "2")
    assert trained.manifest.score["accuracy"] > 0.95
    assert "`regrow train`, apply it" in trained.update().out


def test_a_rejected_retrain_leaves_the_rows_as_they_were(plant):
    table = first_rows()
    plant.train(table.assign(s4=table.s4.mask(table.index % 50 == 0)))
    ledger, settings = plant.ledger, (plant.model / "regrow.toml").read_text()
    plant.run("train", "--set", "missing=fill", "--set", "max_depth=1", "--ignore", "s0", status=3)
    pd.testing.assert_frame_equal(plant.ledger, ledger)
    assert (plant.model / "regrow.toml").read_text() == settings
    assert "Nothing new" in plant.update().out and plant.counts("quarantined") == (9,)


def test_the_version_to_roll_back_to_is_kept(trained):
    trained.edit("keep_versions = 50", "keep_versions = 2")
    trained.update(rows("cavitation"))
    trained.run("rollback")
    trained.update(rows("imbalance"))
    trained.run("rollback")
    assert trained.status["version"] == 1


def test_rollback_leaves_a_damaged_version(trained):
    trained.update(rows("cavitation"))
    (trained.model / "versions/2/manifest.json").unlink()
    trained.run("rollback")
    assert trained.status["version"] == 1


def run_suggested(plant, result):
    (line,) = [line for line in result.out.splitlines() if line.startswith("    regrow ")]
    return regrow(*shlex.split(line)[1:])


def test_the_suggested_command_promotes_its_own_rows_whatever_has_been_held_since(trained):
    rejected = trained.update(rows("normal", 100, seed=4, label="twin"), status=3)
    trained.update(rows("cavitation", 60, label="normal"), status=3)
    assert run_suggested(trained, rejected).status == 0
    assert "twin" in trained.status["classes"] and trained.counts("held") == (60,)


def test_promote_refuses_settings_that_no_gate_has_seen(trained):
    trained.update(rows("cavitation", 60, label="normal"), status=3)
    trained.edit("ignore = []", 'ignore = ["s0", "s1"]')
    for _ in ("before another look at the rows", "after it"):
        assert "no gate has seen" in trained.run("promote", "2", "--reason", "Healthy", status=2).err
        trained.update(status=None)


def test_rows_that_came_with_a_rejected_setting_are_tried_without_it(trained):
    result = trained.run("train", rows("cavitation"), "--ignore", "s0", "--ignore", "s1", status=3)
    assert "The setting 'ignore' has changed, and may be the cause" in result.out
    trained.update()
    assert "cavitation" in trained.status["classes"] and "s0" in trained.status["features"]
