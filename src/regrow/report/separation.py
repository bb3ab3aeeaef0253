"""How far two classes differ, without mistaking overfitting or drift for a difference.

Rows come one class after the other, each in the order recorded. `second` marks those of the second class.
"""

import math

import numpy as np
import pandas as pd

FOLDS = 4
_CHANCE = 0.01
_LAGS = 6
_CUES_FITTED = 12
_SHRINKAGE = 0.3


def ranks(values: np.ndarray) -> np.ndarray:
    """Each column's ranks, centred and scaled, so that neither units nor outliers count. A gap is 0."""
    ranked = pd.DataFrame(values).rank()
    centred = np.nan_to_num(ranked.to_numpy() - (ranked.count().to_numpy() + 1) / 2)
    return centred / np.maximum(centred.std(axis=0), 1e-9)


def separation(values: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each column's area under the ROC curve, rescaled so that 0 is alike and 1 is fully apart."""
    return 2 * np.abs(_gap(pd.DataFrame(values).rank().to_numpy(), second)) / len(values)


def beyond_chance(ranked: np.ndarray, second: np.ndarray, tries: int) -> np.ndarray:
    """A rank-sum test of each column, as the best of `tries`."""
    gap = _gap(ranked, second)
    worth = second.sum() * (~second).mean() / _repetition(ranked, second)
    # Mostly tied values have a heavier tail than the normal: one odd row in a small class proves nothing.
    tail = 1 + np.abs(gap * (ranked * ranked * ranked).mean(axis=0)) / 3
    return np.array([math.erfc(score) * tries < _CHANCE for score in np.sqrt(gap**2 * worth / tail / 2)])


def unseen_scores(cues: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Positive for the second class, from a discriminant that saw neither the row nor its block."""
    fold, scores = np.empty(len(second), int), np.empty(len(second))
    for members in (second, ~second):
        fold[members] = np.arange(members.sum()) * FOLDS // members.sum()
    for each in range(FOLDS):
        unseen = fold == each
        scores[unseen] = _discriminant(cues[~unseen], second[~unseen], cues[unseen])
    return scores


def main_directions(ranked: np.ndarray) -> np.ndarray:
    """The rows along their first two principal components, which know nothing of the labels."""
    padded = np.pad(ranked, ((0, 0), (0, 1)))  # a single column has no second component
    directions = np.linalg.eigh(padded.T @ padded).eigenvectors[:, [-1, -2]]
    return (padded @ directions).round(6).T


def _repetition(ranked: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How many rows are worth one independent row, as neighbours resemble each other."""
    within = _within_classes(ranked, second)
    variance = np.maximum((within**2).sum(axis=0), 1e-9)
    near = np.array([(within[lag:] * within[:-lag]).sum(axis=0) / variance for lag in range(1, _LAGS + 1)])
    # Short runs understate the likeness, and noise on top of a slow drift hides it from the first lag.
    likeness = np.clip(near[0] + (2 + 6 * near[0]) / len(ranked), 0, 0.99)
    return np.maximum((1 + likeness) / (1 - likeness), 1 + 2 * near.sum(axis=0))


def _discriminant(cues: np.ndarray, second: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    chosen = np.argsort(-np.abs(_gap(cues, second)), kind="stable")[:_CUES_FITTED]
    cues, unseen = cues[:, chosen], unseen[:, chosen]
    within, gap = _within_classes(cues, second), _gap(cues, second)
    weights = np.linalg.solve(within.T @ within / len(cues) + _SHRINKAGE * np.eye(len(chosen)), gap)
    middle = cues[~second].mean(axis=0) + gap / 2
    return (unseen - middle) @ weights / max((cues @ weights).std(), 1e-9)


def _gap(values: np.ndarray, second: np.ndarray) -> np.ndarray:
    return values[second].mean(axis=0) - values[~second].mean(axis=0)


def _within_classes(values: np.ndarray, second: np.ndarray) -> np.ndarray:
    return values - values[~second].mean(axis=0) - np.outer(second, _gap(values, second))
