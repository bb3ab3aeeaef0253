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
    """The squared distance to the nearest prototype, as min(|x|² + |p|² - 2 x·p).

    A single row pays by the operator. So each point gains a last coordinate of 1, against which one product
    also adds |p|². All that concerns only the prototypes is worked out once, as the file loads.
    """
    projection, prototypes = (
        graph.cast(graph.constant(half), np.float32)
        for half in (np.pad(novelty.projection, ((0, 0), (0, 1))), novelty.prototypes)
    )
    lengths = graph.op("Sub", graph.op("ReduceSumSquare", prototypes, axes=[0]), np.float32(1))
    factors = graph.op("Concat", graph.op("Mul", prototypes, np.float32(-2)), lengths, axis=0)
    points = graph.op("Gemm", squeezed, projection, np.eye(len(novelty.prototypes) + 1, dtype=np.float32)[-1])
    distances = graph.op("Gemm", points, factors, graph.op("ReduceSumSquare", points, axes=[1]))
    return graph.op("Clip", graph.op("ReduceMin", distances, **_EACH_ROW), *map(np.float32, DISTANCE_RANGE))
