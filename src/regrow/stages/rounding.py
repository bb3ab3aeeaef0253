"""Round readings to the decimal places that the training rows had, or that the user has set."""

from typing import Self

import numpy as np
import pandas as pd

from regrow.digits import MOST_DISCRETE_VALUES
from regrow.sampling import thinned
from regrow.schemas.dataset import Readings
from regrow.stages.base import SAMPLE_ROWS, Stage, Tensors, Training, with_numbers
from regrow.stages.lags import setting_for


class Rounding(Stage):
    decimals: dict[str, int]

    @classmethod
    def fit(cls, table: pd.DataFrame, training: Training) -> Self | None:
        recipe, some, decimals = training.recipe, thinned(len(table), SAMPLE_ROWS), {}
        for name, precision in training.precisions.items():
            if (chosen := setting_for(name, recipe.decimals, recipe)) is not None:
                decimals[name] = chosen
            # Rounding a whole-number or barely moving column could erase the change that shows a new fault.
            elif precision and len(pd.unique(table[name].to_numpy()[some])) > MOST_DISCRETE_VALUES:
                decimals[name] = precision
        return cls(decimals=decimals) if decimals else None

    def transform(self, table: pd.DataFrame, sent: Readings) -> pd.DataFrame:
        names, scales = list(self.decimals), np.array([10.0**places for places in self.decimals.values()])
        values = table[names].to_numpy() * scales
        return with_numbers(table, names, np.divide(np.rint(values, out=values), scales, out=values))

    def to_onnx(self, tensors: Tensors) -> Tensors:
        graph, values = tensors.graph, tensors.numbers
        wanted = np.array([name in self.decimals for name in tensors.names])
        scales = graph.constant([10.0 ** self.decimals.get(name, 0) for name in tensors.names])
        rounded = graph.op("Div", graph.op("Round", graph.op("Mul", values, scales)), scales)
        chosen = rounded if wanted.all() else graph.op("Where", wanted, rounded, values)
        return tensors.with_numbers(tensors.names, [chosen])
