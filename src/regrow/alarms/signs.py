"""What sets some rows apart from healthy running, sensor by sensor."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.alarms.monitor import modes_of
from regrow.delivery.distance import from_nearest, in_words, off_readings
from regrow.sampling import thinned
from regrow.schemas.facts import Monitor

_ROWS, _MOST = 200, 3
_COMMON, _ONE_WAY = 0.2, 0.8  # of the rows; of those in which the sensor is off


class Sign(NamedTuple):
    sensor: str
    words: str
    share: float  # of the rows that show it


def signs(monitor: Monitor, readings: pd.DataFrame) -> list[Sign]:
    """`readings` has the numeric inputs. The commonest come first."""
    X = readings.iloc[thinned(len(readings), _ROWS)].to_numpy(np.float64)
    sensors, amounts, beside = off_readings(modes_of(monitor), X)
    shares, found = np.bincount(sensors[sensors >= 0], minlength=X.shape[1]) / len(X), []
    for place in np.argsort(-shares, kind="stable")[: min((shares >= _COMMON).sum(), _MOST)]:
        name, own = readings.columns[place], amounts[sensors == place]
        if max((own > 0).mean(), (own < 0).mean()) >= _ONE_WAY:
            words = in_words(name, np.median(own), beside[sensors == place].mean() > 0.5)
        else:
            words = in_words(name, np.median(np.abs(own)), False) + " or low, by turns"
        found.append(Sign(name, words, float(shares[place])))
    return found


def shifts(monitor: Monitor, readings: pd.DataFrame) -> list[Sign]:
    """The sensors that have moved most on the whole, although no single row may show it."""
    modes = modes_of(monitor)
    nearest, levels, _ = from_nearest(
        modes, readings.iloc[thinned(len(readings), 5 * _ROWS)].to_numpy(np.float64)
    )
    amounts = np.median(levels / np.array([mode.scale for mode in modes])[nearest], axis=0)
    sizes = np.abs(np.median(levels, axis=0))
    moved = np.argsort(-sizes, kind="stable")[: min((sizes >= sizes.max() / 2).sum(), _MOST)]
    shares = (levels * amounts > 0).mean(axis=0)
    names = readings.columns
    return [
        Sign(names[each], in_words(names[each], amounts[each], False), shares[each])
        for each in moved
        if sizes[each]
    ]
