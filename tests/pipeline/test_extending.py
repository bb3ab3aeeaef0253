"""A kind or a stage from outside the package needs one registration, and no other change."""

from typing import Self

import numpy as np
import onnxruntime
import pytest

from regrow.forests.extra_trees.classifier import IncrementalExtraTreesClassifier
from regrow.kinds.classes import Classifier
from regrow.kinds.registry import KINDS
from regrow.stages.base import Stage, derived, with_columns
from regrow.stages.chain import STAGES
from tests.plant import SENSORS, first_rows, rows, stack


class Spread(Stage):
    """The difference between the two readings that move together most."""

    one: str
    other: str

    @classmethod
    def fit(cls, table, training) -> Self:
        one, other = (table.corr() - np.eye(table.shape[1])).stack().idxmax()
        return cls(one=one, other=other)

    def transform(self, table, sent):
        return with_columns(table, {derived(self.one, "spread"): table[self.one] - table[self.other]})

    def to_onnx(self, tensors):
        spread = tensors.graph.op("Sub", tensors.take([self.one]), tensors.take([self.other]))
        return tensors.with_numbers([derived(self.one, "spread")], [spread])


class FirstTwoSensors(IncrementalExtraTreesClassifier):
    """A forest of another make: it is blind to every feature but the first two."""

    def fit(self, X, y, **how):
        return super().fit(np.where(np.arange(X.shape[1]) < 2, X, 0), y, **how)


class Blinkered(Classifier):
    def estimator(self):
        return FirstTwoSensors()


def on_a_device(plant, table):
    session = onnxruntime.InferenceSession(plant.folder.read("model.onnx"))
    return session.run(["label"], {"X": table[SENSORS].to_numpy(np.float32)})[0]


def test_a_fourth_kind(plant, monkeypatch):
    monkeypatch.setitem(KINDS, "blinkered", Blinkered())
    plant.train(first_rows(), "--kind", "blinkered")
    plant.update(rows("gear", 50, seed=1))
    assert (plant.manifest.kind, plant.manifest.version) == ("blinkered", 2)
    assert not plant.forest.feature_importances_[2:].any()
    assert (on_a_device(plant, first_rows(seed=2)) == first_rows().fault).mean() > 0.99
    plant.update(rows("cavitation"), status=3)  # which only the third sensor shows


def gaps(seed, **widths):
    """Two readings that roam together, and a label that only the small gap between them tells."""
    tables = [rows("normal", 200, seed + place, label) for place, label in enumerate(widths)]
    table = stack(tables)
    roaming = (1000 * table.s0).round(2)
    return table.assign(s0=roaming, s1=roaming + table.fault.map(widths))


def test_a_new_stage(plant, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(STAGES, "spread", Spread)
        plant.train(gaps(0, tight=0, loose=1))
        plant.update(gaps(10, gone=2))
        assert plant.manifest.method == "increment"
        assert plant.manifest.stages["spread"] == {"one": "s0", "other": "s1"}
    fresh = gaps(20, tight=0, loose=1, gone=2)
    assert (on_a_device(plant, fresh) == fresh.fault).mean() == pytest.approx(1, abs=0.01)
    assert "uses the stage 'spread'" in plant.run("predict", fresh, status=2).err
