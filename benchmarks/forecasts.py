"""Forecasts on the two hourly series, through the pipeline, against the last value and a random forest.

The first four fifths of each series train, and the last fifth is scored. The random forest trains on the
same lag windows as regrow.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

from benchmarks.datasets import read
from benchmarks.measure import arguments, show
from regrow.flows.train import train
from regrow.prediction import Chunk, Predictor
from regrow.store.folder import ModelFolder
from regrow.tables.options import ReadOptions

LAGS = {"beijing_pm25": 24, "air_quality": 6}  # the second has a gap nearly every night


def targets(predictor: Predictor, chunk: Chunk) -> np.ndarray:
    return predictor.kind.actual(chunk.raw, predictor.manifest).to_numpy()


def usable(predictor: Predictor, path: Path) -> Chunk:
    """The rows that have a target and a window with no gap in it."""
    (chunk,) = predictor.read(path, labelled=True)
    keep = chunk.whole & np.isfinite(targets(predictor, chunk)) & chunk.inputs.notna().all(axis=1)
    return chunk.at(np.flatnonzero(keep))


def compare(table: pd.DataFrame, lags: int, horizon: int, home: Path) -> dict[str, float]:
    cut = len(table) * 4 // 5
    table[:cut].to_csv(home / "earlier.csv", index=False)
    table[cut:].to_csv(home / "later.csv", index=False)
    settings = {
        "kind": "nonlinear",
        "time": "time",
        "lags": lags,
        "horizon": horizon,
        "missing_markers": [-200],
    }
    train.fn(str(home / "model"), [str(home / "earlier.csv")], "target", settings=settings)
    predictor = Predictor(ModelFolder(home / "model"), ReadOptions())
    earlier, later = (usable(predictor, home / name) for name in ("earlier.csv", "later.csv"))
    peer = RandomForestRegressor(n_jobs=-1, random_state=0)
    peer.fit(predictor.chain.transform(earlier.sent), targets(predictor, earlier))
    forecasts = {
        "regrow": predictor.answer(later)["prediction"],
        "random forest": peer.predict(predictor.chain.transform(later.sent)),
        "last value": later.inputs["target[t]"],
    }
    actual = targets(predictor, later)
    return {"rows": len(actual)} | {
        name: np.sqrt(np.mean((each - actual) ** 2)) for name, each in forecasts.items()
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--horizons", type=int, nargs="+", default=[1])
    options, results = parser.parse_args(), {}
    for name, lags in LAGS.items():
        for horizon in options.horizons:
            with tempfile.TemporaryDirectory() as home:
                results[name, horizon] = compare(read(options.data, name), lags, horizon, Path(home))
    show("RMSE on later rows, by series and hours ahead", pd.DataFrame(results).T)


if __name__ == "__main__":
    main()
