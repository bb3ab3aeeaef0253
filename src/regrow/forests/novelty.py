"""How strange a reading is: how split the vote is, and how far the reading lies from the class it is given."""

from typing import NamedTuple

import numpy as np

# Standardised readings are cut off here, so that sums of their squares stay finite in float32.
LIMIT = 1e12


class Novelty(NamedTuple):
    centre: np.ndarray
    scale: np.ndarray
    class_centres: np.ndarray


def describe(readings: np.ndarray, labels: np.ndarray, n_classes: int) -> Novelty:
    centre, spread = readings.mean(axis=0, dtype=np.float64), readings.std(axis=0, dtype=np.float64)
    scale = 1 / np.where(spread > 0, spread, 1e-3 * np.maximum(np.abs(centre), 1e-3))
    members = labels == np.arange(n_classes)[:, None]
    centres = members @ ((readings - centre) * scale) / np.maximum(members.sum(axis=1, keepdims=True), 1)
    return Novelty(*(part.astype(np.float32) for part in (centre, scale, centres)))


def score(novelty: Novelty, readings: np.ndarray, shares: np.ndarray) -> np.ndarray:
    standard = np.clip((readings.astype(np.float64) - novelty.centre) * novelty.scale, -LIMIT, LIMIT)
    distance = ((standard - shares @ novelty.class_centres) ** 2).mean(axis=1)
    return 0.25 * np.log(distance + 0.01) - shares.max(axis=1)


def threshold(scores: np.ndarray, false_alarm_rate: float) -> float:
    return float(min(np.quantile(scores, 1 - false_alarm_rate, method="higher"), 1.0)) if len(scores) else 1.0
