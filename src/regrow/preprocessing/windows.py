"""Lag windows over a series."""

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.schemas.facts import Window
from regrow.schemas.settings import Recipe


def input_name(column: str, lag: int) -> str:
    return f"{column}[t-{lag}]" if lag else f"{column}[t]"


def column_behind(name: str) -> str:
    return name.rpartition("[t")[0]


def fit_window(columns: list[str], times: np.ndarray, groups: np.ndarray, recipe: Recipe) -> Window:
    """The step is the commonest interval between a group's rows."""
    assert recipe.lags
    order = np.lexsort((times, groups))
    intervals = np.diff(times[order])[groups[order][1:] == groups[order][:-1]]
    if not len(intervals) or (intervals == 0).mean() > 0.01:
        raise InputError(
            f"Times repeat in {recipe.time!r}, so the rows are not one series. "
            "Start a model folder with --group naming the column that tells the series apart."
        )
    step = pd.Series(intervals[intervals > 0]).round(6).mode().iloc[0]
    lags = {recipe.target: recipe.lags} | dict.fromkeys(columns, min(recipe.input_lags, recipe.lags))
    return Window(step=step, horizon=recipe.horizon, lags=lags)


def windows(
    table: pd.DataFrame, times: np.ndarray, groups: np.ndarray, window: Window, back: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """For each row, the window that ends `back` steps before it, and whether that window is whole.

    What lies across a gap, or in another group, is left empty.
    """
    order = np.lexsort((times, groups))
    in_step = np.abs(np.diff(times[order]) - window.step) <= window.step / 4
    follows = np.r_[False, in_step & (groups[order][1:] == groups[order][:-1])][: len(order)]
    places = np.arange(len(order))
    history = np.empty_like(places)  # how many rows lead up to each one without a gap
    history[order] = places - np.maximum.accumulate(np.where(follows, 0, places))
    place = np.argsort(order)
    inputs = {}
    for column, lags in window.lags.items():
        gap = np.nan if pd.api.types.is_numeric_dtype(table[column]) else ""
        for lag in range(lags):
            earlier = table[column].iloc[order[np.maximum(place - back - lag, 0)]].set_axis(table.index)
            inputs[input_name(column, lag)] = earlier.where(history >= back + lag, gap)
    return pd.DataFrame(inputs), history >= back + max(window.lags.values()) - 1
