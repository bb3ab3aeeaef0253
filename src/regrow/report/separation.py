"""How far two classes differ, without mistaking overfitting or drift for a difference.

Rows are in the order they were recorded, one class after the other. `second` marks the rows of the second class.
"""

import math

import numpy as np
import pandas as pd

FOLDS = 4
_CHANCE = 0.01
_CUES_FITTED = 12
_SHRINKAGE = 0.3


def ranks(values: np.ndarray) -> np.ndarray:
    """Each column's ranks, centred and scaled, so that neither units nor outliers count. A gap is 0."""
    ranked = pd.DataFrame(values).rank()
    centred = np.nan_to_num(ranked.to_numpy() - (ranked.count().to_numpy() + 1) / 2)
    return centred / np.maximum(centred.std(axis=0), 1e-9)


def separation(ranked: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each column, the gap between the classes' mean ranks, where 1 is the widest that any order allows."""
    ordered, count = np.sort(ranked, axis=0), second.sum()
    gap = ranked[second].sum(axis=0)
    widest = np.where(gap > 0, ordered[-count:].sum(axis=0), ordered[:count].sum(axis=0))
    return np.abs(gap) / np.maximum(np.abs(widest), 1e-9)


def beyond_chance(ranked: np.ndarray, second: np.ndarray, tries: int) -> np.ndarray:
    """A rank-sum test of each column, as the best of `tries`. Rows that resemble their neighbours count for less."""
    within = _within_classes(ranked, second)
    likeness = (within[1:] * within[:-1]).sum(axis=0) / np.maximum((within**2).sum(axis=0), 1e-9)
    likeness = np.clip(likeness, 0, 1)
    worth = second.sum() * (~second).mean() * (1 - likeness) / (1 + likeness)
    scores = np.abs(_gap(ranked, second)) * np.sqrt(worth / 2)
    return np.array([math.erfc(score) * tries < _CHANCE for score in scores])


def unseen_scores(cues: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each row's score, positive for the second class, from a discriminant that saw neither it nor its block."""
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
