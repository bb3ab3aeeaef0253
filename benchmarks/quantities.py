"""The tables and series that the regression benchmarks use, and how each is split."""

from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from sklearn.datasets import make_friedman1
from sklearn.model_selection import train_test_split

from benchmarks.datasets import NOT_FEATURES, Split, read

UNORDERED = ["friedman1", "power_plant", "concrete", "airfoil", "kin8nm", "naval_propulsion"]
BY_TIME = ["gas_turbine_nox", "appliances_energy"]
SPLITS = range(3)
LAGS = {"beijing_pm25": 24, "air_quality": 6, "vibration": 32}  # the second has a gap nearly every night

_TRAINING_SHARES = 0.75, 0.6, 0.45
_RECORDING, _SAMPLES = "signals/cwru/IR007_0.wav", 20_000


def table_split(folder: Path, name: str, number: int) -> Split:
    """A quarter of the rows are for testing: random ones, or in time order those after the training rows."""
    if name == "friedman1":
        X, y = make_friedman1(5000, noise=0.3, random_state=0)
    elif name == "wide":
        X, y = make_friedman1(5000, 200, noise=1, random_state=0)
    else:
        table = read(folder, name).drop(columns=NOT_FEATURES, errors="ignore")
        y, X = table.pop("target").to_numpy(float), np.ascontiguousarray(table, float)
    if name not in BY_TIME:
        return Split(*train_test_split(X, y, random_state=number))
    cut = int(_TRAINING_SHARES[number] * len(y))
    later = slice(cut, cut + len(y) // 4)
    return Split(X[:cut], X[later], y[:cut], y[later])


def series_split(folder: Path, name: str) -> Split:
    """Each complete window as [steps, columns], and the next target. The last fifth is for testing.

    The target is a window's first column, and the latest step is its last.
    """
    if name == "vibration":
        table = pd.DataFrame({"target": soundfile.read(folder / _RECORDING, _SAMPLES)[0]})
    else:
        table = read(folder, name).drop(columns=["time", "nmhc_ref"], errors="ignore").replace(-200, np.nan)
        table = pd.get_dummies(table[["target", *table.columns.drop("target")]], dtype=float)
    X = np.stack([table.shift(lag) for lag in reversed(range(LAGS[name]))], axis=1)
    y = table["target"].shift(-1).to_numpy()
    complete, early = np.isfinite(X).all(axis=(1, 2)) & np.isfinite(y), np.arange(len(y)) < len(y) * 4 // 5
    return Split(X[complete & early], X[complete & ~early], y[complete & early], y[complete & ~early])
