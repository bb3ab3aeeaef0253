"""Model folders written by a release open, whole, in every later one. Never regenerate these files.

Each archive has a folder, the file it was trained on, a file it has not seen, and its answers to that one.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from regrow.prediction import Predictor
from regrow.preprocessing.encode import encode
from regrow.store.forests import published_forest
from regrow.tables.options import ReadOptions
from tests.plant import Plant


@pytest.fixture(params=["extra-trees", "id3", "nonlinear"])
def plant(request, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "1" / f"{request.param}.zip", tmp_path)
    return Plant(tmp_path)


def test_its_file_and_its_forest_still_give_the_same_answers(plant):
    expected = pd.read_csv(plant.home / "answers.csv")["prediction"].tolist()
    plant.run("status", "--verify")
    assert plant.predict(plant.home / "later.csv")["prediction"].tolist() == pytest.approx(expected)
    (chunk,) = Predictor(plant.folder, ReadOptions()).read(plant.home / "later.csv")
    answers = published_forest(plant.folder, plant.manifest, 1).predict(encode(chunk.inputs, plant.manifest))
    labels = plant.manifest.labels
    assert list(np.array(labels)[answers] if labels else answers) == pytest.approx(expected, abs=1e-4)


def test_its_rows_are_still_recognised_and_it_still_learns(plant):
    before = plant.snapshot()
    plant.update(plant.home / "first.csv")
    assert plant.snapshot() == before
    plant.update(plant.home / "later.csv")
    assert plant.manifest.parent == 1
    assert plant.manifest.method == ("increment" if plant.manifest.kind == "extra-trees" else "full training")
    plant.run("rollback")
    plant.run("explain")
