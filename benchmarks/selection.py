"""Backward elimination against RFECV, and what the choice of feature count does to test error."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import RFECV
from sklearn.model_selection import train_test_split

from benchmarks import discrete
from benchmarks.datasets import MULTI_CLASS, Split, multi_class, read
from benchmarks.measure import arguments, best_seconds, show
from regrow import (
    ID3ForestClassifier,
    IncrementalExtraTreesClassifier,
    NonlinearForestRegressor,
    OOBFeatureSelector,
)
from regrow.forests.counts import how_many
from regrow.forests.selection import choose_feature_count

NOISE_COLUMNS = 40
REGRESSION = ["power_plant", "concrete", "airfoil", "kin8nm"]


def noisy_steel(folder: Path, seed: int) -> Split:
    X, y = discrete.load(folder, "steel_plates_faults")
    X = np.c_[X, np.random.default_rng(seed).normal(size=(len(X), NOISE_COLUMNS))]
    return Split(*train_test_split(X, y, test_size=0.25, stratify=y, random_state=seed))


def selectors(seed: int) -> dict[str, Any]:
    extra_trees = IncrementalExtraTreesClassifier(random_state=seed)
    return {
        "RFECV": RFECV(ExtraTreesClassifier(random_state=seed), step=0.1),
        "extra trees": OOBFeatureSelector(extra_trees),
        "extra trees, permutation": OOBFeatureSelector(extra_trees, importance="permutation"),
        "id3": OOBFeatureSelector(ID3ForestClassifier(random_state=seed)),
    }


def elimination(selector: Any, data: Split) -> dict[str, float]:
    forest = clone(selector.estimator)
    before = forest.fit(data.X_train, data.y_train).score(data.X_test, data.y_test)
    seconds = best_seconds(lambda: selector.fit(data.X_train, data.y_train), repeats=1)
    kept = selector.get_support()
    after = forest.fit(data.X_train[:, kept], data.y_train).score(data.X_test[:, kept], data.y_test)
    return {
        "noise removed, %": 100 * (1 - kept[-NOISE_COLUMNS:].mean()),
        "columns kept": kept.sum(),
        "accuracy before": 100 * before,
        "after": 100 * after,
        "seconds": seconds,
    }


def feature_count(folder: Path, name: str, seed: int) -> dict[str, float]:
    """Errors are the share of rows wrong, or of the variance unexplained. Forests are as in the pipeline."""
    if name in MULTI_CLASS:
        forest, data = IncrementalExtraTreesClassifier(class_weight="balanced"), multi_class(folder, name)
    elif name in REGRESSION:
        X = read(folder, name)
        forest, y = NonlinearForestRegressor(), X.pop("target")
        data = Split(*train_test_split(X, y, random_state=seed))
    else:
        forest = ID3ForestClassifier(class_weight="balanced")
        data = Split(*train_test_split(*discrete.load(folder, name), random_state=seed))
    training, test = (data.X_train, data.y_train), (data.X_test, data.y_test)
    forest.set_params(random_state=seed)
    default, chosen = how_many(forest.max_features, data.X_train.shape[1]), []
    before = forest.fit(*training).score(*test)
    fitting = best_seconds(lambda: forest.fit(*training), repeats=1)
    choosing = best_seconds(lambda: chosen.extend(choose_feature_count(forest, *training)), repeats=1)
    after = (
        before
        if chosen[0] == default
        else forest.set_params(max_features=chosen[0]).fit(*training).score(*test)
    )
    return {
        "default count": default,
        "chosen": chosen[0],
        "error before, %": 100 * (1 - before),
        "after": 100 * (1 - after),
        "cost in fits": choosing / fitting,
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--selectors", nargs="*", default=list(selectors(0)), help="for elimination")
    parser.add_argument(
        "--sets", nargs="*", default=MULTI_CLASS + discrete.SETS + REGRESSION, help="for the count"
    )
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    seeds = range(options.seeds)
    if options.selectors:
        table = pd.DataFrame(
            pd.DataFrame(
                elimination(selectors(seed)[name], noisy_steel(options.data, seed)) for seed in seeds
            )
            .mean()
            .rename(name)
            for name in options.selectors
        )
        if "RFECV" in table.index:
            table["times as fast"] = table["seconds"]["RFECV"] / table["seconds"]
        show(f"Steel plates with {NOISE_COLUMNS} columns of noise, mean of {options.seeds} seeds", table)
    if options.sets:
        table = pd.DataFrame(
            pd.DataFrame(feature_count(options.data, name, seed) for seed in seeds).mean().rename(name)
            for name in options.sets
        )
        table.loc["mean"] = table.iloc[:, 2:].mean()
        show(f"Features tried at a split, mean of {options.seeds} seeds", table)


if __name__ == "__main__":
    main()
