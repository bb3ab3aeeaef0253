"""Choosing rows that lie far apart."""

import numpy as np

from regrow.forests.compiled import bare_kernel

_ONE_EVEN_IN = 3  # of the rows that are taken
_RUN = 256  # rows that are compared with each other


def spread_out(readings: np.ndarray, wanted: int) -> np.ndarray:
    """The places of that many rows. Like rows should come together: each run of them gets its fair share.

    >>> sorted(spread_out(np.array([[0], [50], [51], [52], [53], [54], [100]], np.float32), 3).tolist())
    [0, 3, 6]
    """
    if wanted >= len(readings):
        return np.arange(len(readings))
    points = np.array(readings.T, np.float64, order="C")
    points -= points.mean(axis=1, keepdims=True)
    points /= np.abs(points).mean(axis=1, keepdims=True) + 1e-30
    points /= 1 + np.abs(points) / 4  # or one wild sensor would decide every distance
    bounds = np.linspace(0, len(readings), len(readings) // _RUN + 2).astype(np.int64)
    chosen, room = np.empty(wanted, np.int64), np.empty((2, _RUN), np.float32)
    _farthest_first(points.astype(np.float32), bounds, bounds * wanted // len(readings), room, chosen)
    return chosen


@bare_kernel
def _farthest_first(
    points: np.ndarray, bounds: np.ndarray, shares: np.ndarray, room: np.ndarray, chosen: np.ndarray
) -> None:
    """`points` is by feature. In each run, some rows are taken at even steps, so that a tight cluster such
    as a steady operating point keeps a share. Then each next one is the farthest from those taken.
    """
    nearest, squares = room[0], room[1]
    for run in range(len(bounds) - 1):
        first, size, latest = bounds[run], bounds[run + 1] - bounds[run], 0
        for i in range(size):
            nearest[i] = np.inf
        due = shares[run + 1] - shares[run]
        even = -(-due // _ONE_EVEN_IN)
        for number in range(due):
            latest = (2 * number + 1) * size // (2 * even) if number < even else latest
            chosen[shares[run] + number], nearest[latest] = first + latest, -1
            for i in range(size):
                squares[i] = 0
            for feature in range(len(points)):
                values, taken = points[feature, first:], points[feature, first + latest]
                for i in range(size):
                    squares[i] += (values[i] - taken) * (values[i] - taken)
            farthest = np.float32(-1)
            for i in range(size):
                nearest[i] = min(nearest[i], squares[i])
                if nearest[i] > farthest:
                    latest, farthest = i, nearest[i]
