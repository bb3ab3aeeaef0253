"""How far a row is from healthy running, and in which readings. Like `watch`, this ships in runner.py."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

FARTHEST = 1e6  # standard deviations; readings are cut off here so that every sum stays finite
OFF_LEVEL, OUT_OF_STEP = 4.5, 3.5  # standard deviations, from which a reading is named
MOST_NAMED = 3


class Mode(NamedTuple):
    """One way of running healthily, as a normal distribution.

    In standard deviations from `centre`, its inverse covariance is `rest` + `axes` diag(`gains`) `axes`.T.
    """

    centre: np.ndarray
    scale: np.ndarray
    axes: np.ndarray  # sensors by at most as many directions
    gains: np.ndarray
    rest: np.ndarray  # one number

    @classmethod
    def unpacked(cls, packed: Mapping[str, str]) -> Mode:
        mode = cls(*(np.frombuffer(base64.b64decode(packed[name]), _packing(name)) for name in cls._fields))
        return cls(
            *(each.astype(np.float64) for each in mode._replace(axes=mode.axes.reshape(len(mode.scale), -1)))
        )

    def packed(self) -> dict[str, str]:
        arrays = {name: each.astype(_packing(name)) for name, each in self._asdict().items()}
        return {name: base64.b64encode(each.tobytes()).decode() for name, each in arrays.items()}

    @property
    def stiffness(self) -> np.ndarray:
        """For each sensor, one over the variance that the others leave unexplained."""
        return self.rest + self.axes**2 @ self.gains

    def pull(self, levels: np.ndarray) -> np.ndarray:
        return levels * self.rest + (levels @ self.axes * self.gains) @ self.axes.T

    def measure(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's distance; and, in standard deviations, how far each reading is off and out of step.

        The distance is Mahalanobis's, squared. Its worst sensor counts twice, or the others would drown it.
        """
        gaps, stiffness = np.isnan(X), self.stiffness
        levels = np.where(gaps, 0, ((X - self.centre) * self.scale).clip(-FARTHEST, FARTHEST))
        pull = self.pull(levels)
        if gaps.any():  # a missing reading is put where the others expect it
            levels = levels - gaps * pull / stiffness
            pull = self.pull(levels)
        steps = pull / np.sqrt(stiffness)
        return (levels * pull).sum(axis=1) + (steps**2).max(axis=1), levels * ~gaps, steps * ~gaps


def _packing(name: str) -> str:
    return "<f8" if name in ("centre", "scale") else "<f4"


def from_nearest(modes: list[Mode], X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's nearest mode, and how far each reading is off and out of step there."""
    distances, levels, steps = map(np.array, zip(*(mode.measure(X) for mode in modes)))  # noqa: B905
    nearest, rows = distances.argmin(axis=0), np.arange(len(X))
    return nearest, levels[nearest, rows], steps[nearest, rows]


def off_readings(modes: list[Mode], X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row, a few sensors (or -1), how far each is off in its own unit, and whether it is only so
    beside the other readings. One broken sensor drags its neighbours out of step, so only the worst is named.
    """
    (nearest, levels, steps), rows = from_nearest(modes, X), np.arange(len(X))
    worst, sizes = np.abs(steps).argmax(axis=1), np.abs(levels)
    is_plain, is_broken = sizes[rows, worst] >= OFF_LEVEL, np.abs(steps[rows, worst]) >= OUT_OF_STEP
    sizes[rows, worst] = np.where(is_broken & ~is_plain, OFF_LEVEL, sizes[rows, worst])
    sensors = np.argsort(-sizes, axis=1, kind="stable")[:, :MOST_NAMED]
    rows, nearest = rows[:, None], nearest[:, None]
    beside = (sensors == worst[:, None]) & ~is_plain[:, None]
    unexplained = np.array([mode.stiffness for mode in modes])[nearest, sensors] ** -0.5
    amounts = np.where(beside, steps[rows, sensors] * unexplained, levels[rows, sensors])
    scales = np.array([mode.scale for mode in modes])[nearest, sensors]
    return np.where(sizes[rows, sensors] >= OFF_LEVEL, sensors, -1), amounts / scales, beside


def in_words(name: str, amount: float, beside: bool) -> str:
    """
    >>> in_words("flow", -0.1234, False), in_words("heat", 1234, True)
    ('flow: 0.12 low', 'heat: 1200 high for the other readings')
    """
    size = float(f"{abs(amount):.2g}")
    return f"{name}: {size:g} {'high' if amount > 0 else 'low'}{' for the other readings' * bool(beside)}"
