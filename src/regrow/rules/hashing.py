"""Short stand-ins for a row's cells. They are stored, so they are part of the model folder's format."""

import hashlib
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from regrow.preprocessing.cells import typed
from regrow.schemas.facts import Survey

SKETCH = ["sketch_0", "sketch_1", "sketch_2"]


def mixed(*parts: np.ndarray | np.uint64) -> np.ndarray:
    """One hash from several 64-bit values, row by row."""
    bits = np.zeros(np.broadcast_shapes(*map(np.shape, parts)), np.uint64)
    for part in parts:
        bits += part + np.uint64(1)
        bits *= np.uint64(0xBF58476D1CE4E5B9)
        bits ^= bits >> np.uint64(29)
    return bits


def number_bits(values: np.ndarray, wide: bool) -> np.ndarray:
    """At float32 precision where that will do, so that the last digits do not make a new row."""
    with np.errstate(over="ignore"):
        rounded = values if wide else values.astype(np.float32).astype(np.float64)
    return np.where(np.isnan(rounded), np.nan, rounded + 0.0).view(np.uint64)


def text_bits(cells: pd.Series, spelling: Callable[[str], str] = str) -> np.ndarray:
    places, values = pd.factorize(cells)
    digests = b"".join(hashlib.blake2b(spelling(each).encode(), digest_size=8).digest() for each in values)
    return np.frombuffer(digests, "<u8")[places]


def code_bits(cells: pd.Series) -> np.ndarray:
    """For groups, ids and categories, which a spreadsheet turns from 007 or 7.0 into 7."""
    return text_bits(cells, lambda cell: re.sub(r"^0*(\d+?)(\.0+)?$", r"\1", cell))


def describe_readings(table: pd.DataFrame, survey: Survey) -> pd.DataFrame:
    """`readings`, a hash, and the sketch: three weighted sums, which rounding barely moves."""
    bits, sketch = np.zeros(len(table), np.uint64), np.zeros((len(SKETCH), len(table)))
    for place, (name, column) in enumerate(survey.readings.items()):
        if survey.types[name] == "number":
            values = typed(table, [name], [], [])[name].to_numpy()
            cells = number_bits(values, column.wide)
            with np.errstate(over="ignore"):
                size = np.arcsinh((values - column.centre) / column.spread)
            size[~np.isfinite(size)] = 9
        else:
            cells = code_bits(typed(table, [], [name], [])[name])
            size = cells / 2.0**64
        bits = mixed(bits, cells)
        for sums, weight in zip(sketch, np.sin((place + 1) * np.sqrt([2, 7, 23])), strict=True):
            sums += weight * size
    return pd.DataFrame({"readings": bits, **dict(zip(SKETCH, sketch, strict=True))})


def id_bits(cells: pd.Series) -> np.ndarray:
    return np.where(cells == "", np.uint64(0), code_bits(cells))


def target_bits(rows: pd.DataFrame, survey: Survey, spelling: Callable[[str], str] = str) -> np.ndarray:
    """A hash of each row's quantity or, where it has none, of its label."""
    values = rows["value"].to_numpy()
    labels = text_bits(rows["label"], spelling)
    return np.where(np.isnan(values), labels, number_bits(values, survey.wide_target))
