"""The stages in the graph equal the stages in numpy, bit for bit."""

import numpy as np
import pandas as pd
import pytest

from regrow.export.graph import Graph
from regrow.kinds.registry import kind_of
from regrow.prediction import run_onnx
from regrow.schemas.settings import Recipe
from regrow.stages.base import Training
from regrow.stages.chain import Chain


def table(count=400, seed=0, offset=0.0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "coarse": random.normal(5, 2, count).round(2),
            "fine": random.normal(size=count) + offset,
            "tiny": random.normal(size=count).round(3) * 1e-6,
            "code": random.choice([1.0, 2.0, 7.0], count),
            "still": 0.0,
            "kind": pd.array(random.choice(["1", "3+", "轴承"], count, p=[0.2, 0.6, 0.2]), "str"),
        }
    )


def fitted(rows, **settings):
    recipe = Recipe(target="y", **settings)
    kind = kind_of(recipe)
    return Chain.fit(rows, Training(recipe, np.zeros(len(rows)), {}, kind.nearest_values, kind.one_hot))


def awkward(chain, offset):
    """Ordinary rows, then each column in turn at every edge, beside it, and at the worst values."""
    rows = [table(50, 1, offset).assign(coarse=lambda rows: rows.coarse + 0.005)]
    steps = chain.stages["bins"].steps if "bins" in chain.stages else {}
    for number in chain.inputs.numeric_inputs:
        edges = np.array(steps[number.name].edges if number.name in steps else [], chain.inputs.input_type)
        values = [*edges, *np.nextafter(edges, np.inf), *np.nextafter(edges, -np.inf)]
        values += [np.nan, np.inf, -np.inf, 1e300, -200, -0.1, 300, 1.7]
        rows.append(table(len(values), 2, offset).assign(**{number.name: np.array(values, float)}))
    rows.append(table(4, 3, offset).assign(kind=["", "never seen", "1.0", "轴承"]))
    return pd.concat(rows, ignore_index=True)


@pytest.mark.parametrize("offset", [0, 1e7])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"missing_markers": [-200, -0.1], "decimals": {"fine": 1, "coarse": -1}},
        {"kind": "id3", "threshold_splits": False},
        {"kind": "id3", "binning": "uniform", "bins": {"coarse": [3.3, 6]}},
        {"kind": "nonlinear"},
    ],
)
def test_the_graph_equals_numpy(settings, offset):
    chain = fitted(table(offset=offset), **settings)
    graph = Graph()
    graph.output("features", chain.to_onnx(graph).numbers, np.float64, ["rows", None])
    rows = awkward(chain, offset)
    features = run_onnx(graph.model().SerializeToString(), rows, chain.inputs)["features"]
    np.testing.assert_array_equal(features, chain.transform(rows))
    assert np.isfinite(features.astype(np.float32)).all()
    assert chain.inputs.input_type == ("float64" if offset else "float32")


def encoded(chain, **cells):
    row = chain.transform(table(1).assign(**cells))[0]
    return [row[chain.features.index(name)] for name in cells]


def test_readings_are_aligned_to_training_precision_but_never_wrapped_or_rounded_away():
    chain = fitted(table())
    assert encoded(chain, coarse=4.12678) == [4.13]
    assert encoded(chain, tiny=1.2345e-6, code=1.7, still=0.3) == pytest.approx([1.2345e-6, 1.7, 0.3])
    assert encoded(chain, code=300.0) == [300]


def test_only_id3_snaps_and_only_discrete_columns():
    chain = fitted(table(), kind="id3")
    assert encoded(chain, code=4.6, fine=0.123) == pytest.approx([7, 0.123])


def test_new_categories_get_new_codes():
    chain = fitted(table())
    assert encoded(chain, kind="0") == encoded(chain, kind="3+") == [1]
    extended = chain.extended(table(2).assign(kind=["0", "1.0"]))
    assert extended.inputs.text_inputs[0].categories == ["1", "3+", "轴承", "0"]
