"""The regression forest against a random forest and four tuned peers, on three splits of each table."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import root_mean_squared_error
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Split
from benchmarks.measure import arguments, best_seconds, show
from benchmarks.quantities import BY_TIME, SPLITS, UNORDERED, table_split
from benchmarks.tuned_peers import PEERS, tuned_prediction
from regrow import NonlinearForestRegressor

TUNING_SECONDS = 10
FOREST = "random forest"


def error(split: Split, prediction: np.ndarray) -> float:
    return root_mean_squared_error(split.y_test, prediction) / split.y_test.std()


def fit(rows: Split, **settings: Any) -> NonlinearForestRegressor:
    return NonlinearForestRegressor(random_state=0, **settings).fit(rows.X_train, rows.y_train)


def random_forest(split: Split) -> RandomForestRegressor:
    return RandomForestRegressor(random_state=0).fit(split.X_train, split.y_train)


def peer_result(data: Path, cache: Path, name: str, number: int, peer: str) -> dict[str, float]:
    """Worked out once, and then read from the cache."""
    path = cache / f"{name}-{number}-{peer}-{TUNING_SECONDS}s.json"
    if not path.exists():
        split = table_split(data, name, number)
        if peer == FOREST:
            prediction, trials = random_forest(split).predict(split.X_test), 1
        else:
            prediction, trials = tuned_prediction(peer, split, name in BY_TIME, TUNING_SECONDS)
        cache.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"error": error(split, prediction), "trials": trials}))
    return json.loads(path.read_text())


def accuracy(data: Path, cache: Path, name: str) -> dict[str, float]:
    """RMSE over the target's standard deviation, and the share inside the 90% interval; means of splits."""
    results = []
    for number in SPLITS:
        split = table_split(data, name, number)
        forest = fit(split)
        lower, upper = forest.predict_interval(split.X_test)
        results.append(
            {"regrow": error(split, forest.predict(split.X_test))}
            | {peer: peer_result(data, cache, name, number, peer)["error"] for peer in [FOREST, *PEERS]}
            | {"inside": np.mean((lower <= split.y_test) & (split.y_test <= upper))}
        )
    means = pd.DataFrame(results).mean()
    return means.to_dict() | {
        "ratio to forest": means["regrow"] / means[FOREST],
        "ratio to best peer": means["regrow"] / means[list(PEERS)].min(),
    }


def splits(data: Path, cache: Path, name: str) -> dict[str, float]:
    """RMSE over the target's standard deviation for each value of `split`, on the first split."""
    rows = table_split(data, name, 0)
    kinds = "auto", "residual", "oblique", "soft"
    return {kind: error(rows, fit(rows, split=kind).predict(rows.X_test)) for kind in kinds}


def speed(data: Path, cache: Path, name: str) -> dict[str, float]:
    """Processor seconds for a default fit, on the first split."""
    split, seconds, predicting = table_split(data, name, 0), {}, {}
    for who, train in {"regrow": fit, FOREST: random_forest}.items():
        began = time.process_time()
        model = train(split)
        seconds[who] = time.process_time() - began
        predicting[who] = best_seconds(partial(model.predict, split.X_test))
    return seconds | {
        "ratio: fit speed": seconds[FOREST] / seconds["regrow"],
        "ratio: predict speed": predicting[FOREST] / predicting["regrow"],
    }


PARTS: dict[str, Callable[[Path, Path, str], dict[str, float]]] = {
    "accuracy": accuracy,
    "splits": splits,
    "speed": speed,
}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("cache", type=Path, help="a folder that keeps the peers' scores between runs")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--sets", nargs="+", choices=[*UNORDERED, *BY_TIME, "wide"])
    options = parser.parse_args()
    fit(table_split(options.data, "friedman1", 0), n_estimators=5)  # loads the kernels
    for part in options.parts:
        with threadpool_limits(1):
            names = options.sets or UNORDERED + BY_TIME
            table = pd.DataFrame({name: PARTS[part](options.data, options.cache, name) for name in names}).T
        if len(table) > 1 and len(ratios := table.filter(like="ratio").columns):
            table.loc["median"] = table[ratios].median()
        show(f"{part}: {PARTS[part].__doc__}", table)


if __name__ == "__main__":
    main()
