"""The public data sets, split the way their publishers intend."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

MULTI_CLASS = [
    "tennessee_eastman",
    "steel_plates_faults",
    "sensorless_drive_sample",
    "gas_sensor_drift",
    "cwru_bearing_features",
    "ai4i2020",
    "shuttle",
    "letter",
    "pendigits",
]
NOT_FEATURES = ["run", "sample", "batch", "udi", "product_id", "split", "date", "year", "Loan_ID"]
PUBLISHED_TRAINING_ROWS = {"shuttle": 43_500, "letter": 16_000}


class Split(NamedTuple):
    X_train: np.ndarray
    X_test: np.ndarray
    y_train: np.ndarray
    y_test: np.ndarray


def read(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(folder / f"{name}.csv.gz")


def multi_class_tables(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training and test rows: the published split where there is one, else a stratified quarter."""
    if name == "tennessee_eastman":
        return read(folder, f"{name}_train"), read(folder, f"{name}_test")
    table = read(folder, name)
    if name == "pendigits":
        return table[table["split"] == "train"], table[table["split"] == "test"]
    if rows := PUBLISHED_TRAINING_ROWS.get(name):
        return table[:rows], table[rows:]
    return tuple(train_test_split(table, test_size=0.25, stratify=table["target"], random_state=0))


def multi_class(folder: Path, name: str) -> Split:
    """The same as arrays, with text columns and labels as integer codes."""
    train, test = multi_class_tables(folder, name)
    table = pd.concat([train, test]).drop(columns=NOT_FEATURES, errors="ignore")
    for column in table.select_dtypes(exclude="number").columns.union(["target"]):
        table[column] = pd.factorize(table[column], sort=True)[0]
    X = np.ascontiguousarray(table.drop(columns="target"), dtype=np.float64)
    y = table["target"].to_numpy()
    return Split(X[: len(train)], X[len(train) :], y[: len(train)], y[len(train) :])
