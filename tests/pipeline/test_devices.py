"""A device with nothing but numpy and onnxruntime gets what `regrow predict` gets."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tests.plant import coded, curve, first_rows

RUNTIMES = [*filter(None, os.environ.get("REGROW_RUNTIMES", "").split(os.pathsep))] or [sys.executable]
DEVICE = """
import csv, json, sys
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
manifest = json.loads(session.get_modelmeta().custom_metadata_map["regrow.manifest"])
rows = list(csv.DictReader(open(sys.argv[2], encoding="utf-8")))
numbers = [[float(row[each["name"]] or "nan") for each in manifest["numeric_inputs"]] for row in rows]
texts = [[row[each["name"]] for each in manifest["text_inputs"]] for row in rows]
inputs = {"X": np.array(numbers, manifest["input_type"]), "X_text": np.array(texts, object)}
print(json.dumps(session.run(None, inputs)[0].tolist()))
"""


def with_mode(table):
    return table.assign(mode=np.resize(["auto", "manual", "维修"], len(table)))


@pytest.mark.parametrize(
    ("kind", "table"),
    [("extra-trees", with_mode(first_rows())), ("id3", coded()), ("nonlinear", with_mode(curve()))],
    ids=["extra-trees", "id3", "nonlinear"],
)
def test_a_bare_runtime_gives_the_same_answers_from_raw_readings(plant, kind, table):
    plant.train(table, "--kind", kind, "--set", "missing_markers=-200")
    raw = table.astype(object)
    for place, column in enumerate(table.columns):
        raw.loc[[place, place + 10, place + 20], column] = ["", -200, 4.2]
    path = plant.save(raw)
    expected = plant.predict(path)["prediction"].tolist()
    for python in RUNTIMES:
        answers = json.loads(subprocess.check_output([python, "-c", DEVICE, plant.status["onnx"], path]))
        assert answers == (pytest.approx(expected, abs=1e-4) if kind == "nonlinear" else expected)
