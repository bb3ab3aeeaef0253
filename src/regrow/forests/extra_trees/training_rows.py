"""Mixing fresh rows with replayed ones, and weighing them."""

import numpy as np

from regrow.forests.extra_trees.replay import ReplayBuffer
from regrow.forests.extra_trees.state import TrainingRows

_THINNING = 0.6  # at 1, fresh rows would be as sparse as replayed ones; at 0.6, a 30% buffer takes half
_ROWS_NEVER_THINNED = 32


def training_rows(before: ReplayBuffer, mixed: ReplayBuffer, class_weights: np.ndarray) -> TrainingRows:
    """`mixed` is `before` with the fresh rows added."""
    replayed, labels = len(before.labels), mixed.labels
    counts = np.concatenate([before.rows_stood_for(), mixed.sample_weights[replayed:]], dtype=np.float32)
    counts[class_weights[labels] == 0] = 0
    heaviest = (counts * class_weights[labels]).max()
    if not heaviest > 0:
        raise ValueError("Every row has a weight of zero: check sample_weight and class_weight.")
    fresh_rows = mixed.class_rows - before.class_rows
    novel = fresh_rows > before.class_rows
    ranks = np.arange(len(novel)) + novel * len(novel)
    ranks = ranks.astype(np.min_scalar_type(ranks.max()))  # numpy sorts narrow integers in linear time
    return TrainingRows(
        readings=mixed.readings,
        columns=np.ascontiguousarray(mixed.readings.T),
        labels=labels,
        counts=counts,
        left_out=mixed.left_out,
        novel=novel.astype(np.uint32)[labels],
        by_class=ranks[labels].argsort(kind="stable").astype(np.uint32),
        first_fresh=replayed,
        # A power of two keeps squared weights within float32 and changes no comparison.
        class_weights=np.ldexp(class_weights, -np.frexp(heaviest)[1]).astype(np.float32),
        class_chances=_chances(before, fresh_rows, novel),
    )


def _chances(before: ReplayBuffer, fresh_rows: np.ndarray, novel: np.ndarray) -> np.ndarray:
    """Fresh rows lie closer together than replayed ones and would take too much ground, so thin them out.

    A novel class is matched to the average old class, so that one vast class does not set the rate.
    """
    old = before.class_rows > 0
    kept_share = np.bincount(before.labels, minlength=len(old)) / np.maximum(before.class_rows, 1)
    kept_share[novel] = kept_share[old].mean() if old.any() else 1
    return np.clip(_ROWS_NEVER_THINNED / np.maximum(fresh_rows, 1), kept_share**_THINNING, 1).astype(
        np.float32
    )
