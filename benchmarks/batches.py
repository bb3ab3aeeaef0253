"""Good batches, and the same batches spoiled as exports, sensors and people spoil them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.histories import History
from regrow.preprocessing.labels import is_healthy

_BATCH, _SMALL_BATCH, _DRIP, _DRIPS = 400, 60, 15, 10


class Case(NamedTuple):
    name: str
    good: bool
    files: list[pd.DataFrame]  # each is an update of its own
    first: pd.DataFrame | None = None  # if version 1 is to be made from other rows than the usual


def cases(history: History, random: np.random.Generator) -> Iterator[Case]:
    batch, first = history.later[:_BATCH], history.first
    drips = [history.later[at : at + _DRIP] for at in range(0, _DRIP * _DRIPS, _DRIP)]
    drips = [each for each in drips if len(each)]
    yield Case("fresh rows", True, [batch])
    yield Case("fresh rows", True, [history.later[-_SMALL_BATCH:]])
    yield Case("small files", True, drips)
    if history.runs:
        yield Case("separate runs, or drift", True, history.runs)
    mistaken = wrong(first, 3 / len(first), first, random)
    yield Case("true corrections", True, [first], mistaken)

    yield Case("history sent again, shifted", False, [shifted(first)])
    yield Case("shifted", False, [shifted(batch)])
    yield Case("30% wrong", False, [wrong(batch, 0.3, first, random)])
    yield Case("drips", False, [wrong(each, 1, first, random) for each in drips])
    yield from _spoiled_columns(batch, first, random)
    if history.is_quantity:
        yield Case("other units", False, [batch.assign(target=1000 * batch["target"])])
        yield Case("other units", False, [batch.assign(target=1.8 * batch["target"] + 32)])
    else:
        yield from _classes(history, batch, random)


def shifted(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(target=np.roll(table["target"], len(table) // 3))


def wrong(
    table: pd.DataFrame, share: float, first: pd.DataFrame, random: np.random.Generator
) -> pd.DataFrame:
    """That share of the rows take some other row's target, or some other class."""
    targets, choices = table["target"].to_numpy(copy=True), first["target"].unique()
    for place in random.choice(len(table), round(share * len(table)), replace=False):
        targets[place] = random.choice(choices[choices != targets[place]])
    return table.assign(target=targets)


def _classes(history: History, batch: pd.DataFrame, random: np.random.Generator) -> Iterator[Case]:
    first, later = history.first, history.later
    one, other = batch["target"].value_counts().index[:2]
    yield Case(
        "two labels swapped", False, [batch.assign(target=batch["target"].replace({one: other, other: one}))]
    )
    healthy = next(filter(is_healthy, first["target"]), None)
    sizes = first["target"].value_counts()
    faults = [
        label
        for label in sizes.index[1 if healthy is None else 0 :]
        if sizes[label] >= 30 and label != healthy
    ]
    for label in random.permutation(faults)[: 2 if len(sizes) > 2 else 0]:
        without, rows = first[first["target"] != label], later[later["target"] == label]
        yield Case("a new class", True, [first[first["target"] == label]], without)
        if healthy:
            yield Case("a fault labelled healthy", False, [rows.assign(target=healthy)], without)


def _spoiled_columns(batch: pd.DataFrame, first: pd.DataFrame, random: np.random.Generator) -> Iterator[Case]:
    """Any columns that vary, whether or not they matter to the forest."""
    varying = batch.drop(columns=["target", "at"], errors="ignore").loc[:, lambda each: each.nunique() > 1]
    numbers = varying.select_dtypes("number").columns
    alike = numbers if len(numbers) > 1 else varying.columns
    for _ in range(2):
        one, other = random.choice(alike, 2, replace=False)
        if len(numbers):
            name = random.choice(numbers)
            yield Case("a column rescaled", False, [batch.assign(**{name: 1000 * batch[name]})])
        if not batch[one].equals(batch[other]):
            yield Case("two columns swapped", False, [batch.rename(columns={one: other, other: one})])
        yield Case("a column frozen", False, [batch.assign(**{one: batch[one].iloc[0]})])
