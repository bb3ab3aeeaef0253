"""For a forecast: each row's window of past readings.

This stage comes before the graph's inputs. A device sends the window, so the graph has nothing to add.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from regrow.delivery.past import rows_before
from regrow.errors import InputError
from regrow.preprocessing.names import aliases
from regrow.schemas.dataset import Readings
from regrow.schemas.facts import Window
from regrow.schemas.settings import Recipe
from regrow.stages.base import Stage, Tensors, Training, derived

# The columns that say where in its series a row is.
TIME, SERIES = derived("", "time"), derived("", "series")


def input_name(column: str, lag: int) -> str:
    return f"{column}[t-{lag}]" if lag else f"{column}[t]"


def column_behind(name: str) -> str:
    return name.rpartition("[t")[0]


def setting_for(name: str, by_column: Mapping[str, Any], recipe: Recipe) -> Any:
    """What a setting has for this input's column, under any of its names."""
    names = aliases([column_behind(name) if recipe.lags else name], recipe.rename)
    return next((by_column[each] for each in names if each in by_column), None)


class Lags(Window, Stage):
    @classmethod
    def fit(cls, table: pd.DataFrame, training: Training) -> Self | None:
        """The step is the commonest interval between a series' rows."""
        if not (recipe := training.recipe).lags:
            return None
        _, intervals = _in_order(table)
        intervals = intervals[~np.isnan(intervals)]
        if not len(intervals) or (intervals == 0).mean() > 0.01:
            raise InputError(
                f"Times repeat in {recipe.time!r}, so the rows are not one series. "
                "Start a model folder with --group naming the column that tells the series apart."
            )
        others = [name for name in table if name not in (recipe.target, TIME, SERIES)]
        lags = {recipe.target: recipe.lags} | dict.fromkeys(others, min(recipe.input_lags, recipe.lags))
        step = pd.Series(intervals[intervals > 0]).round(6).mode().iloc[0]
        return cls(step=step, horizon=recipe.horizon, lags=lags)

    def transform(self, table: pd.DataFrame, sent: Readings) -> pd.DataFrame:
        return self.windows(table, back=0)[0]

    def to_onnx(self, tensors: Tensors) -> Tensors:
        return tensors

    def windows(self, table: pd.DataFrame, back: int) -> tuple[pd.DataFrame, np.ndarray]:
        """For each row, the window that ends `back` steps before it, and whether that window is whole.

        What lies across a gap, or in another series, is left empty.
        """
        order, intervals = _in_order(table)
        place, inputs = np.argsort(order), {}
        history = rows_before(np.abs(intervals - self.step) <= self.step / 4)[place]
        for column, lags in self.lags.items():
            if column in table:  # elimination may have dropped all its lags
                gap = np.nan if pd.api.types.is_numeric_dtype(table[column]) else ""
                for lag in range(lags):
                    earlier = (
                        table[column].iloc[order[np.maximum(place - back - lag, 0)]].set_axis(table.index)
                    )
                    inputs[input_name(column, lag)] = earlier.where(history >= back + lag, gap)
        return pd.DataFrame(inputs), history >= back + max(self.lags.values()) - 1


def _in_order(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The rows by series and time, and the time since the row before, which is NaN at a series' start."""
    times, series = table[TIME].to_numpy(), table[SERIES].to_numpy()
    order = np.lexsort((times, series))
    same = series[order] == np.roll(series[order], 1)
    return order, np.where(same, np.diff(times[order], prepend=np.nan), np.nan)
