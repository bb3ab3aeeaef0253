"""Accuracy and false alarms on Tennessee Eastman, beside peers; and the defaults on the other tables."""

import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import ExtraTreesClassifier

from benchmarks.datasets import MULTI_CLASS, NOT_FEATURES, multi_class_tables
from benchmarks.folder import Folder
from benchmarks.measure import arguments, show

HARDLY_FAULTS = "fault(?:03|09|15)"
ROLES = ["--group", "run", "--time", "sample", "--normal", "normal"]
_FIRST = "normal|fault0[1246]"
_HISTORY = 20
_TABLES = [*MULTI_CLASS[1:], "car_evaluation", "nursery", "german_credit", "loan_approval"]


def figures(found: pd.DataFrame) -> dict[str, float]:
    well, right = found["target"] == "normal", found["prediction"] == found["target"]
    return {
        "accuracy": 100 * right.mean(),
        "on 19 classes": 100 * right[~found["target"].str.match(HARDLY_FAULTS)].mean(),
        "false alarms": 100 * found["alarm"][well].mean(),
        "detection": 100 * found["alarm"][~well].mean(),
    }


def peer_features(table: pd.DataFrame, history: int) -> np.ndarray:
    readings = table.drop(columns=["run", "sample", "target"])
    if history == 1:
        return readings.to_numpy()
    windows = readings.groupby(table["run"]).rolling(history, min_periods=1)
    lately = (each.droplevel(0).loc[table.index] for each in (windows.mean(), windows.std(ddof=0)))
    return np.hstack([readings, *lately])


def peers(
    train: pd.DataFrame, test: pd.DataFrame, history: int, alarms: float
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each gets the margin that gives it as many false `alarms`, in percent, on the test rows themselves."""
    for name, peer in {
        "LightGBM": LGBMClassifier(verbose=-1, random_state=0),
        "scikit-learn": ExtraTreesClassifier(n_jobs=-1, random_state=0),
    }.items():
        peer.fit(peer_features(train, history), train["target"])
        shares = pd.DataFrame(peer.predict_proba(peer_features(test, history)), test.index, peer.classes_)
        faults = shares.drop(columns="normal")
        lead = faults.max(axis=1) - shares["normal"]
        healthy = np.sort(lead[test["target"] == "normal"])
        alarm = lead > healthy[-1 - round(alarms / 100 * len(healthy))]
        yield name, test.assign(alarm=alarm, prediction=faults.idxmax(axis=1).where(alarm, "normal"))


def first_versions(folders: Iterator[Folder], train: pd.DataFrame, test: pd.DataFrame) -> None:
    results = {}
    for classes in (19, 22):
        rows, unseen = (
            each[~each["target"].str.match(HARDLY_FAULTS) | (classes == 22)] for each in (train, test)
        )
        for history in (1, _HISTORY):
            (folder := next(folders)).train(rows, *ROLES, "--set", f"history={history}")
            ours = results[classes, history, "regrow"] = figures(folder.predict(unseen))
            for name, found in peers(rows, unseen, history, ours["false alarms"]):
                results[classes, history, name] = figures(found)
    show("First versions by classes and history, on the test runs, %", pd.DataFrame(results).T)


def one_by_one(folders: Iterator[Folder], train: pd.DataFrame, test: pd.DataFrame, orders: int) -> None:
    later, healthy, results = train[~train["target"].str.match(_FIRST)], test[test["target"] == "normal"], {}
    for history in (1, _HISTORY):
        for order in range(orders):
            (folder := next(folders)).train(train.drop(later.index), *ROLES, "--set", f"history={history}")
            published, alarms = 0, [folder.evaluate(healthy)["false_alarm_rate"]]
            for label in np.random.default_rng(order).permutation(sorted(set(later["target"]))):
                published += folder.run("update", later[later["target"] == label])[0]
                alarms.append(folder.evaluate(healthy)["false_alarm_rate"])
            more = {"most false alarms": 100 * max(alarms), "published": published}
            results[history, order] = figures(folder.predict(test)) | more
    show("17 faults one by one, by history and order, %", pd.DataFrame(results).T)


def failed_sensors(folder: Folder, train: pd.DataFrame, test: pd.DataFrame) -> None:
    folder.train(train, *ROLES)
    fault, name = test[test["target"].str.match("fault04")], "xmv10_reactor_cw_flow"
    results = {}
    for what, value in {"missing": np.nan, "frozen": train[name].median()}.items():
        found = folder.predict(fault.assign(**{name: value}))
        named = found["faulty_sensors"].fillna("").str.contains(name)
        results[what] = {"unknown": 100 * found["unknown"].mean(), "named": 100 * named.mean()}
    show("Fault 4 with its cooling valve's reading lost, % of rows", pd.DataFrame(results).T)


def other_tables(folders: Iterator[Folder], data: Path) -> None:
    """With the expected calibration error, over ten bins of equal size."""
    results = {}
    for name in _TABLES:
        train, test = (
            each.drop(columns=NOT_FEATURES, errors="ignore") for each in multi_class_tables(data, name)
        )
        (folder := next(folders)).train(train)
        found = folder.predict(test).sort_values("confidence", kind="stable")
        right = found["prediction"] == found["target"]
        gaps = (right - found["confidence"]).to_numpy()
        both = pd.concat([train, test]).drop(columns="target")
        both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
        peer = LGBMClassifier(verbose=-1, random_state=0).fit(both[: len(train)], train["target"])
        results[name] = {
            "regrow": 100 * right.mean(),
            "LightGBM": 100 * np.mean(peer.predict(both[len(train) :]) == test["target"]),
            "calibration error": 100 * sum(abs(each.sum()) for each in np.array_split(gaps, 10)) / len(gaps),
            "too modest by": 100 * gaps.mean(),
        }
    table = pd.DataFrame(results).T
    show("Accuracy with the defaults, %", pd.concat([table, table.mean().to_frame("mean").T]))


def main() -> None:
    parser, parts = arguments(__doc__), ["first", "increments", "sensors", "tables"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--orders", type=int, default=3)
    options = parser.parse_args()
    runs = multi_class_tables(options.data, "tennessee_eastman")
    with tempfile.TemporaryDirectory() as home:
        folders = (Folder(Path(home, str(number))) for number in count())
        if "first" in options.parts:
            first_versions(folders, *runs)
        if "increments" in options.parts:
            one_by_one(folders, *runs, options.orders)
        if "sensors" in options.parts:
            failed_sensors(next(folders), *runs)
        if "tables" in options.parts:
            other_tables(folders, options.data)


if __name__ == "__main__":
    main()
