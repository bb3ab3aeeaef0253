import numpy as np
import pytest

from regrow.export.graph import ML, Graph
from regrow.files import checksum


def small_model(limit, kind):
    """Says "hot" above `limit` or when the valve is shut. A gap counts as zero; novelty is the pressure."""
    graph = Graph()
    X = graph.input("X", np.float32, ["rows", 2])
    X = graph.op("Where", graph.op("IsNaN", X), np.float32(0), X)
    heat, pressure = (graph.op("Gather", X, np.int64(column), axis=1) for column in (0, 1))
    valve = graph.op("Gather", graph.input("X_text", object, ["rows", 1]), np.int64(0), axis=1)
    shut = graph.op(
        "LabelEncoder", valve, domain=ML, keys_strings=["zu ü"], values_floats=[1e3], default_float=0.0
    )
    excess = graph.op("Sub", graph.op("Add", heat, shut), np.float32(limit))
    if kind == "nonlinear":
        for name, shift in {"prediction": 0.0, "lower": -1.0, "upper": 1.0}.items():
            graph.output(
                name, graph.op("Add", graph.cast(excess, np.float64), np.float64(shift)), np.float64, ["rows"]
            )
        return graph.model()
    scores = graph.op("Mul", graph.op("Unsqueeze", excess, np.array([1])), np.array([0, 1], np.float32))
    label = graph.op(
        "Gather", np.array(["ok", "hot"], object), graph.op("ArgMax", scores, axis=1, keepdims=0)
    )
    graph.output("label", label, object, ["rows"])
    graph.output("probabilities", graph.op("Softmax", scores), np.float32, ["rows", 2])
    graph.output("novelty", pressure, np.float32, ["rows"])
    return graph.model()


@pytest.fixture
def release():
    """A model and its manifest. Version `n` calls anything above `10 * n` degrees hot."""

    def release(version, limit=None, kind="extra-trees", **changes):
        model = small_model(limit or 10 * version, kind).SerializeToString()
        manifest = {
            "version": version,
            "checksum": checksum(model),
            "minimum_runtime": "1.16",
            "kind": kind,
            "labels": ["ok", "hot"],
            "novelty_threshold": 5.0,
            "input_type": "float32",
            "numeric_inputs": [
                {"name": "heat", "low": 0, "high": 40},
                {"name": "pressure", "low": 1, "high": 3},
            ],
            "text_inputs": [{"name": "valve", "categories": ["open", "zu ü"]}],
        }
        return model, manifest | changes

    return release
