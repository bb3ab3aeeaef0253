"""A person in the loop: dry runs, approval, earlier versions, and who did what."""

import getpass
import json
import re
from pathlib import Path

import pandas as pd
import pytest

from tests.plant import curve, first_rows, rows, stack

BATCHES = {
    "published": (rows("cavitation"), 0),
    "rejected": (rows("normal", 300, seed=1, label="shaft"), 3),
    "doubted": (rows("gear", 40, seed=1, label="bearing"), 3),
}


@pytest.mark.parametrize("fate", BATCHES)
def test_a_dry_run_gives_the_verdict_and_leaves_the_folder_alone(trained, fate):
    table, status = BATCHES[fate]
    trained.edit("# ship_to =", 'ship_to = "../site"')
    before, path = trained.snapshot(), trained.save(table)
    rehearsal = trained.update(path, "--dry-run", status=status).out
    assert trained.snapshot() == before and not (trained.home / "site").exists()
    assert "A dry run: it would" in Path(re.search("Report: (.*)", rehearsal)[1]).read_text()
    gates = rehearsal.split("\n\nA dry run")[0]
    assert trained.update(path, status=status).out.startswith(gates)


def test_a_dry_first_training_leaves_no_folder(plant):
    assert "would publish version 1" in plant.train(first_rows(), "--dry-run").out
    assert not plant.model.exists()


def test_a_dry_run_leaves_the_inbox_unread(trained):
    trained.drop(rows("cavitation"), "march.csv")
    trained.update("--dry-run")
    assert "Published version 2" in trained.update().out


def test_with_approval_the_very_candidate_that_passed_waits_for_promote(trained):
    trained.edit("approval = false", "approval = true")
    waiting = trained.update(rows("cavitation")).out
    assert "for approval" in waiting and (trained.model / "waiting/1/report.html").exists()
    assert (trained.status["version"], trained.counts("held")) == (1, (150,))
    assert "Nothing new" in trained.update().out
    published = trained.run("promote", "--reason", "Read and agreed").out
    assert published.split("\n\n")[0] == waiting.split("\n\n")[0]
    assert (trained.manifest.method, trained.manifest.overruled) == ("increment", None)
    assert "Read and agreed" in trained.status["history"][-1]["command"]


def test_approvals_queue_up_and_never_overrule_a_gate(trained):
    trained.edit("approval = false", "approval = true")
    trained.update(rows("cavitation", label="one"))
    trained.update(rows("imbalance"))
    trained.update(rows("cavitation", seed=1, label="other"))
    statuses = [trained.run("promote", "--reason", "Agreed", status=None).status for _ in range(3)]
    assert statuses == [0, 0, 3] and trained.status["classes"][3:] == ["other", "imbalance"]


def test_a_first_version_and_a_retrain_wait_for_approval_too(plant):
    plant.train(first_rows(), "--set", "approval=true")
    assert plant.status["version"] is None
    plant.run("promote", "--reason", "Agreed")
    plant.run("train", "--set", "n_estimators=30")
    assert plant.manifest.settings.n_estimators == 20
    plant.run("promote", "--reason", "Agreed")
    assert (plant.manifest.version, plant.manifest.settings.n_estimators) == (2, 30)


def test_an_earlier_version_still_answers(trained):
    trained.update(rows("cavitation"))
    later = rows("cavitation", 20, seed=1)
    scores = json.loads(trained.run("evaluate", later, "--version", "1", "--json").out)
    assert (scores["version"], scores["accuracy"]) == (1, 0)
    assert trained.run("predict", later, "--version", "1").out.count("cavitation") == 20  # the file's own
    assert "Choose one of 2 and 1" in trained.run("predict", later, "--version", "7", status=2).err


def test_diff_shows_rows_settings_recall_and_differing_answers(trained):
    assert "is the first" in trained.run("diff", status=2).err
    trained.update(trained.save(rows("cavitation"), "march.csv"))
    trained.run("train", "--set", "n_estimators=25")
    today, out = (
        trained.save(stack([rows("gear", 5, seed=1), rows("cavitation", 3, seed=1)])),
        trained.home / "out.csv",
    )
    found = json.loads(trained.run("diff", "1", today, "--json", "--out", out).out)
    assert (found["versions"], found["settings"]) == ([1, 3], {"n_estimators": [20, 25]})
    assert (found["added"], found["removed"]) == ([{"batch": 2, "file": "march.csv", "rows": 150}], [])
    assert found["recall"]["cavitation"] == [None, 1] and found["false_alarms"] == [0, 0]
    assert pd.read_csv(out)[["line", "prediction 3"]].values.tolist() == [
        [at, "cavitation"] for at in (7, 8, 9)
    ]
    assert re.search(r"removed +2 +march.csv +150", trained.run("diff", "2", "1").out)
    assert "the same rows" in trained.run("diff").out


def test_diff_of_a_regression(plant):
    plant.train(curve(), "--kind", "nonlinear")
    plant.update(curve(seed=1))
    assert "RMSE" in plant.run("diff", curve(50, seed=2)).out


def test_history_says_who_and_by_which_command(trained):
    path = trained.save(rows("cavitation"))
    trained.update(path)
    trained.run("rollback", "--to", "1")
    history = trained.status["history"]
    assert [each["command"] for each in history[1:]] == [f"regrow update {path}", "regrow rollback --to 1"]
    assert all(each["user"].startswith(f"{getpass.getuser()}@") and each["time"] for each in history)


def test_status_lists_unused_rows_with_their_lines(trained):
    table = stack([rows("gear", 30, seed=1), rows("cavitation", 2, label="=odd")])
    trained.update(trained.save(table.assign(s2=table.s2.mask(table.index.isin([4, 8]))), "march.csv"))
    shown = trained.run("status", "--out", trained.home / "rows.parquet").out
    assert re.search(r"march.csv +quarantined +2 +6, 10 +s2: missing", shown)
    listed = pd.read_parquet(trained.home / "rows.parquet")
    assert listed["line"].tolist() == [6, 10, 32, 33] and listed["label"].tolist()[2:] == ["=odd"] * 2


def test_an_approval_never_overrules_a_file_that_was_held_meanwhile(trained):
    trained.edit("approval = false", "approval = true")
    trained.update(rows("cavitation"))
    trained.update(rows("gear", 100, seed=5, label="normal"), status=3)
    trained.run("promote", "--reason", "Agreed")
    assert "Nothing waits" in trained.run("promote", "--reason", "Agreed", status=2).err
    assert "cavitation" in trained.status["classes"] and trained.counts("held") == (100,)


def test_rows_rejected_earlier_do_not_sink_a_change_of_settings(trained):
    trained.update(rows("normal", 100, seed=5, label="soft"), status=3)
    trained.run("train", "--set", "approval=true", "--normal", "normal")
    trained.run("promote", "--reason", "Agreed")
    assert trained.manifest.settings.normal == "normal" and "soft" not in trained.status["classes"]


def test_an_approval_does_not_undo_later_edits(trained):
    trained.run("train", "--set", "approval=true", "--set", "n_estimators=7", "--set", "retention=0.9")
    trained.edit("retention = 0.9\n", "retention = 0.95\n")
    trained.run("promote", "--reason", "Agreed")
    assert "retention = 0.95\n" in (trained.model / "regrow.toml").read_text()


def test_out_never_replaces_a_stored_file(trained):
    before = trained.snapshot()
    trained.run("status", "--out", trained.model / "batches/000001.parquet", status=2)
    assert trained.snapshot() == before
