"""Applying the encoding. `regrow.export.columns` builds the same steps into the graph, bit for bit."""

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd

from regrow.preprocessing.cells import LARGEST
from regrow.schemas.facts import Encoding, NumberInput, TextInput

_WHOLE_NUMBER = re.compile(r"(-?\d+)(\.0+)?")


def category_codes(categories: Sequence[str]) -> dict[str, int]:
    """Each category's code, under both spellings of a whole number.

    >>> category_codes(["1", "3+"])
    {'1': 0, '1.0': 0, '3+': 1}
    """
    codes: dict[str, int] = {}
    for code, category in enumerate(categories):
        whole = _WHOLE_NUMBER.fullmatch(category)
        for spelling in [category, whole[1], f"{whole[1]}.0"] if whole else [category]:
            codes.setdefault(spelling, code)
    return codes


def graph_inputs(table: pd.DataFrame, encoding: Encoding) -> dict[str, np.ndarray]:
    """Typed rows as the tensors that a device would send."""
    inputs = {}
    if names := [each.name for each in encoding.numeric_inputs]:
        with np.errstate(over="ignore"):
            inputs["X"] = np.ascontiguousarray(table[names].to_numpy(encoding.input_type))
    if names := [each.name for each in encoding.text_inputs]:
        inputs["X_text"] = table[names].to_numpy(object)
    return inputs


def encode(table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
    """Typed rows as the matrix that a forest learns from."""
    numbers = (
        _encode_number(table[each.name].to_numpy(), each, encoding) for each in encoding.numeric_inputs
    )
    texts = (column for each in encoding.text_inputs for column in _encode_text(table[each.name], each))
    places = np.argsort(encoding.feature_order)
    features = np.empty((len(places), len(table)))
    for place, column in zip(places, chain(numbers, texts), strict=True):
        features[place] = column
    return features.T


def by_input(values: np.ndarray, encoding: Encoding) -> pd.Series:
    """A figure for each feature, summed over the features of each input."""
    return pd.Series(values).groupby([each.name for each in encoding.feature_inputs], sort=False).sum()


def _encode_number(values: np.ndarray, number: NumberInput, encoding: Encoding) -> np.ndarray:
    with np.errstate(over="ignore"):
        sent = values.astype(encoding.input_type)
    gaps = np.isnan(sent) | np.isin(sent, np.array(encoding.missing_markers, encoding.input_type))
    values = np.clip(sent, -LARGEST, LARGEST, dtype=np.float64)
    values[gaps] = number.fill
    if number.decimals is not None:
        scale = 10.0**number.decimals
        values = np.round(values * scale) / scale
    if number.steps:
        levels = np.array(number.steps.levels)[np.searchsorted(number.steps.edges, values)]
        values = np.where(np.abs(values - levels) > number.steps.reach, values, levels)
    return values


def _encode_text(cells: pd.Series, text: TextInput) -> np.ndarray:
    places, seen = pd.factorize(cells)
    known = category_codes(text.categories)
    codes = np.array([known.get(value, text.fallback) for value in seen], np.float64)[places]
    return codes == np.arange(len(text.categories))[:, None] if text.one_hot else codes[None]
