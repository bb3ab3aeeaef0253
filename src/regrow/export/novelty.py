"""The novelty score as ONNX operators. It mirrors `regrow.forests.novelty.score`."""

import numpy as np

from regrow.export.graph import Graph
from regrow.forests.novelty import (
    DISTANCE_POWER,
    DISTANCE_RANGE,
    FARTHEST,
    MARGIN,
    SLOPE,
    UNANIMOUS,
    Novelty,
)
from regrow.forests.voting_forest import VotingForest

_EACH_ROW = {"axes": [1], "keepdims": 0}


def add_novelty(graph: Graph, estimator: VotingForest, readings: str, probabilities: str) -> str:
    """From float32 [rows, features] after offsets and float32 [rows, classes], to float32 [rows]."""
    scaling = estimator.novelty_.scaling
    # `scaled` carries the slope, which saves an operator on every row.
    scale = (scaling.scale * SLOPE).tolist()
    scaled = graph.op("Scaler", readings, domain="ai.onnx.ml", offset=scaling.centre.tolist(), scale=scale)
    scaled = graph.op("Clip", scaled, np.float32(-FARTHEST * SLOPE), np.float32(FARTHEST * SLOPE))
    squeezed = graph.op("Softsign", graph.op("Mul", scaled, scaling.stretch / SLOPE))
    distance = graph.op("Pow", _distance(graph, estimator.novelty_, squeezed), np.float32(DISTANCE_POWER))
    agreement = graph.op("ReduceSumSquare", probabilities, **_EACH_ROW)
    near = graph.op("Mul", graph.op("Sub", np.float32(UNANIMOUS), agreement), distance)
    beyond = graph.op(
        "ReduceL1", graph.op("Shrink", scaled, lambd=MARGIN * SLOPE, bias=MARGIN * SLOPE), **_EACH_ROW
    )
    return graph.op("Add", near, beyond)


def _distance(graph: Graph, novelty: Novelty, squeezed: str) -> str:
    """The squared distance to the nearest prototype, as |x|² + min(|p|² - 2 x·p)."""
    projection, prototypes = (
        graph.cast(graph.constant(half), np.float32) for half in (novelty.projection, novelty.prototypes)
    )
    points = graph.op("MatMul", squeezed, projection)
    lengths = graph.op("ReduceSumSquare", prototypes, axes=[0], keepdims=0)
    nearest = graph.op("ReduceMin", graph.op("Gemm", points, prototypes, lengths, alpha=-2.0), **_EACH_ROW)
    distance = graph.op("Add", graph.op("ReduceSumSquare", points, **_EACH_ROW), nearest)
    return graph.op("Clip", distance, *map(np.float32, DISTANCE_RANGE))
