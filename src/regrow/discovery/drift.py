"""Whether healthy running has moved as a whole. That raises alarms too, but is no new fault."""

import numpy as np

from regrow.delivery.distance import Mode, from_nearest
from regrow.discovery.grouping import NO_GROUP

_FEWEST_ROWS, _FEWEST_CALM = 30, 10
_SHIFTED, _SAME_WAY = 0.7, 0.7  # in standard deviations; a cosine
_STRANGE = 0.25  # of the rows that raise no alarm, where a tenth is usual
_MORE_ALARMS = 4  # times the usual share


def drifted(
    modes: list[Mode],
    readings: np.ndarray,
    healthy: np.ndarray,
    strange: np.ndarray,
    unknown: np.ndarray,
    groups: np.ndarray,
    rate: float,
) -> np.ndarray:
    """Which rows of a sample show such a drift. `healthy` marks those that no known fault explains.

    A fault leaves the healthy rows around it as they were. After a drift none are left, or they lean.
    """
    if healthy.sum() < _FEWEST_ROWS or unknown[healthy].mean() < _MORE_ALARMS * rate:
        return np.zeros(len(groups), bool)
    moves = np.hstack(from_nearest(modes, readings)[1:])
    means = {each: moves[groups == each].mean(axis=0) for each in np.unique(groups[groups >= 0])}
    calm = healthy & ~unknown & (groups == NO_GROUP)
    if calm.sum() >= _FEWEST_CALM:
        way = moves[calm].mean(axis=0)
        if strange[healthy & ~unknown].mean() < _STRANGE or np.abs(way).max() < _SHIFTED + 2 / np.sqrt(
            calm.sum()
        ):
            return np.zeros(len(groups), bool)
    else:
        way = np.median(moves[healthy], axis=0)
    alike = [
        each
        for each, mean in means.items()
        if mean @ way > _SAME_WAY * np.linalg.norm(mean) * np.linalg.norm(way)
    ]
    moved = np.isin(groups, alike) | (healthy & (groups == NO_GROUP))
    return moved & (moved.mean() > (0.5 if calm.sum() < _FEWEST_CALM else 0))
