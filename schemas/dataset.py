"""The rows that a model is made from, and the evidence that they give about it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from regrow.sampling import thinned
from regrow.schemas.facts import Columns, Span, Waveform, Window

NO_FOLD = -1


class Readings(NamedTuple):
    """Typed rows, as a device sends them. Without `windows`, each row gets an answer of its own."""

    table: pd.DataFrame
    windows: np.ndarray | None = None  # for each answer, the places in `table` of its first and last row

    @property
    def answers(self) -> int:
        return len(self.table if self.windows is None else self.windows)

    def at(self, places: np.ndarray | slice) -> "Readings":
        """Some of the answers, with only the rows that they need."""
        if self.windows is None:
            return Readings(self.table.iloc[places])
        start = self.windows[places].min(initial=len(self.table))
        first, last = (self.windows[places] - start).T
        size = last.max(initial=-1) + 2
        needed = (np.bincount(first, minlength=size) - np.bincount(last + 1, minlength=size)).cumsum() > 0
        renumbered = needed.cumsum() - 1
        windows = np.column_stack([renumbered[first], renumbered[last]])
        return Readings(self.table.iloc[start + np.flatnonzero(needed)], windows)

    def pieces(self, most: int) -> "Iterator[Readings]":
        """At least one, even if it is empty."""
        return (self.at(slice(first, first + most)) for first in range(0, max(self.answers, 1), most))


@dataclass(frozen=True)
class Dataset:
    """Both tables are indexed by row id, in the order of time or else of arrival. `rows` has:

    target       the class or the quantity
    label        the class; "" in regression
    group        a hash of the row's group
    recording    a number for each of its class's recordings, where the readings show them
    time         NaN without --time
    fold         the fold whose trees judge the row; NO_FOLD if every tree trains on it, or none does
    left_out     a bit for each fold whose trees must not see the row
    trains       false for the rows of a --holdout file
    is_evidence  false past the cap, and where a --holdout file judges the class instead
    """

    inputs: pd.DataFrame  # typed readings; in a forecast, each row's window
    rows: pd.DataFrame
    folds: int
    columns: Columns
    window: Window | None
    ordered: bool  # whether neighbouring rows are more alike than strangers
    span: Span | None = None
    past: Readings | None = None  # under `history`: a window for each row, among all that were recorded
    signal: Waveform | None = None  # if the rows are windows of recordings

    @property
    def sent(self) -> Readings:
        return self.past or Readings(self.inputs)

    def at(self, places: np.ndarray) -> Self:
        past = self.past
        if past and past.windows is not None:
            past = past._replace(windows=past.windows[places])
        return replace(self, inputs=self.inputs.iloc[places], rows=self.rows.iloc[places], past=past)

    def where(self, mask: pd.Series) -> Self:
        return self if mask.all() else self.at(np.flatnonzero(mask))

    def sample(self, most: int) -> Self:
        return self.at(thinned(len(self.rows), most))

    @property
    def training(self) -> Self:
        return self.where(self.rows["trains"])


@dataclass(frozen=True)
class Evidence:
    """For each row, the answer of trees that never saw it. `answers` is indexed by row id, and has:

    actual, predicted    the class or the quantity
    fold                 the fold whose trees answered
    stretch              equal for neighbouring rows that err together
    confidence, support  classes: the share of the votes for the predicted class, and for the actual one
    unknown              classes: whether it would have been flagged; set only for rows under a budget
    best                 classes: 1 or 0 where the class's best version got the row right or wrong, else -1
    lower, upper         quantities: the interval
    """

    answers: pd.DataFrame
    labels: list[str] = field(default_factory=list)
    voters: int = 0  # the trees behind each answer, where they are only some of the forest's
    healthy: str | None = None  # the label that raises no alarm
    one_group: list[str] = field(default_factory=list)  # classes that no other group has put to the test

    def __len__(self) -> int:
        return len(self.answers)

    def joined(self, later: Self) -> Self:
        """With the answers for other rows, whose stretches stay apart from these."""
        if not len(later):
            return self
        more = later.answers.assign(stretch=self.answers["stretch"].max() + 1 + later.answers["stretch"])
        return replace(self, answers=pd.concat([self.answers, more], join="inner"))

    def of(self, ids: pd.Index | np.ndarray) -> Self:
        return replace(self, answers=self.answers[self.answers.index.isin(ids)])
