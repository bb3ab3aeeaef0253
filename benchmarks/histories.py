"""Each public table as a plant would meet it: first rows, later rows, and clean rows to score on."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.datasets import NOT_FEATURES, read

# The examination's thresholds were settled on the first half. A few checks also had the second in view.
SETTLED_ON = [
    "tennessee_eastman",
    "tennessee_eastman_few",
    "steel_plates_faults",
    "gas_sensor_drift",
    "ai4i2020",
    "letter",
    "car_evaluation",
    "loan_approval",
    "power_plant",
    "airfoil",
    "gas_turbine_nox",
    "appliances_energy",
]
KEPT_APART = [
    "sensorless_drive_sample",
    "cwru_bearing_features",
    "shuttle",
    "pendigits",
    "nursery",
    "german_credit",
    "concrete",
    "kin8nm",
    "naval_propulsion",
    "beijing_pm25",
    "air_quality",
]
_DISCRETE = ["car_evaluation", "nursery", "german_credit", "loan_approval"]
_SERIES = ["gas_turbine_nox", "appliances_energy", "beijing_pm25", "air_quality"]
_QUANTITIES = ["power_plant", "concrete", "airfoil", "kin8nm", "naval_propulsion", *_SERIES]
_MOST_ROWS = 12_000


class History(NamedTuple):
    first: pd.DataFrame
    later: pd.DataFrame  # in their order, where they have one
    clean: pd.DataFrame
    runs: list[pd.DataFrame]  # separate runs or drifting periods, to be taken in one after another
    options: dict[str, Any]  # for `train`

    @property
    def is_quantity(self) -> bool:
        return self.options["kind"] == "nonlinear"


def history(folder: Path, name: str, seed: int = 0, first_share: float = 0.5) -> History:
    kind = "nonlinear" if name in _QUANTITIES else "id3" if name in _DISCRETE else "extra-trees"
    options: dict[str, Any] = {"target": "target", "kind": kind}
    if name.startswith("tennessee_eastman"):
        parts = _separate_runs(folder, few=name.endswith("few"))
    elif name == "gas_sensor_drift":
        parts = _gas_batches(read(folder, name))
    elif name in _SERIES:
        parts, options["time"] = _periods(read(folder, name)), "at"
    else:
        parts = _at_random(read(folder, name), seed, first_share)
    first, later, clean, *runs = (each.drop(columns=NOT_FEATURES, errors="ignore") for each in parts)
    return History(first, later, clean, runs, options)


def _at_random(table: pd.DataFrame, seed: int, first_share: float) -> list[pd.DataFrame]:
    table = table.dropna().sample(frac=1, random_state=seed)[:_MOST_ROWS]
    if "split" in table:  # later and clean rows come from other writers
        first, rest = (table[table["split"] == side] for side in ("train", "test"))
    else:
        first, rest = table[: int(first_share * len(table))], table[int(first_share * len(table)) :]
    return [first, rest[::2], rest[1::2]]


def _separate_runs(folder: Path, few: bool) -> list[pd.DataFrame]:
    first, test = (read(folder, f"tennessee_eastman_{part}") for part in ("train", "test"))
    if few:
        first, test = (
            each[each["target"].str.match("normal|fault0[124567]|fault1[14]")] for each in (first, test)
        )
    place = test.groupby("target").cumcount()
    runs = [run for _, run in test[place < 400].groupby("target")]
    return [
        first,
        test[place < 400].sample(frac=1, random_state=0),
        test[place >= 400],
        *runs[:: -1 if few else -3],
    ]


def _gas_batches(table: pd.DataFrame) -> list[pd.DataFrame]:
    batch = table["batch"]
    early = table[batch <= 2].sample(frac=1, random_state=0)
    later = table[batch == 3].sample(frac=1, random_state=0)
    return [
        table[batch <= 2].drop(early.index[:400]),
        later,
        early[:400],
        *(run for _, run in table[batch > 2].groupby("batch")),
    ]


def _periods(table: pd.DataFrame) -> list[pd.DataFrame]:
    """In fifths, which for the gas turbine are about its years. Every sixth row of the first two is clean."""
    table = table.drop(columns=["time", "nmhc_ref"], errors="ignore").replace(-200, np.nan).dropna()
    table = table[:: len(table) // _MOST_ROWS + 1]
    table = table.assign(at=np.arange(len(table)))
    fifth, is_clean = table["at"] * 5 // len(table), table["at"] // 12 % 6 == 0
    periods = [rows for _, rows in table[~is_clean].groupby(fifth)]
    return [periods[0], periods[1], table[is_clean & (fifth < 2)], *periods[1:]]
