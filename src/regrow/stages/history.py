"""How each reading has behaved lately: its mean and its standard deviation over a row's window."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from regrow.sampling import thinned
from regrow.schemas.dataset import Readings
from regrow.schemas.facts import Span
from regrow.stages.base import SAMPLE_ROWS, Stage, Tensors, Training, derived, origin, with_numbers
from regrow.stages.inputs import windows_of
from regrow.stages.steps import add_in_steps, in_steps

# A column's usual range has this many steps. With the limit, the sums of 256 rows' squares fit in 64 bits.
_STEPS, _MOST_STEPS = 2.0**14, 2.0**22
_SHORT_SHARE, _GOLDEN = 0.1, (5**0.5 - 1) / 2
_OUT_OF_ORDER = 0.1  # of the steps in time; fewer that go back are restarts, or the clocks changing


class History(Stage):
    for_the_forest: ClassVar[bool] = True
    rows: int
    columns: list[str]
    centre: list[float]
    per_unit: list[float]

    @classmethod
    def fit(cls, table: pd.DataFrame, training: Training) -> Self | None:
        """The code of a category has no mean."""
        names = [name for name in table if origin(name)[0] in ("", *training.precisions)]
        return cls.of(table[sorted(names)], training.span.rows) if training.span else None

    @classmethod
    def of(cls, table: pd.DataFrame, rows: int) -> Self:
        some = table.iloc[thinned(len(table), SAMPLE_ROWS)].to_numpy()
        low, centre, high = np.quantile(some, [0.01, 0.5, 0.99], axis=0)
        usual = np.where(high > low, high - low, np.ptp(some, axis=0))
        per_unit = _STEPS / np.where(usual > 1e-30, usual, np.abs(centre).clip(1))
        return cls(rows=rows, columns=list(table), centre=centre.tolist(), per_unit=per_unit.tolist())

    @property
    def features(self) -> list[str]:
        return [derived(name, what) for what in ("mean", "spread") for name in self.columns]

    def transform(self, table: pd.DataFrame, sent: Readings) -> pd.DataFrame:
        """One row for each window."""
        first, last = windows_of(sent).T
        steps = in_steps(table[self.columns].to_numpy(), self.centre, self.per_unit, _MOST_STEPS)
        steps, count = steps.astype(np.int64), (last - first + 1)[:, None]

        def summed(values: np.ndarray) -> np.ndarray:
            running = values.cumsum(axis=0)
            return running[last] - running[first] + values[first]

        total, squares, divisor = summed(steps), summed(steps * steps), count * np.array(self.per_unit)
        mean, spread = total / divisor + self.centre, np.sqrt(count * squares - total * total) / divisor
        return with_numbers(table.iloc[last], self.features, np.hstack([mean, spread]))

    def to_onnx(self, tensors: Tensors) -> Tensors:
        graph, op = tensors.graph, tensors.graph.op
        first, last = (op("Gather", tensors.windows, np.int64(end), axis=1) for end in (0, 1))
        steps = add_in_steps(graph, tensors.take(self.columns), self.centre, self.per_unit, _MOST_STEPS)
        steps = graph.cast(steps, np.int64)
        count = op("Unsqueeze", op("Add", op("Sub", last, first), np.int64(1)), np.array([1], np.int64))

        def summed(values: str) -> str:
            running = op("CumSum", values, np.int64(0))
            between = op("Sub", op("Gather", running, last), op("Gather", running, first))
            return op("Add", between, op("Gather", values, first))

        total, squares = summed(steps), summed(op("Mul", steps, steps))
        divisor = op("Mul", graph.cast(count, np.float64), np.array(self.per_unit))
        mean = op("Add", op("Div", graph.cast(total, np.float64), divisor), np.array(self.centre))
        scatter = graph.cast(op("Sub", op("Mul", count, squares), op("Mul", total, total)), np.float64)
        latest = replace(tensors, numbers=op("Gather", tensors.numbers, last))
        return latest.with_numbers(self.features, [mean, op("Div", op("Sqrt", scatter), divisor)])

    def describe(self, subject: str, detail: str) -> str | None:
        return f"the {self.rows}-row {detail} of {subject}" if detail in ("mean", "spread") else None


def cut_short(readings: Readings, ids: pd.Index) -> Readings:
    """With one window in ten shortened, always the same one for the same row."""
    if readings.windows is None:
        return readings
    (first, last), lots = readings.windows.T, ids.to_numpy() * _GOLDEN % 1 / _SHORT_SHARE
    first = np.where(lots < 1, last - (lots**2 * (last - first)).astype(np.int64), first)
    return readings._replace(windows=np.column_stack([first, last]))


def span_of(rows: int, times: np.ndarray, machines: np.ndarray) -> Span:
    """A step counts as a gap if it is well beyond the usual ones, however even or uneven those are."""
    steps = pd.Series(times).groupby(machines).diff()
    steps = steps[steps > 0]
    longest = 2.5 * min(steps.quantile(0.9), 4 * steps.median()) if len(steps) else None
    return Span(rows=rows, longest_step=longest)


def as_recorded(times: np.ndarray, machines: np.ndarray) -> np.ndarray | None:
    """The order of time, for rows that come newest first or shuffled. None if they are in order as they are.

    >>> as_recorded(np.array([3.0, 2, 2, 1]), np.zeros(4)).tolist()
    [3, 2, 1, 0]
    """
    steps = pd.Series(times).groupby(machines).diff()
    back, on = (steps < 0).sum(), (steps > 0).sum()
    if back <= _OUT_OF_ORDER * (back + on):
        return None
    return np.lexsort((np.arange(len(times)) * (1 if on >= back else -1), times))
