"""Where rows depart from what training saw, and so what the graph has to mend."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.preprocessing.encode import category_codes
from regrow.schemas.facts import Encoding


class Departure(NamedTuple):
    column: str
    what: str
    repair: str | None
    rows: np.ndarray  # a mask


def departures(table: pd.DataFrame, encoding: Encoding) -> list[Departure]:
    return [each for each in _candidates(table, encoding) if each.rows.any()]


def repair_notes(found: list[Departure], count: int) -> np.ndarray:
    """For each row, what was mended in it."""
    notes = np.full(count, "", object)
    for column, what, repair, rows in found:
        if repair:
            notes[rows] += (
                np.where(notes[rows] == "", "", "; ").astype(object) + f"{column}: {what}, {repair}"
            )
    return notes


def _candidates(table: pd.DataFrame, encoding: Encoding) -> Iterator[Departure]:
    for number in encoding.numeric_inputs:
        values = table[number.name].to_numpy()
        yield Departure(number.name, "no reading", "filled", np.isnan(values))
        yield Departure(number.name, "infinite", "clipped", np.isinf(values))
        if number.values is not None:
            rounded = values if number.decimals is None else np.round(values, number.decimals)
            unseen = np.isfinite(values) & ~np.isin(rounded, number.values)
            snapped = number.steps and number.steps.levels == number.values
            yield Departure(number.name, "unseen value", "took the nearest" if snapped else None, unseen)
    for text in encoding.text_inputs:
        cells, fallback = table[text.name], f"read as {text.categories[text.fallback]!r}"
        empty = (cells == "").to_numpy()
        yield Departure(text.name, "empty", fallback, empty)
        unseen = ~empty & ~cells.isin(list(category_codes(text.categories))).to_numpy()
        yield Departure(text.name, "unseen category", fallback, unseen)
