"""From the columns that a forest is given to the readings that its trees compare."""

from typing import Any

import numpy as np

from regrow.export.graph import ML, Graph


def add_readings(graph: Graph, estimator: Any, features: str) -> str:
    """As `Forest._as_readings`. If the forest has offsets, `features` must be float64."""
    if estimator.offsets_.any():
        features = graph.op("Sub", features, estimator.offsets_)
    values, (fills, flagged) = graph.cast(features, np.float32), estimator.gaps_
    filled = graph.op("Imputer", values, domain=ML, imputed_value_floats=fills, replaced_value_float=np.nan)
    if not len(flagged):
        return filled
    flags = graph.op("IsNaN", graph.op("Gather", values, flagged, axis=1))
    return graph.op("Concat", filled, graph.cast(flags, np.float32), axis=1)
