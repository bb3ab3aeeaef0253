"""The novelty score as ONNX operators. It mirrors `regrow.forests.novelty.score`."""

import numpy as np

from regrow.export.graph import Graph
from regrow.forests.base import VotingForest
from regrow.forests.novelty import LIMIT


def add_novelty(graph: Graph, estimator: VotingForest, readings: str, probabilities: str) -> str:
    """From float32 [rows, features] after offsets and float32 [rows, classes], to float32 [rows]."""
    novelty = estimator.novelty_
    standard = graph.op("Mul", graph.op("Sub", readings, novelty.centre), novelty.scale)
    standard = graph.op("Clip", standard, np.float32(-LIMIT), np.float32(LIMIT))
    gap = graph.op("Sub", standard, graph.op("MatMul", probabilities, novelty.class_centres))
    distance = graph.op("ReduceMean", graph.op("Mul", gap, gap), axes=[1], keepdims=0)
    far = graph.op("Mul", graph.op("Log", graph.op("Add", distance, np.float32(0.01))), np.float32(0.25))
    return graph.op("Sub", far, graph.op("ReduceMax", probabilities, axes=[1], keepdims=0))
