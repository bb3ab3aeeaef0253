"""The stages in the graph equal the stages in numpy, bit for bit."""

import numpy as np
import pandas as pd
import pytest

from regrow.export.graph import Graph
from regrow.kinds.registry import kind_of
from regrow.prediction import run_onnx
from regrow.schemas.dataset import Readings
from regrow.schemas.facts import Span
from regrow.schemas.settings import Recipe
from regrow.stages.base import Training
from regrow.stages.chain import Chain
from regrow.stages.relations import PARTS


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
    span = Span(rows=recipe.history) if recipe.history > 1 else None
    how = Training(recipe, np.arange(len(rows)) % 3, {}, kind.nearest_values, kind.one_hot, span, healthy=0)
    return Chain.fit(rows, how).enriched(
        rows, how._replace(relations=PARTS if recipe.relations is True else ())
    )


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
        {"relations": True},
        {"relations": True, "history": 5},
        {"kind": "nonlinear", "history": 256},
    ],
)
def test_the_graph_equals_numpy(settings, offset):
    chain = fitted(table(offset=offset), **settings)
    graph = Graph()
    graph.output("features", chain.to_onnx(graph).features, np.float64, ["rows", None])
    rows = Readings(awkward(chain, offset))
    if span := chain.inputs.history:
        rows = rows._replace(windows=(np.arange(rows.answers)[3:, None] - [span.rows - 1, 0]).clip(0))
    features = run_onnx(graph.model().SerializeToString(), rows, chain.inputs)["features"]
    np.testing.assert_array_equal(features, chain.transform(rows))
    assert np.isfinite(features.astype(np.float32)).all()
    assert chain.inputs.input_type == ("float64" if offset else "float32")


def encoded(chain, **cells):
    row = chain.transform(Readings(table(1).assign(**cells)))[0]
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


def features(chain, readings):
    return pd.DataFrame(chain.transform(readings), columns=map(chain.describe, chain.features))


def test_history_is_the_rolling_mean_and_deviation_however_the_rows_are_cut():
    rows, chain = table(seed=1), fitted(table(), history=7)
    readings = Readings(rows, (np.arange(400)[:, None] - [6, 0]).clip(0))
    found, lately = features(chain, readings), rows["coarse"].rolling(7, min_periods=1)
    np.testing.assert_allclose(found["the 7-row mean of coarse"], lately.mean(), atol=1e-3)
    np.testing.assert_allclose(found["the 7-row spread of coarse"], lately.std(ddof=0), atol=1e-3)
    some = np.array([399, 0, 30, 32, 200])
    np.testing.assert_array_equal(features(chain, readings.at(some)), found.iloc[some])


def test_a_residual_is_what_least_squares_leaves_and_a_gap_leaves_none():
    def linked(seed):
        rows = table(3000, seed)
        return rows.assign(flow=2 * rows.coarse - 3 * rows.fine + 1e5 * rows.tiny + rows.code / 100)

    rows, fresh = linked(0), linked(1)
    chain, others = fitted(rows.drop(columns="tiny"), relations=True), ["coarse", "fine"]
    weights = np.linalg.lstsq(rows[others].assign(one=1)[::3], rows.flow[::3])[0]
    name = "flow's excess over what the other sensors predict"
    expected = fresh.flow - fresh[others].assign(one=1) @ weights
    np.testing.assert_allclose(features(chain, Readings(fresh))[name], expected, atol=0.01)
    blind = features(chain, Readings(fresh.assign(flow=np.nan)))
    assert blind[name].abs().max() < 0.01 and (blind.flow - fresh.flow).std() < 0.15


def test_relations_are_bounded_and_steady_in_a_wide_table_with_twins_and_a_spike():
    X = np.random.default_rng(0).normal(size=(900, 300))
    X[:, 1], X[:, 2], X[5, 3] = X[:, 0], 7, 1e25
    rows = pd.DataFrame(X).add_prefix("s")
    chain = fitted(rows, relations=True)
    found = features(chain, Readings(rows.drop(5)))
    assert found.shape[1] == 300 + 128 + 3 and found.abs().max().max() < 20
    assert found["s0's excess over what the other sensors predict"].abs().max() < 0.05
    assert chain.by_input(np.ones(found.shape[1])).sum() == pytest.approx(found.shape[1])
