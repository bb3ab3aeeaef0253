"""What the steps hand to each other."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from regrow.preprocessing.cells import typed
from regrow.preprocessing.labels import renamed
from regrow.preprocessing.windows import fit_window, windows
from regrow.schemas.facts import Columns, Encoding, Window
from regrow.schemas.gates import Method
from regrow.schemas.settings import Settings
from regrow.store.draft import Draft
from regrow.store.ledger import on_side


def classes_of(rows: pd.DataFrame, settings: Settings) -> pd.Series:
    """Each row's class. In regression, all rows share the class ""."""
    return renamed(rows["label"], settings.labels)


def typed_rows(draft: Draft, ids: np.ndarray, numbers: list[str], texts: list[str]) -> pd.DataFrame:
    """In the order of their ids."""
    raws = list(draft.raw(np.sort(ids))) or [pd.DataFrame(index=ids)]
    return pd.concat([typed(raw, numbers, texts, draft.settings.missing_markers) for raw in raws])


@dataclass
class Plan:
    """The ledger as it will stand if a candidate made from it is published."""

    draft: Draft
    columns: Columns
    rows: pd.DataFrame
    fresh: np.ndarray  # the ids of the rows on trial
    earlier: np.ndarray  # by row id: whether the row, or the one it corrects, had a side before
    corrects: bool  # whether any row on trial replaces an accepted one

    @property
    def settings(self) -> Settings:
        return self.draft.settings

    @cached_property
    def classes(self) -> pd.Series:
        return classes_of(self.rows, self.settings)

    @cached_property
    def window(self) -> Window | None:
        if not self.settings.lags:
            return None
        return fit_window(self.columns.names, *self._series[1:], self.settings)

    def table(self, side: str) -> pd.DataFrame:
        """One side's inputs, indexed by row id. A regression, which looks for drift, gets time order."""
        table = self.inputs(on_side(self.rows, side), self.columns, self.window)
        if self.settings.time and self.settings.is_regression:
            return table.iloc[np.argsort(self.rows["time"].to_numpy()[table.index], kind="stable")]
        return table

    def inputs(self, ids: np.ndarray, columns: Columns, window: Window | None) -> pd.DataFrame:
        """In a series, a row's inputs are the window that forecasts it; rows without a whole one drop out."""
        if window is None:
            return typed_rows(self.draft, ids, columns.numbers, columns.texts)
        accepted, times, groups = self._series
        cells = typed_rows(self.draft, accepted, [self.settings.target, *columns.numbers], columns.texts)
        table, whole = windows(cells, times, groups, window, window.horizon)
        return table[whole & np.isin(accepted, ids)]

    def targets(self, table: pd.DataFrame, labels: list[str]) -> np.ndarray:
        """The rows' values, or their classes as places in `labels`."""
        if self.settings.is_regression:
            return self.rows["value"].to_numpy()[table.index]
        return pd.Index(labels, dtype="str").get_indexer(self.classes.iloc[table.index])

    @cached_property
    def _series(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ids = np.flatnonzero(self.rows["state"] == "accepted")
        return ids, self.rows["time"].to_numpy()[ids], self.rows["group"].to_numpy()[ids]


@dataclass
class Candidate:
    plan: Plan
    method: Method
    forest: Any
    encoding: Encoding
    labels: list[str]
    trained: np.ndarray  # row ids, in the order that the forest met them
    chosen: dict[str, Any]  # parameters that training chose
    eliminated: list[str]  # columns
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    diagnosis: str = ""
