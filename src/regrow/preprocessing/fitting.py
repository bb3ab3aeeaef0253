"""Fitting the encoding on training rows."""

import numpy as np
import pandas as pd

from regrow.precision import column_offsets
from regrow.preprocessing.cells import thinned
from regrow.preprocessing.encode import category_codes
from regrow.preprocessing.windows import column_behind
from regrow.schemas.facts import Encoding, NumberInput, Steps, TextInput
from regrow.schemas.settings import Recipe

MOST_DISCRETE_VALUES = 20
_MOST_ONE_HOT = 16
_MOST_DECIMALS = 6
_SAMPLE_ROWS = 50_000


def fit_encoding(table: pd.DataFrame, recipe: Recipe) -> Encoding:
    sample = thinned(len(table), _SAMPLE_ROWS)
    numbers = table.select_dtypes("number")
    inputs = [_fit_number(name, numbers[name].to_numpy(), sample, recipe) for name in numbers]
    some = numbers.iloc[sample].to_numpy(np.float64)
    offsets = column_offsets(np.where(np.isfinite(some), some, [each.fill for each in inputs]))
    return Encoding(
        input_type="float64" if offsets.any() else "float32",
        numeric_inputs=inputs,
        text_inputs=[_fit_text(name, table[name], recipe) for name in table if name not in numbers],
        missing_markers=recipe.missing_markers,
    )


def extend_encoding(encoding: Encoding, table: pd.DataFrame) -> Encoding:
    """Learn the new rows' categories and discrete values. Nothing that the trees rely on moves."""
    extended = encoding.model_copy(deep=True)
    for text in extended.text_inputs:
        text.categories = _with_new(text.categories, table[text.name])
    for number in extended.numeric_inputs:
        if number.values is not None:
            values = np.union1d(number.values, table[number.name].dropna())
            number.values = values.tolist() if len(values) <= MOST_DISCRETE_VALUES else None
    return extended


def precision_of(values: np.ndarray) -> int | None:
    """The fewest decimal places that write all the values exactly.

    >>> precision_of(np.array([1.5, 2.25])), precision_of(np.array([1.25e-6, 3e-7]))
    (2, None)
    """
    for decimals in range(_MOST_DECIMALS + 1):
        if all((np.round(part, decimals) == part).all() for part in (values[:64], values)):
            return decimals
    return None


def digits_of(values: np.ndarray) -> int:
    """The significant digits that the values are written to, which is how some instruments round.

    >>> digits_of(np.array([120.5, 0.003, 0.0]))
    4
    """
    mantissas = (f"{value:.14e}".partition("e")[0] for value in np.abs(values[thinned(len(values), 100)]))
    return max((len(each.rstrip("0")) - 1 for each in mantissas), default=0)


def _fit_number(name: str, values: np.ndarray, sample: np.ndarray, recipe: Recipe) -> NumberInput:
    column = column_behind(name) if recipe.lags else name
    if not np.isfinite(values[sample]).all():
        values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        sample = thinned(len(values), _SAMPLE_ROWS)
    precision, decimals = precision_of(values[sample]), recipe.decimals.get(column)
    if decimals is not None:
        values = np.round(values, decimals)
    some = np.sort(values[sample])
    known = np.unique(some)
    if len(known) <= MOST_DISCRETE_VALUES:
        known = np.unique(values)
    # A steady sensor that reads to two places also has few values, so fractions get less room.
    most = MOST_DISCRETE_VALUES if precision == 0 else MOST_DISCRETE_VALUES // 2
    discrete = len(known) <= min(most, max(len(values) // 3, 1))
    # Rounding a whole-number or barely moving column could erase the very change that shows a new fault.
    if decimals is None and precision and len(known) > MOST_DISCRETE_VALUES:
        decimals = precision
    low, high = _typical_range(some)
    return NumberInput(
        name=name,
        low=low,
        high=high,
        fill=some[len(some) // 2],
        precision=precision,
        digits=digits_of(values[sample]),
        decimals=decimals,
        values=known.tolist() if discrete else None,
        steps=_steps(column, some, known if discrete else None, recipe),
    )


def _steps(column: str, ordered: np.ndarray, known: np.ndarray | None, recipe: Recipe) -> Steps | None:
    binning = recipe.binning or ("quantile" if recipe.threshold_splits is False else None)
    cuts = np.linspace(0, 1, recipe.bin_count + 1)[1:-1]
    if column in recipe.bins:
        edges = np.unique(recipe.bins[column])
    elif known is not None:
        nearest = Steps(edges=((known[:-1] + known[1:]) / 2).tolist(), levels=known.tolist())
        return nearest if recipe.kind == "id3" and len(known) > 1 else None
    elif binning == "quantile":
        edges = np.unique(np.quantile(ordered, cuts))
    elif binning == "uniform":
        edges = np.unique(ordered[0] + cuts * np.ptp(ordered))
    else:
        return None
    margin = (np.ptp(ordered) or 1.0) / 100
    bounds = np.r_[min(ordered[0], edges[0] - margin), edges, max(ordered[-1], edges[-1] + margin)]
    return Steps(edges=edges.tolist(), levels=((bounds[:-1] + bounds[1:]) / 2).tolist())


def _typical_range(ordered: np.ndarray) -> tuple[float, float]:
    """Rounded outwards, because the manifest leaves the plant and should quote no one's reading."""
    low, high = ordered[[len(ordered) // 100, -1 - len(ordered) // 100]]
    places = 1 - int(np.floor(np.log10(high - low or abs(high) or 1)))
    return round(np.floor(low * 10.0**places) / 10.0**places, places), round(
        np.ceil(high * 10.0**places) / 10.0**places, places
    )


def _fit_text(name: str, cells: pd.Series, recipe: Recipe) -> TextInput:
    categories = _with_new([], cells) or [""]
    counts = cells.map(category_codes(categories)).value_counts().sort_index()
    return TextInput(
        name=name,
        categories=categories,
        fallback=int(counts.idxmax()) if len(counts) else 0,
        one_hot=recipe.is_regression and 2 < len(categories) <= _MOST_ONE_HOT,
    )


def _with_new(categories: list[str], cells: pd.Series) -> list[str]:
    categories, known = list(categories), {"", *category_codes(categories)}
    for value in sorted(cells.unique()):
        if value not in known:
            categories.append(value)
            known.update(category_codes([value]))
    return categories
