"""How strange a reading is.

Within reach of the training rows, the score is how split the vote is, times how far the reading lies from
the nearest prototype of any class. That stays below `CEILING`. Past a margin on any sensor, the score climbs,
and out of reach it is above.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from regrow.forests.compiled import kernel
from regrow.forests.detail import Detail

CEILING = 100.0
REACH = 2.5  # times as far from the median as the farthest training row
MARGIN = 1.3  # past this, even a sensor that has never told classes apart adds to the score
SLOPE = CEILING / (REACH - MARGIN)
FARTHEST = 1e6  # in the same unit; readings are cut off here so that every sum stays finite
DISTANCE_RANGE = (0.01, 400.0)
DISTANCE_POWER = 0.75
UNANIMOUS = 1.02  # a little over one, so that distance still counts when every tree agrees

_MOST_PROTOTYPES = 3200  # but every class has one
_MOST_DIRECTIONS = 64


class Scaling(NamedTuple):
    """Puts features on a common footing."""

    centre: np.ndarray
    scale: np.ndarray
    stretch: np.ndarray

    def scaled(self, readings: np.ndarray) -> np.ndarray:
        """Training rows come out between -1 and 1."""
        with np.errstate(over="ignore"):
            return ((readings - self.centre) * self.scale).clip(-FARTHEST, FARTHEST)

    def squeezed(self, scaled: np.ndarray) -> np.ndarray:
        """Pull in the tails, where a few wild readings would otherwise decide every distance."""
        stretched = scaled * self.stretch
        return stretched / (1 + np.abs(stretched))


class Novelty(NamedTuple):
    """What the training rows looked like."""

    bounds: np.ndarray  # the least and greatest reading of each feature
    centre: np.ndarray
    stretch: np.ndarray
    projection: np.ndarray  # float16, features by directions
    prototypes: np.ndarray  # float16, directions by prototypes

    @property
    def scaling(self) -> Scaling:
        return Scaling(self.centre, _scale(self.bounds, self.centre), self.stretch)


def bounds_of(readings: np.ndarray) -> np.ndarray:
    return np.stack([readings.min(axis=0), readings.max(axis=0)])


class Sample(NamedTuple):
    """Training rows that are yet to be described."""

    bounds: np.ndarray
    readings: np.ndarray  # class after class
    starts: np.ndarray
    numbers: int  # that the description may take
    prototypes: int

    @classmethod
    def of(
        cls, readings: np.ndarray, labels: np.ndarray, bounds: np.ndarray, nodes: int, detail: Detail
    ) -> "Sample":
        numbers = max(nodes // detail.nodes_a_number, detail.fewest_numbers)
        return cls(bounds, *_some_of_each_class(readings, labels, detail.rows), numbers, detail.prototypes)

    def described(self) -> Novelty:
        bounds, starts = self.bounds, self.starts
        scaling = fit_scaling(self.readings, bounds)
        points = scaling.squeezed(scaling.scaled(self.readings))
        directions = min(max(self.numbers // 2 // len(bounds[0]), 8), _MOST_DIRECTIONS)
        projection = _fit_projection(points, starts, directions).astype(np.float16)
        in_all = min(self.numbers // projection.shape[1], _MOST_PROTOTYPES)
        per_class = min(max(in_all // (len(starts) - 1), 1), self.prototypes)
        prototypes = _fit_prototypes(points @ projection.astype(np.float32), starts, per_class)
        return Novelty(bounds, scaling.centre, scaling.stretch, projection, prototypes.astype(np.float16))


def score(novelty: Novelty, readings: np.ndarray, vote_shares: np.ndarray) -> np.ndarray:
    scaling = novelty.scaling
    scaled = scaling.scaled(readings)
    points = scaling.squeezed(scaled) @ novelty.projection.astype(np.float32)
    distances = _nearest(points, novelty.prototypes.astype(np.float32))[1].clip(*DISTANCE_RANGE)
    disagreement = UNANIMOUS - np.square(vote_shares).sum(axis=1)
    beyond = SLOPE * np.maximum(np.abs(scaled) - MARGIN, 0).sum(axis=1)
    return disagreement * distances**DISTANCE_POWER + beyond


def threshold(scores: np.ndarray, false_alarm_rate: float) -> float:
    """The score that a new row of a known class exceeds no more often than `false_alarm_rate`.

    Too few rows cannot promise that rate, so their highest score is raised by as much as they fall short.
    """
    if len(scores) == 0 or false_alarm_rate == 0:
        return CEILING
    alarms = false_alarm_rate * (len(scores) + 1)
    chosen = np.sort(scores)[-max(int(alarms), 1)] / min(alarms, 1)
    # Discrete readings give many rows this very score, and a device may round it up.
    return float(min(chosen * 1.002, CEILING))


def _some_of_each_class(readings: np.ndarray, labels: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced rows, class after class, and where each class starts among them."""
    sizes = np.bincount(labels)
    order = labels.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")
    sizes = sizes[sizes > 0]
    starts = np.append(0, np.minimum(sizes, most).cumsum())
    places = np.interp(np.arange(starts[-1]), starts, np.append(0, sizes.cumsum()))
    return readings.take(order[places.astype(int)], axis=0), starts


def _scale(bounds: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """A sensor that never moved is given a reach of a few float32 steps."""
    reach = np.abs(bounds.astype(np.float64) - centre).max(axis=0)
    return (1 / np.maximum(reach, 1e-6 * np.abs(centre) + 1e-30)).astype(np.float32)


def fit_scaling(sample: np.ndarray, bounds: np.ndarray) -> Scaling:
    ranked = np.sort(sample[:: len(sample) // 512 + 1], axis=0)
    low, centre, high = ranked[[len(ranked) // 10, len(ranked) // 2, -1 - len(ranked) // 10]]
    scale = _scale(bounds, centre)
    usual = high * scale - low * scale
    return Scaling(centre, scale, 0.4 / np.where(usual > 1e-12, usual, 1))


def _fit_projection(points: np.ndarray, starts: np.ndarray, directions: int) -> np.ndarray:
    """Measure features by their spread within classes, and count each by how well it tells classes apart."""
    sizes = np.diff(starts)
    means = np.add.reduceat(points, starts[:-1]) / sizes[:, None].astype(np.float32)
    gaps = points - means.repeat(sizes, axis=0)
    squares = np.add.reduceat(gaps * gaps, starts[:-1]).astype(np.float64)
    shares, within = sizes / len(points), squares.sum(axis=0) / len(points)
    overall = within + shares @ (means - shares @ means) ** 2
    within += 1e-3 * overall + 1e-7  # keeps the projection within float16
    by_class = (squares + 5 * within) / (sizes[:, None] + 5) + 0.02 * within
    telling = np.log(overall / by_class + 1e-9).mean(axis=0).clip(0) + 0.01
    best = np.argsort(-telling, kind="stable")[:directions]

    # Sensors that move together are partly whitened, so that breaking step shows.
    spread, gaps = np.sqrt(within[best]), gaps.take(best, axis=1)
    variances, axes = np.linalg.eigh(gaps.T @ gaps / len(gaps) / np.outer(spread, spread))
    whitening = axes / np.sqrt(np.maximum(variances, 0) + 0.2) @ axes.T
    projection = np.zeros((points.shape[1], len(best)))
    projection[best] = whitening / spread[:, None] * np.sqrt(telling[best] / telling[best].sum())
    return projection


def _fit_prototypes(points: np.ndarray, starts: np.ndarray, per_class: int) -> np.ndarray:
    """One round of k-means in each class, from evenly spaced rows."""
    owners = np.empty(len(points), np.int64)
    for start, end in pairwise(starts.tolist()):
        seeds = points[start : end : max(-((start - end) // per_class), 2)]
        owners[start:end] = start + _nearest(points[start:end], seeds.T.copy())[0]
    sizes = np.bincount(owners)
    sizes = sizes[sizes > 0]
    sums = np.add.reduceat(points.take(owners.argsort(kind="stable"), axis=0), sizes.cumsum() - sizes)
    return np.ascontiguousarray(sums.T / sizes)


@kernel
def _nearest(points: np.ndarray, prototypes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest prototype, and the squared distance to it."""
    nearest, least = np.empty(len(points), np.int64), np.empty(len(points), np.float32)
    squares = np.empty(prototypes.shape[1], np.float32)
    for row in range(len(points)):
        for i in range(len(squares)):
            squares[i] = 0
        for direction in range(points.shape[1]):
            value = points[row, direction]
            for i in range(len(squares)):
                gap = prototypes[direction, i] - value
                squares[i] += gap * gap
        best, shortest = 0, squares[0]
        for i in range(len(squares)):
            if squares[i] < shortest:
                best, shortest = i, squares[i]
        nearest[row], least[row] = best, shortest
    return nearest, least
