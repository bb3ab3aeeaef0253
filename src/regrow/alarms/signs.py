"""What sets some rows apart from healthy running, sensor by sensor."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.delivery.watch import Mode, in_words, off_readings
from regrow.sampling import thinned
from regrow.schemas.facts import Monitor

_ROWS, _MOST = 200, 3
_COMMON, _ONE_WAY = 0.2, 0.8  # of the rows; of those in which the sensor is off


class Sign(NamedTuple):
    words: str
    share: float  # of the rows that show it


def signs(monitor: Monitor, readings: pd.DataFrame) -> list[Sign]:
    """`readings` has the numeric inputs. The commonest come first."""
    X = readings.iloc[thinned(len(readings), _ROWS)].to_numpy(np.float64)
    sensors, amounts, beside = off_readings([Mode.unpacked(each) for each in monitor.modes], X)
    shares, found = np.bincount(sensors[sensors >= 0], minlength=X.shape[1]) / len(X), []
    for place in np.argsort(-shares, kind="stable")[: min((shares >= _COMMON).sum(), _MOST)]:
        name, own = readings.columns[place], amounts[sensors == place]
        if max((own > 0).mean(), (own < 0).mean()) >= _ONE_WAY:
            words = in_words(name, np.median(own), beside[sensors == place].mean() > 0.5)
        else:
            words = in_words(name, np.median(np.abs(own)), False) + " or low, by turns"
        found.append(Sign(words, float(shares[place])))
    return found
