"""What a device works out beside the graph: failed sensors, lasting alarms, and what is off in them.

`predict` and the runner share this code. It is shipped inside runner.py, so it keeps to Python 3.9 and numpy.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from regrow.delivery.distance import Mode, in_words, off_readings
from regrow.delivery.past import members, since

FAR_OUTSIDE = 10  # times a sensor's usual range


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
                lasted[rows] = own = since(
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
        repeats = since(moved | gaps, repeats if known == names else 0, (moved.any(axis=1) | later)[:, None])
        self._latest[machine] = names, X[-1].copy(), repeats[-1].copy(), stamps[-1]
        return repeats
