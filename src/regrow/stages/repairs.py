"""Fill gaps with the median, and clip readings that float32 could not compute with."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from regrow.preprocessing.cells import LARGEST, marker_numbers
from regrow.sampling import thinned
from regrow.schemas.dataset import Readings
from regrow.stages.base import SAMPLE_ROWS, Departure, Stage, Tensors, Training, with_numbers


class Repairs(Stage):
    fills: dict[str, float]
    markers: list[float]  # numbers that stand for a gap

    @classmethod
    def fit(cls, table: pd.DataFrame, training: Training) -> Self | None:
        fills = {name: _median(cells.to_numpy()) for name, cells in table.select_dtypes("number").items()}
        return cls(fills=fills, markers=marker_numbers(training.recipe.missing_markers)) if fills else None

    def transform(self, table: pd.DataFrame, sent: Readings) -> pd.DataFrame:
        names, values = list(self.fills), table[list(self.fills)].to_numpy()
        repaired = values.clip(-LARGEST, LARGEST)
        gaps = np.isnan(values) | np.isin(values.T, self._markers_as_sent()).T
        np.copyto(repaired, list(self.fills.values()), where=gaps)
        return with_numbers(table, names, repaired)

    def to_onnx(self, tensors: Tensors) -> Tensors:
        graph, values = tensors.graph, tensors.take(list(self.fills))
        gaps = graph.op("IsNaN", values)
        for marker in self._markers_as_sent():
            gaps = graph.op("Or", gaps, graph.op("Equal", values, marker))
        clipped = graph.op("Clip", values, np.float64(-LARGEST), np.float64(LARGEST))
        filled = graph.op("Where", gaps, np.array(list(self.fills.values())), clipped)
        return replace(tensors, gaps=gaps, gap_names=list(self.fills)).with_numbers(
            list(self.fills), [filled]
        )

    def departures(self, readings: pd.DataFrame) -> Iterator[Departure]:
        for name in self.fills:
            values = readings[name].to_numpy()
            yield Departure(name, "no reading", "filled", np.isnan(values))
            yield Departure(name, "infinite", "clipped", np.isinf(values))

    def _markers_as_sent(self) -> np.ndarray:
        """A device may send float32, in which -999.9 is another number."""
        with np.errstate(over="ignore"):
            return np.union1d(self.markers, np.array(self.markers, np.float32))


def _median(values: np.ndarray) -> float:
    """A reading that occurred, so that a discrete column is filled with one of its own values."""
    values = values[np.isfinite(values)]
    some = np.sort(values[thinned(len(values), SAMPLE_ROWS)])
    return float(some[len(some) // 2]) if len(some) else 0.0
