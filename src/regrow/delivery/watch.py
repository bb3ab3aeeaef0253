"""What a device works out beside the graph: each row's window, failed sensors, and what is off in an alarm.

`predict` and the runner share this code. It is shipped inside runner.py, so it keeps to Python 3.9 and numpy.
"""

from __future__ import annotations

import base64
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

FAR_OUTSIDE = 10  # times a sensor's usual range
FARTHEST = 1e6  # standard deviations; readings are cut off here so that every sum stays finite
OFF_LEVEL, OUT_OF_STEP = 4.5, 3.5  # standard deviations, from which a reading is named
MOST_NAMED = 3
ROWS_KEPT, MACHINES_KEPT = 64, 2000  # so that a later version with `history` finds its rows waiting


class Past:
    """Each machine's latest rows, so that rows may come one at a time or many together."""

    def __init__(self) -> None:
        self._kept: dict[Any, tuple[list[str], np.ndarray, np.ndarray]] = {}

    def windows(
        self, names: list[str], X: np.ndarray, machines: np.ndarray, times: np.ndarray, span: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows that `X` is to be judged with, machine by machine, and each row's first and last of them.

        `span` is the manifest's `history`. Without one, the rows are only remembered. A time may be NaN.
        """
        size, longest = (span["rows"], span["longest_step"] or math.inf) if span else (1, math.inf)
        parts, windows, used = [X[:0]], np.empty((len(X), 2), np.int64), 0
        for machine, own in members(machines).items():
            known, earlier, then = self._kept.pop(machine, (names, X[:0], times[:0]))
            if known != names:
                places = [known.index(name) if name in known else -1 for name in names]
                earlier = np.column_stack([earlier, np.full(len(earlier), np.nan)])[:, places]
            series, clock = np.concatenate([earlier, X[own]]), np.concatenate([then, times[own]])
            kept = max(size, ROWS_KEPT)
            self._kept[machine] = names, series[-kept:].copy(), clock[-kept:].copy()
            if not span:
                continue
            start = max(len(earlier) - size + 1, 0)
            steps = np.diff(clock[start:], prepend=np.nan)
            depth = rows_before(~((steps < 0) | (steps > longest)))[len(earlier) - start :].clip(0, size - 1)
            last = used + np.arange(len(earlier) - start, len(steps))
            windows[own, 0], windows[own, 1], used = last - depth, last, used + len(steps)
            parts.append(series[start:])
        while len(self._kept) > MACHINES_KEPT:
            del self._kept[next(iter(self._kept))]
        return (np.concatenate(parts) if span else X), windows


def rows_before(follows: np.ndarray) -> np.ndarray:
    """How many rows lead up to each one without a gap.

    >>> rows_before(np.array([True, True, False, True, True])).tolist()
    [0, 1, 0, 1, 2]
    """
    return _since(~follows, -1, np.ones(len(follows), bool))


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


def add_note(notes: np.ndarray, rows: np.ndarray, note: Any) -> None:
    notes[rows] += np.where(notes[rows] == "", "", "; ").astype(object) + note


class Sensors:
    """What a version expects of its numeric inputs, as arrays."""

    def __init__(self, manifest: Mapping[str, Any]) -> None:
        rules, inputs = manifest.get("answering") or {}, manifest["numeric_inputs"]
        self.names = [each["name"] for each in inputs]
        self.healthy, self.alarm_after = (
            rules.get("healthy"),
            manifest.get("settings", {}).get("alarm_after", 1),
        )
        self.weights = np.array([rules.get("reliance", {}).get(name, 0) for name in self.names])
        self.frozen_after = np.array(
            [rules.get("frozen_after", {}).get(name, math.inf) for name in self.names]
        )
        self.steady_in = [rules.get("steady_in", {}).get(name, []) for name in self.names]
        self.modes = [Mode.unpacked(each) for each in (rules.get("monitor") or {}).get("modes", [])]
        made = set((manifest.get("signal") or {}).get("features", []))
        self.is_sent = np.array([name not in made for name in self.names], bool)
        low, high = (np.array([each[end] for each in inputs]) for end in ("low", "high"))
        reach = np.where(high > low, FAR_OUTSIDE * (high - low), math.inf)
        self.least, self.most = low - reach, high + reach

    def faults(self, X: np.ndarray, runs: np.ndarray, labels: np.ndarray) -> tuple[Any, np.ndarray]:
        """Whether each row's answer rests on failed sensors, and a note that names them."""
        notes, frozen = np.full(len(X), "", object), runs >= self.frozen_after
        if ((self.least <= X) & (self.most >= X) & ~frozen).all():
            return False, notes
        for place in np.flatnonzero(frozen.any(axis=0)).tolist():
            frozen[:, place] &= ~np.isin(labels, self.steady_in[place])
        kinds = {
            "missing": np.isnan(X),
            "frozen": frozen,
            "far out of range": (self.least > X) | (self.most < X),
        }
        for what, cells in kinds.items():
            for place in np.flatnonzero(cells.any(axis=0) & self.is_sent).tolist():
                add_note(notes, cells[:, place], f"{self.names[place]}: {what}")
        return (frozen | np.isnan(X)) @ self.weights >= 1, notes

    def off(self, X: np.ndarray) -> np.ndarray:
        """For each row, the readings that are unlike healthy ones: which way, and by how much."""
        notes, (sensors, amounts, beside) = np.full(len(X), "", object), off_readings(self.modes, X)
        steps = 10 ** (np.floor(np.log10(np.abs(amounts) + 1e-300)) - 1)
        # Rounded first, so that many rows share each phrase, and it is written once.
        keys = np.round(amounts / steps) * steps + 1j * (2 * sensors + beside)
        for rank in range((sensors >= 0).sum(axis=1).max(initial=0)):
            named = np.flatnonzero(sensors[:, rank] >= 0)
            found, places = np.unique(keys[named, rank], return_inverse=True)
            words = [
                in_words(self.names[int(each.imag) // 2], each.real, each.imag % 2) for each in found.tolist()
            ]
            add_note(notes, named, np.array(words, object)[places])
        return notes


class Watch:
    """What a row cannot show by itself: a sensor that has frozen, and an alarm that has lasted.

    It remembers each machine's latest row, so rows may come one at a time or many together.
    """

    def __init__(self) -> None:
        self._latest: dict[Any, tuple[list[str], np.ndarray, np.ndarray, Any]] = {}
        self._alarming: dict[Any, int] = {}

    def answers(
        self,
        sensors: Sensors,
        X: np.ndarray,
        labels: np.ndarray,
        unknown: np.ndarray,
        machines: np.ndarray,
        stamps: np.ndarray,
    ) -> dict[str, np.ndarray]:
        """`X` has the numeric inputs, with NaN for gaps. `labels` and `unknown` are the graph's.

        `machines` and `stamps` have each row's group and time, or anything constant.
        """
        by_machine, runs = members(machines), np.empty(X.shape, np.int64)
        for machine, rows in by_machine.items():
            runs[rows] = 1 + self._repeats(machine, sensors.names, X[rows], stamps[rows])
        blind, notes = sensors.faults(X, runs, labels)
        found = {"unknown": unknown | blind, "faulty_sensors": notes}
        if sensors.healthy is not None:
            calm, lasted = (labels == sensors.healthy) & ~found["unknown"], np.empty(len(X), np.int64)
            for machine, rows in by_machine.items():
                lasted[rows] = own = _since(
                    calm[rows], self._alarming.get(machine, 0), np.ones(len(X), bool)[rows]
                )
                self._alarming[machine] = own[-1]
            found["alarm"] = lasted >= sensors.alarm_after
            if sensors.modes:
                found["off_readings"] = np.full(len(X), "", object)
                if not calm.all():
                    found["off_readings"][~calm] = sensors.off(X[~calm])
        return found

    def _repeats(self, machine: Any, names: list[str], X: np.ndarray, stamps: np.ndarray) -> np.ndarray:
        """How often each reading has come again. A whole row with no later time is one row, read twice."""
        known, values, repeats, stamp = self._latest.get(machine, (None, X[0], 0, stamps[0]))
        later = stamps != np.concatenate([[stamp], stamps[:-1]])
        before, gaps = np.concatenate([(values if known == names else X[0])[None], X[:-1]]), np.isnan(X)
        moved = (before != X) & ~(np.isnan(before) & gaps)
        repeats = _since(moved | gaps, repeats if known == names else 0, (moved.any(axis=1) | later)[:, None])
        self._latest[machine] = names, X[-1].copy(), repeats[-1].copy(), stamps[-1]
        return repeats


def members(machines: np.ndarray) -> dict[Any, Any]:
    """Each machine's rows."""
    if len(machines) == 1:
        return {machines[0]: slice(None)}
    names, places = np.unique(machines, return_inverse=True)
    return dict(zip(names, np.split(np.argsort(places, kind="stable"), np.bincount(places).cumsum())))  # noqa: B905


def _since(marks: np.ndarray, before: Any, counted: np.ndarray) -> np.ndarray:
    """For each cell, the counted rows since the last mark above it. `before` is the count so far."""
    clock = counted.cumsum(axis=0)
    return clock - np.maximum.accumulate(np.where(marks, clock, -before), axis=0)
