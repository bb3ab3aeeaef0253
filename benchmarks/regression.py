"""The nonlinear-leaf forest against a random forest, XGBoost and LightGBM with linear trees."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

from benchmarks.datasets import NOT_FEATURES, Split, read
from benchmarks.measure import arguments, best_seconds, geometric_mean, show
from regrow import NonlinearForestRegressor

UNORDERED = ["friedman1", "power_plant", "concrete", "airfoil", "kin8nm", "naval_propulsion"]
BY_TIME = ["gas_turbine_nox", "appliances_energy"]
SERIES_LAGS = {"beijing_pm25": 4, "air_quality": 3}
PEERS = {
    "random forest": partial(RandomForestRegressor, n_jobs=-1),
    "XGBoost": partial(XGBRegressor, n_estimators=600, learning_rate=0.05, max_depth=6),
    "LightGBM": partial(LGBMRegressor, n_estimators=600, learning_rate=0.05, linear_tree=True, verbose=-1),
}
SOFTNESS = [0.01, 0.03, 0.1]


def load(folder: Path, name: str) -> Split:
    """Later rows are the test rows where there is a time order; otherwise a random quarter."""
    if name == "friedman1":
        return Split(*train_test_split(*make_friedman1(5000, noise=0.3, random_state=0), random_state=0))
    if name == "wide":
        return Split(*train_test_split(*make_friedman1(5000, 200, noise=1, random_state=0), random_state=0))
    table = read(folder, name)
    if name in SERIES_LAGS:
        return Split(*train_test_split(*lag_windows(table, SERIES_LAGS[name]), shuffle=False))
    X = np.ascontiguousarray(table.drop(columns=[*NOT_FEATURES, "target"], errors="ignore"), float)
    test_size = int((table["year"] >= 2014).sum()) if name == "gas_turbine_nox" else 0.25
    y = table["target"].to_numpy(float)
    return Split(*train_test_split(X, y, test_size=test_size, shuffle=name in UNORDERED, random_state=0))


def lag_windows(table: pd.DataFrame, lags: int) -> tuple[np.ndarray, np.ndarray]:
    """Each complete window of readings, the latest target first, and the target an hour later."""
    table = table.drop(columns=["time", "nmhc_ref"], errors="ignore").replace(-200, np.nan)
    table = pd.get_dummies(table[["target", *table.columns.drop("target")]], dtype=float)
    X, y = pd.concat([table.shift(lag) for lag in range(lags)], axis=1), table["target"].shift(-1)
    complete = X.notna().all(axis=1) & y.notna()
    return np.ascontiguousarray(X[complete]), y[complete].to_numpy()


def error(split: Split, prediction: np.ndarray) -> float:
    return root_mean_squared_error(split.y_test, prediction) / split.y_test.std()


def peer_error(name: str, split: Split) -> float:
    return error(split, PEERS[name](random_state=0).fit(split.X_train, split.y_train).predict(split.X_test))


def fit(split: Split, **settings: object) -> NonlinearForestRegressor:
    return NonlinearForestRegressor(random_state=0, **settings).fit(split.X_train, split.y_train)


def chosen(forest: NonlinearForestRegressor) -> dict[str, float]:
    return {"alpha": forest.alpha_, "min_samples_leaf": forest.min_samples_leaf_}


def accuracy(split: Split) -> dict[str, float]:
    """RMSE over the target's standard deviation, and as a ratio to each peer's."""
    ours = error(split, fit(split, n_jobs=-1).predict(split.X_test))
    peers = {name: peer_error(name, split) for name in PEERS}
    return {"regrow": ours} | peers | {f"ratio to {name}": ours / peers[name] for name in PEERS}


def coverage(split: Split) -> dict[str, float]:
    """The share of test rows inside the 90% interval, and its mean width over the standard deviation."""
    lower, upper = fit(split, n_jobs=-1).predict_interval(split.X_test)
    inside = (lower <= split.y_test) & (split.y_test <= upper)
    return {
        "test rows": len(inside),
        "inside": inside.mean(),
        "width": np.mean(upper - lower) / split.y_test.std(),
    }


def series(split: Split) -> dict[str, float]:
    """RMSE over the target's standard deviation, an hour ahead."""
    return {
        "regrow": error(split, fit(split, n_jobs=-1).predict(split.X_test)),
        "random forest": peer_error("random forest", split),
        "last value": error(split, split.X_test[:, 0]),
    }


def speed(split: Split) -> dict[str, float]:
    """100 trees on one thread. Fixed settings are the ones that the automatic choice made."""
    forest, peer = fit(split), RandomForestRegressor(random_state=0)
    with threadpool_limits(1):
        automatic = best_seconds(lambda: fit(split), 2)
        fixed = best_seconds(lambda: fit(split, **chosen(forest)), 2)
        peer_fit = best_seconds(lambda: peer.fit(split.X_train, split.y_train), 1)
        ours, theirs = (best_seconds(partial(each.predict, split.X_test)) for each in (forest, peer))
    return chosen(forest) | {
        "fit s": fixed,
        "automatic s": automatic,
        "random forest s": peer_fit,
        "ratio: fit speed": peer_fit / fixed,
        "ratio: predict speed": theirs / ours,
        "ratio: automatic cost": automatic / fixed,
    }


def wide(split: Split) -> dict[str, float]:
    """200 columns, of which five matter."""
    errors = {"regrow": error(split, fit(split).predict(split.X_test))}
    return errors | {"random forest": peer_error("random forest", split)} | speed(split)


def soft(split: Split) -> dict[str, float]:
    """Soft splits' RMSE and prediction time, as ratios to hard splits'."""
    hard = fit(split)
    hard_error, hard_seconds = (
        error(split, hard.predict(split.X_test)),
        best_seconds(lambda: hard.predict(split.X_test)),
    )
    ratios = {}
    for softness in SOFTNESS:
        forest = fit(split, softness=softness, **chosen(hard))
        ratios[f"ratio: error {softness}"] = error(split, forest.predict(split.X_test)) / hard_error
        ratios[f"ratio: time {softness}"] = best_seconds(partial(forest.predict, split.X_test)) / hard_seconds
    return ratios


PARTS: dict[str, tuple[Callable[[Split], dict[str, float]], list[str]]] = {
    "accuracy": (accuracy, UNORDERED + BY_TIME),
    "coverage": (coverage, UNORDERED),
    "series": (series, list(SERIES_LAGS)),
    "speed": (speed, UNORDERED + BY_TIME),
    "wide": (wide, ["wide"]),
    "soft": (soft, UNORDERED),
}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--sets", nargs="+", choices=[*UNORDERED, *BY_TIME, *SERIES_LAGS, "wide"])
    options = parser.parse_args()
    for part in options.parts:
        measure, names = PARTS[part]
        results = {name: measure(load(options.data, name)) for name in options.sets or names}
        table = pd.DataFrame.from_dict(results, orient="index")
        if len(table) > 1 and len(ratios := table.filter(like="ratio").columns):
            table.loc["geometric mean"] = table[ratios].apply(geometric_mean)
        show(f"{part}: {measure.__doc__}", table)


if __name__ == "__main__":
    main()
