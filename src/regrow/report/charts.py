"""Chart geometry. Places are percentages, so a chart fits any screen while its text keeps its size."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_LARGEST = 1e150  # beyond this, spans and squares overflow
_MARGIN = 0.04


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    ticks: list[tuple[float, str]]

    def place(self, values: ArrayLike) -> np.ndarray:
        return np.round(100 * (np.asarray(values, float) - self.low) / (self.high - self.low), 1)

    def marks(self) -> list[tuple[float, str]]:
        return [(float(self.place(value)), text) for value, text in self.ticks]

    @property
    def widest(self) -> int:
        """The characters to leave room for."""
        return max((len(text) + 1 for _, text in self.ticks), default=0)


class Series(NamedTuple):
    style: str  # CSS classes: "dots", "rings" or "line", and a colour
    x: ArrayLike
    y: ArrayLike
    name: str = ""  # for the legend


class Chart(NamedTuple):
    """
    >>> line = Series("line", [0, 5, 10], [0, np.nan, 10])
    >>> Chart("Rising", axis("x", line.x), axis("y", line.y), [line]).points(line)
    [(3.7, 96.3), (96.3, 3.7)]
    """

    title: str
    x: Axis
    y: Axis
    series: list[Series]
    note: str = ""

    def points(self, series: Series) -> list[tuple[float, float]]:
        """From the top left corner, as SVG counts."""
        known = drawable(series.x) & drawable(series.y)
        across, down = self.x.place(series.x), np.round(100 - self.y.place(series.y), 1)
        return list(zip(across[known].tolist(), down[known].tolist(), strict=True))


def drawable(values: ArrayLike) -> np.ndarray:
    return np.abs(np.asarray(values, float)) < _LARGEST


def axis(title: str, values: ArrayLike, label: Callable[[float, float], str] | None = None) -> Axis:
    """It spans `values`. `label` words a tick from its value and the step, or gives "" to drop it."""
    known = np.asarray(values, float)[drawable(values)]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
    flat = high - low <= max(1e-12 * abs(high), 1 / _LARGEST)
    margin = _MARGIN * (max(abs(high), 1) if flat else high - low)
    low, high = low - margin, high + margin
    step = _round_step((high - low) / 6)
    ticks = [step * each for each in range(math.ceil(low / step), math.floor(high / step) + 1)]
    worded = [(tick, text) for tick in ticks if (text := (label or plain)(tick, step))]
    crowded = sum(len(text) for _, text in worded) > 32
    return Axis(title, low, high, worded[:: 1 + crowded])


def plain(value: float, step: float) -> str:
    """
    >>> plain(0.30000000000000004, 0.1), plain(20000, 5000), plain(3e-9, 1e-9)
    ('0.3', '20,000', '3e-09')
    """
    if 1e-5 <= step < 1e7:
        return f"{value:,.{max(0, -math.floor(math.log10(step)))}f}"
    return f"{value:.12g}" if step < 1 else np.format_float_scientific(value, 10, trim="-")


def percent(value: float, step: float) -> str:
    return f"{plain(100 * value, 100 * step)}%" if 0 <= round(value, 9) <= 1 else ""


def whole(value: float, step: float) -> str:
    return f"{value:,.0f}" if math.isclose(value, round(value)) else ""


def unmarked(value: float, step: float) -> str:
    return ""


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next((power * each for each in (1, 2, 5) if power * each >= least), 10 * power)
