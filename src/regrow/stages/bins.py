"""Put readings into bins or, in a discrete column, take the nearest known value."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from regrow.digits import discrete_values
from regrow.sampling import thinned
from regrow.schemas.dataset import Readings
from regrow.stages.base import SAMPLE_ROWS, Departure, Stage, Tensors, Training, with_columns
from regrow.stages.lags import setting_for


class Steps(BaseModel):
    """A reading above `k` of the edges becomes `levels[k]`."""

    edges: list[float]
    levels: list[float]
    nearest: bool = False  # the levels are the values that the column has had

    @property
    def reach(self) -> float:
        """Further than this from its level, a reading is left as it is, for novelty to see."""
        return 10 * (self.levels[-1] - self.levels[0])


class Bins(Stage):
    steps: dict[str, Steps]

    @classmethod
    def fit(cls, table: pd.DataFrame, training: Training) -> Self | None:
        found = {name: _steps(name, table[name].to_numpy(), training) for name in training.precisions}
        steps = {name: each for name, each in found.items() if each}
        return cls(steps=steps) if steps else None

    def transform(self, table: pd.DataFrame, sent: Readings) -> pd.DataFrame:
        def stepped(values: np.ndarray, steps: Steps) -> np.ndarray:
            levels = np.array(steps.levels)[np.searchsorted(steps.edges, values)]
            return np.where(np.abs(values - levels) > steps.reach, values, levels)

        return with_columns(
            table, {name: stepped(table[name].to_numpy(), steps) for name, steps in self.steps.items()}
        )

    def to_onnx(self, tensors: Tensors) -> Tensors:
        graph, parts = tensors.graph, []
        for name, steps in self.steps.items():
            column = tensors.take([name])
            passed = graph.cast(graph.op("Greater", column, np.array(steps.edges)), np.float32)
            step = graph.cast(graph.op("ReduceSum", passed, np.array([1], np.int64)), np.int64)
            level = graph.op("Gather", np.array(steps.levels), step)
            distance = graph.op("Abs", graph.op("Sub", column, level))
            far = graph.op("Greater", distance, np.float64(steps.reach))
            parts.append(graph.op("Where", far, column, level))
        return tensors.with_numbers(list(self.steps), parts)

    def departures(self, readings: pd.DataFrame) -> Iterator[Departure]:
        for name, steps in self.steps.items():
            if steps.nearest:
                values = readings[name].to_numpy()
                with np.errstate(over="ignore"):
                    known = np.isin(values.astype(np.float32), np.array(steps.levels, np.float32))
                yield Departure(name, "unseen value", "took the nearest", np.isfinite(values) & ~known)


def _steps(name: str, values: np.ndarray, training: Training) -> Steps | None:
    recipe = training.recipe
    given = setting_for(name, recipe.bins, recipe)
    binning = recipe.binning or ("quantile" if recipe.threshold_splits is False else None)
    if not (given or binning or training.nearest_values):
        return None
    if not given and (known := discrete_values(values)) is not None:
        nearest = Steps(edges=((known[:-1] + known[1:]) / 2).tolist(), levels=known.tolist(), nearest=True)
        return nearest if training.nearest_values and len(known) > 1 else None
    if not (given or binning):
        return None
    some, cuts = values[thinned(len(values), SAMPLE_ROWS)], np.linspace(0, 1, recipe.bin_count + 1)[1:-1]
    by_rule = np.quantile(some, cuts) if binning == "quantile" else some.min() + cuts * np.ptp(some)
    edges, margin = np.unique(given or by_rule), (np.ptp(some) or 1.0) / 100
    bounds = np.r_[min(some.min(), edges[0] - margin), edges, max(some.max(), edges[-1] + margin)]
    return Steps(edges=edges.tolist(), levels=((bounds[:-1] + bounds[1:]) / 2).tolist())
