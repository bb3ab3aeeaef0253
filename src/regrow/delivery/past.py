"""Each row's window of earlier rows. Like `watch`, this is shipped inside runner.py."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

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
    return since(~follows, -1, np.ones(len(follows), bool))


def members(machines: np.ndarray) -> dict[Any, Any]:
    """Each machine's rows."""
    if len(machines) == 1:
        return {machines[0]: slice(None)}
    names, places = np.unique(machines, return_inverse=True)
    return dict(zip(names, np.split(np.argsort(places, kind="stable"), np.bincount(places).cumsum())))  # noqa: B905


def since(marks: np.ndarray, before: Any, counted: np.ndarray) -> np.ndarray:
    """For each cell, the counted rows since the last mark above it. `before` is the count so far."""
    clock = counted.cumsum(axis=0)
    return clock - np.maximum.accumulate(np.where(marks, clock, -before), axis=0)
