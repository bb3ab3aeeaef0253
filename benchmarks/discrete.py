"""The ID3 forest against scikit-learn's random forest on one-hot columns: accuracy, and time to fit."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.datasets import NOT_FEATURES, read
from benchmarks.measure import arguments, best_seconds, show
from regrow import ID3ForestClassifier

SETS = ["car_evaluation", "nursery", "german_credit", "loan_approval"]


def load(folder: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    table = read(folder, name).drop(columns=NOT_FEATURES, errors="ignore")
    return table.drop(columns="target"), pd.factorize(table["target"], sort=True)[0]


def one_hot_forest(seed: int) -> Pipeline:
    encoder = make_column_transformer(
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_exclude="number"),
        ),
        remainder=SimpleImputer(strategy="median"),
    )
    return make_pipeline(encoder, RandomForestClassifier(random_state=seed))


def contenders(seed: int) -> dict[str, BaseEstimator]:
    return {
        "scikit-learn": one_hot_forest(seed),
        "regrow": ID3ForestClassifier(random_state=seed),
        "regrow, balanced": ID3ForestClassifier(class_weight="balanced", random_state=seed),
        "regrow, many-way": ID3ForestClassifier(many_way=True, random_state=seed),
    }


def scores(X: pd.DataFrame, y: np.ndarray, seeds: int) -> pd.DataFrame:
    found = []
    for seed in range(seeds):
        folds = StratifiedKFold(5, shuffle=True, random_state=seed)
        for name, estimator in contenders(seed).items():
            predicted = cross_val_predict(estimator, X, y, cv=folds)
            found.append((name, accuracy_score(y, predicted), balanced_accuracy_score(y, predicted)))
    table = pd.DataFrame(found, columns=["", "accuracy", "balanced accuracy"])
    return 100 * table.groupby("", sort=False).mean()


def fit_times(X: pd.DataFrame, y: np.ndarray) -> dict[str, float]:
    """The peer is handed its one-hot matrix for nothing; regrow's time includes reading the text."""
    encoder, peer = one_hot_forest(0)
    one_hot = encoder.fit_transform(X).astype(np.float32)
    theirs = best_seconds(lambda: peer.fit(one_hot, y))
    ours = best_seconds(lambda: ID3ForestClassifier(random_state=0).fit(X, y))
    return {"scikit-learn, s": theirs, "regrow, s": ours, "times as fast": theirs / ours}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", choices=["accuracy", "speed"])
    options = parser.parse_args()
    sets = {name: load(options.data, name) for name in options.sets}
    if options.only != "speed":
        found = {name: scores(X, y, options.seeds) for name, (X, y) in sets.items()}
        for measure in "accuracy", "balanced accuracy":
            table = pd.DataFrame({name: each[measure] for name, each in found.items()})
            show(f"5-fold {measure}, %, over {options.seeds} seeds", table.assign(mean=table.mean(axis=1)))
    if options.only != "accuracy":
        show(
            "Fit, 100 trees, one thread",
            pd.DataFrame({name: fit_times(*data) for name, data in sets.items()}).T,
        )


if __name__ == "__main__":
    main()
