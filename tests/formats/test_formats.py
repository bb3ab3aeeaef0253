"""Model folders written by a release open, whole, in every later one. Never regenerate these files.

Each archive has a folder, the file it was trained on, a file it has not seen, and its answers to that one.
Those in `1-in-use` and `2` also have a quarantined row, a corrected one and held ones, with their files.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from regrow.prediction import Predictor
from regrow.schemas.catalog import FORMAT
from regrow.store.ledger import read_ledger
from regrow.tables.options import ReadOptions
from tests.plant import Plant

KINDS = ["extra-trees", "id3", "nonlinear"]
IN_USE = [f"{archives}/{kind}" for archives in ("1-in-use", "2") for kind in KINDS]
in_use = pytest.mark.parametrize("plant", IN_USE, indirect=True)


@pytest.fixture(params=[*(f"1/{kind}" for kind in KINDS), *IN_USE])
def plant(request, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / f"{request.param}.zip", tmp_path)
    return Plant(tmp_path)


def assert_same_answers(plant):
    expected = pd.read_csv(plant.home / "answers.csv")["prediction"].tolist()
    plant.run("status", "--verify")
    assert plant.predict(plant.home / "later.csv")["prediction"].tolist() == pytest.approx(expected)
    predictor, labels = Predictor(plant.folder, ReadOptions()), plant.manifest.labels
    (chunk,) = predictor.read(plant.home / "later.csv")
    chain, forest = plant.chain_and_forest
    answers = forest.first_trees(plant.manifest.settings.n_estimators).predict(chain.transform(chunk.sent))
    if plant.manifest.answering.margins:  # which may turn a fault into the healthy label
        answers = np.where(np.equal(expected, "normal"), labels.index("normal"), answers)
    assert list(np.array(labels)[answers] if labels else answers) == pytest.approx(expected, abs=1e-4)


def test_its_file_and_its_forest_still_give_the_same_answers(plant):
    before = plant.snapshot()
    assert_same_answers(plant)
    assert plant.snapshot() == before


def test_its_rows_are_still_recognised(plant):
    counts, version = plant.status["rows"], plant.status["version"]
    for name in ("first.csv", "corrected.csv", "held.csv"):
        if (plant.home / name).exists():
            plant.update(plant.home / name)
    assert (plant.status["rows"], plant.status["version"]) == (counts, version)


def test_it_takes_an_update_and_rolls_back(plant):
    version, states = plant.status["version"], plant.ledger["state"]
    plant.update(plant.home / "later.csv")
    assert (plant.manifest.parent, plant.folder.catalog.format) == (version, FORMAT)
    assert sorted(plant.trained) == list(np.flatnonzero(plant.ledger["state"] == "accepted"))
    plant.run("rollback")
    assert_same_answers(plant)
    assert plant.ledger["state"][: len(states)].equals(states)
    plant.run("explain")
    plant.update("--readmit", "later.csv")


@in_use
def test_it_keeps_every_rows_state_and_reason(plant):
    assert plant.status["rows"] == json.loads((plant.home / "rows.json").read_text())
    for _ in ("before the migration", "after it"):
        ledger = read_ledger(plant.folder.ledger_path, plant.folder.catalog)
        ((batch, line, reason),) = ledger.query("state == 'quarantined'")[["batch", "line", "reason"]].values
        assert (batch, line) == (1, 9) and "missing" in reason
        plant.run("train")


@in_use
def test_withdrawing_its_correction_restores_the_row(plant):
    plant.run("withdraw", "corrected.csv")
    assert plant.ledger["state"][3] == "accepted" and plant.counts("superseded", "withdrawn") == (0, 1)
