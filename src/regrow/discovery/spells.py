"""Where faults come in spells, time mends what the readings alone have cut wrongly.

A fault that develops, or swings to both sides, lies in several clusters. Its spell holds them together.
"""

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d

from regrow.discovery.grouping import FEWEST_ROWS, MOST_GROUPS, NO_GROUP

_LULL, _SIDE = 5, 10  # rows: that end a spell; that are compared on each side of a jump
_JUMP = 2.5  # times the change just before and after
_SAME_MIX, _IN_SPELLS = 0.6, 0.5


def by_spells(groups: np.ndarray, machines: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The stream's groups, with each long spell in one. `points` are those of the rows that have any."""
    rows = pd.DataFrame({"group": groups, "machine": machines, "point": (groups >= 0).cumsum() - 1})
    rows = rows.sort_values("machine", kind="stable")
    stays, shares = (
        (rows["group"].diff() == 0)[rows["group"] >= 0].mean(),
        np.bincount(groups + 1)[1:] / len(groups),
    )
    if not shares.any() or stays < 1 - (1 - _IN_SPELLS) * (1 - shares @ shares / shares.sum()):
        return groups
    rows = rows.assign(place=np.arange(len(rows))).query("group >= 0")
    starts = (rows["place"].diff() > _LULL) | (rows["machine"] != rows["machine"].shift())
    alone = (
        starts & starts.shift(-1, fill_value=True)
    ).to_numpy()  # more likely a false alarm that resembles it
    spells, clusters = (
        (starts.to_numpy() | _jumps(points[rows["point"]])).cumsum() - 1,
        rows["group"].to_numpy(),
    )
    counts = np.zeros((spells[-1] + 1, len(shares)))
    np.add.at(counts, (spells, clusters), 1)
    totals, joined = np.empty((0, len(shares))), np.full(len(counts), NO_GROUP)
    for spell in np.argsort(-counts.sum(axis=1), kind="stable")[
        : (counts.sum(axis=1) >= 2 * FEWEST_ROWS).sum()
    ]:
        alike = np.minimum(
            totals / totals.sum(axis=1, keepdims=True), counts[spell] / counts[spell].sum()
        ).sum(axis=1)
        if alike.max(initial=0) < _SAME_MIX and len(totals) < MOST_GROUPS:
            totals, alike = np.vstack([totals, np.zeros(len(shares))]), np.append(alike, 1)
        joined[spell] = alike.argmax()
        totals[joined[spell]] += counts[spell]
    # A short spell's rows go where most of their cluster has gone.
    usual = np.vstack([totals, np.diag(np.full(len(shares), 0.5))]).argmax(axis=0)
    found = groups.copy()
    found[rows.index] = np.where(
        alone, NO_GROUP, np.where(joined[spells] >= 0, joined[spells], usual[clusters])
    )
    return found


def _jumps(points: np.ndarray) -> np.ndarray:
    """Where one fault gives way to another at once."""
    sums, change = (
        np.vstack([points[:1] * 0, points]).cumsum(axis=0, dtype=np.float64),
        np.zeros(len(points) + 2 * _SIDE),
    )
    if len(points) > 2 * _SIDE:
        change[2 * _SIDE : len(points) + 1] = np.linalg.norm(
            sums[2 * _SIDE :] - 2 * sums[_SIDE:-_SIDE] + sums[: -2 * _SIDE], axis=1
        )
    here, beside = change[_SIDE:-_SIDE], np.maximum(change[: -2 * _SIDE], change[2 * _SIDE :])
    return (here > _JUMP * beside) & (here == maximum_filter1d(here, 2 * _SIDE))
