"""Monitors from healthy rows alone; classes that training never saw; and `discover`."""

import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

from benchmarks.alarms import HARDLY_FAULTS
from benchmarks.datasets import MULTI_CLASS, NOT_FEATURES, multi_class_tables
from benchmarks.folder import Folder
from benchmarks.measure import arguments, show

_HEALTHY = {
    "tennessee_eastman": "normal",
    "ai4i2020": "no_failure",
    "cwru_bearing_features": "Normal_1",
    "shuttle": "Rad.Flow",
}
_FEWEST_ROWS = 20  # of a class that is left out, among the test rows


def tables(data: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    train, test = (
        each.drop(columns=NOT_FEATURES, errors="ignore").astype({"target": "str"})
        for each in multi_class_tables(data, name)
    )
    return train, test


def peer_scores(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, np.ndarray]:
    scaler = StandardScaler()
    X, Z = scaler.fit_transform(train.select_dtypes("number")), scaler.transform(test.select_dtypes("number"))
    pca = PCA(0.9).fit(X)
    return {
        "PCA T2": (pca.transform(Z) ** 2 / pca.explained_variance_).sum(axis=1),
        "PCA Q": ((Z - pca.inverse_transform(pca.transform(Z))) ** 2).sum(axis=1),
        "isolation forest": -IsolationForest(random_state=0).fit(X).score_samples(Z),
        "one-class SVM": -OneClassSVM(nu=0.05).fit(X[:: len(X) // 10_000 + 1]).score_samples(Z),
    }


def monitors(folders: Iterator[Folder], data: Path) -> None:
    """Each peer's threshold gives it as many false alarms as regrow's, on the test rows themselves."""
    results = {}
    for name, healthy in _HEALTHY.items():
        train, test = tables(data, name)
        train, test = train[train["target"] == healthy], test[~test["target"].str.match(HARDLY_FAULTS)]
        (folder := next(folders)).train(train.drop(columns="target"), "--normal", healthy)
        alarms, well = folder.predict(test)["alarm"].to_numpy(), (test["target"] == healthy).to_numpy()
        results[name] = {"false alarms": 100 * alarms[well].mean(), "regrow": 100 * alarms[~well].mean()}
        for peer, scores in peer_scores(train, test).items():
            results[name][peer] = 100 * np.mean(
                scores[~well] > np.sort(scores[well])[-1 - alarms[well].sum()]
            )
    show("From healthy rows alone: fault rows flagged, %", pd.DataFrame(results).T)


def _may_be_left_out(name: str, test: pd.DataFrame) -> list[str]:
    counts = test.loc[~test["target"].str.match(HARDLY_FAULTS), "target"].value_counts()
    return sorted(set(counts.index[counts >= _FEWEST_ROWS]) - {_HEALTHY.get(name)})


def left_out(folders: Iterator[Folder], data: Path, seed: int) -> None:
    """Up to six classes of each set, one at a time, with the default settings."""
    results = {}
    for name in MULTI_CLASS:
        (train, test), runs = tables(data, name), []
        for label in np.random.default_rng(seed).permutation(_may_be_left_out(name, test))[:6]:
            (folder := next(folders)).train(train[train["target"] != label])
            unknown = folder.predict(test).groupby(test["target"].eq(label).to_numpy())["unknown"].mean()
            runs.append({"caught": 100 * unknown[True], "false alarms": 100 * unknown[False]})
        results[name] = pd.DataFrame(runs).mean()
    table = pd.DataFrame(results).T
    show("A class left out: rows flagged unknown, %", pd.concat([table, table.mean().to_frame("mean").T]))


def proposed(folder: Folder, stream: pd.DataFrame) -> pd.Series:
    folder.run("discover", stream.drop(columns="target"), "--out", out := folder.home / "found.parquet")
    return pd.read_parquet(out)["proposal"].replace("", None).set_axis(stream.index)


def groups(folders: Iterator[Folder], data: Path, seed: int) -> None:
    """A class is found if some group is 80% pure, and holds a quarter of its rows."""
    results = {}
    for name in MULTI_CLASS:
        (train, test), runs = tables(data, name), []
        options = ["--normal", _HEALTHY[name]] if name in _HEALTHY else []
        for trial, size in enumerate((2, 3, 2, 3)):
            classes = np.random.default_rng([seed, trial]).permutation(_may_be_left_out(name, test))[:size]
            (folder := next(folders)).train(train[~train["target"].isin(classes)], *options)
            counts = pd.crosstab(proposed(folder, test), test["target"]).reindex(
                columns=test["target"].unique(), fill_value=0
            )
            pure = counts.where(counts.div(counts.sum(axis=1), axis=0) >= 0.8, 0)
            found = sum((pure[each] >= (test["target"] == each).sum() / 4).any() for each in classes)
            false = proposed(folder, test[~test["target"].isin(classes)]).nunique()
            runs.append(
                {
                    "left out": len(classes),
                    "found": found,
                    "groups": len(counts),
                    "groups on known rows": false,
                }
            )
        results[name] = pd.DataFrame(runs).sum()
    table = pd.DataFrame(results).T.assign(share=lambda rows: 100 * rows["found"] / rows["left out"])
    show("Two or three classes left out, four times", pd.concat([table, table.mean().to_frame("mean").T]))


def speed(folder: Folder, data: Path) -> None:
    """Tennessee Eastman's test runs over and over, with a little noise, as a CSV file."""
    train, test = tables(data, "tennessee_eastman")
    folder.train(train[~train["target"].str.match("fault(?:01|07|17)")], "--normal", "normal")
    rows = test.drop(columns="target").iloc[np.arange(10**6) % len(test)]
    (rows * np.random.default_rng(0).normal(1, 1e-5, rows.shape)).to_csv(
        path := folder.home / "long.csv", index=False, float_format="%.6g"
    )
    began = time.perf_counter()
    folder.run("discover", path, "--out", folder.home / "found.csv")
    print(f"\nA million rows of 52 sensors: {time.perf_counter() - began:.1f} s")


def main() -> None:
    parser, parts = arguments(__doc__), ["monitors", "unknown", "groups", "speed"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        folders = (Folder(Path(home, str(number))) for number in count())
        if "monitors" in options.parts:
            monitors(folders, options.data)
        if "unknown" in options.parts:
            left_out(folders, options.data, options.seed)
        if "groups" in options.parts:
            groups(folders, options.data, options.seed)
        if "speed" in options.parts:
            speed(next(folders), options.data)


if __name__ == "__main__":
    main()
