"""A first look at a table: column types, identifiers, and what tells one row from another."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from regrow.digits import MOST_DISCRETE_VALUES
from regrow.precision import column_offsets
from regrow.preprocessing.cells import mistyped, typed
from regrow.sampling import thinned
from regrow.schemas.facts import Reading, Survey, Waveform
from regrow.schemas.settings import RECORDING, Settings
from regrow.tables.cells import to_numbers, to_text
from regrow.tables.stamps import MONTH, read_stamps

_SAMPLE_ROWS = 20_000
_FEWEST_ROWS_TO_TELL, _TELLING_FEATURES = 20, 8
# 1995 to 2050: as a spreadsheet's days, as yyyymmdd with or without a clock, and as Unix time in s to ns.
_NUMBERED_DATES = [
    (34_700, 54_800),
    *((19_950_101 * 10**digits, 20_500_101 * 10**digits) for digits in (0, 4, 6)),
    *((789e6 * 10**digits, 2525e6 * 10**digits) for digits in (0, 3, 6, 9)),
]
_DATE_NAME = re.compile(r"(\b|_)(dat(e|um)|fecha)|date$|stamp|日期|时间|^(day|time|when|ts)$", re.IGNORECASE)
_PERIOD = rf"(19|20)\d\d[-/ ]?(W\d\d?|Q\d)|(19|20)\d\d[-/][01]\d|[01]?\d/(19|20)\d\d|{MONTH}[- ](19|20)?\d\d"
_DATES = "it holds dates, which later rows will not share"


def survey_table(
    table: pd.DataFrame, settings: Settings, predicts: str, signal: Waveform | None = None
) -> Survey:
    sample = table.iloc[thinned(len(table), _SAMPLE_ROWS)]
    made = set(signal.features if signal else [])
    types = {
        name: "number" if name in made else _type_of(sample[name], settings.missing_markers)
        for name in table
        if name not in settings.role_columns
    }
    rows = table.drop_duplicates(RECORDING).drop(columns=signal.features) if signal else table
    some = rows.iloc[thinned(len(rows), _SAMPLE_ROWS)]
    identifiers = {
        name: look
        for name in types
        if name in rows and (look := _identifier_look(rows[name], some[name], types[name]))
    }
    if (
        signal and signal.speed in types
    ):  # as a feature, it would tie each class to the speeds that it came at
        identifiers[signal.speed] = "it only turns frequencies into orders"
    used = [name for name in types if name not in settings.ignore and name not in identifiers]
    if signal:  # a few of a window's features, with its speed, tell it from any other
        used = [name for name in used if name not in signal.features[_TELLING_FEATURES:]]
        used += [name for name in types if name == signal.speed]
    numbers = [name for name in used if types[name] == "number"]
    cells = typed(sample, numbers, [name for name in used if name not in numbers], [])
    survey = Survey(
        roles=settings.roles,
        predicts=predicts,
        wide_target=_is_wide(to_numbers(sample[settings.target])),
        numbered_time=bool(settings.time) and holds_numbers(sample[settings.time]),
        day_first=_day_first(sample[settings.time]) if settings.time else None,
        types=types,
        identifiers=identifiers,
        readings={name: _reading(cells[name]) for name in sorted(used)},
        signal=signal,
        key_columns=_key_columns(table, settings),
    )
    if not survey.identifies(used):
        # A text identifier settles what the readings leave open. A counter restarts in each file.
        tags = [name for name in identifiers if types[name] == "text"]
        survey.readings |= {name: _reading(sample[name]) for name in tags}
    return survey


def _day_first(cells: pd.Series) -> bool | None:
    """The order under which more of the dates can be read."""
    as_day, as_month = (np.isfinite(read_stamps(to_text(cells), each)[0]).sum() for each in (True, False))
    return None if as_day == as_month else bool(as_day > as_month)


def with_later_columns(
    survey: Survey, table: pd.DataFrame, names: list[str], markers: Sequence[float | str]
) -> Survey:
    """They have no part in telling rows apart, since the stored rows lack them."""
    sample = table.iloc[thinned(len(table), _SAMPLE_ROWS)]
    types = survey.types | {name: _type_of(sample[name], markers) for name in names}
    return survey.model_copy(update={"types": types, "later": [*survey.later, *names]})


def holds_numbers(cells: pd.Series) -> bool:
    return bool(np.isfinite(to_numbers(cells)).mean() > 0.5)


def quantity_with_unit(cells: pd.Series) -> str | None:
    """An example, if a text column holds many different numbers that all carry the same unit."""
    values = cells.iloc[thinned(len(cells), 1000)].drop_duplicates()
    units = values.str.extract(r"^([$€£¥]?) ?[-+]?\d[\d.,]* ?(\D{0,8})$").dropna().sum(axis=1)
    alike = units[units == units[units != ""].mode().get(0)]
    return values[alike.index[0]] if len(alike) > max(MOST_DISCRETE_VALUES, 0.9 * len(values)) else None


def _type_of(cells: pd.Series, markers: Sequence[float | str]) -> Literal["number", "text"]:
    """A few typos leave a column numeric. Codes such as 0, 1, 2, 3+ make it text."""
    values, words = to_numbers(cells), mistyped(cells, markers)
    readings = values[~np.isnan(values)]
    if len(np.unique(readings)) > MOST_DISCRETE_VALUES:
        return "number" if words.sum() < len(readings) else "text"
    return "number" if words.sum() <= max(0.02 * len(readings), min(len(readings) // 10, 2)) else "text"


def _identifier_look(cells: pd.Series, sample: pd.Series, kind: str) -> str | None:
    if len(cells) < _FEWEST_ROWS_TO_TELL:
        return None
    if kind == "text":
        present = sample[sample != ""]
        if present.nunique() > 1 and _are_dates(present.iloc[thinned(len(present), 200)]):
            return _DATES
        unique = len(present) >= _FEWEST_ROWS_TO_TELL and present.nunique() > 0.9 * len(present)
        return "it is different in nearly every row, like an identifier" if unique else None
    some = to_numbers(sample)
    some = some[np.isfinite(some)]
    if _are_numbered_dates(str(cells.name), some):
        return _DATES
    if len(some) < _FEWEST_ROWS_TO_TELL or (some != np.round(some)).any():
        return None
    values = to_numbers(cells)
    values = values[np.isfinite(values)]
    steps = np.diff(values)
    distinct = len(np.unique(some))
    if (steps > 0).all() or (distinct >= _FEWEST_ROWS_TO_TELL and (steps == 1).mean() > 0.9):
        return "it counts the rows"
    # Whole-number readings repeat by chance long before they fill their range this densely.
    if (
        distinct == len(some)
        and len(some) * len(values) > 40 * np.ptp(values)
        and pd.Series(values).is_unique
    ):
        return "it numbers the rows, like an identifier"
    return None


def _are_dates(cells: pd.Series) -> bool:
    """Whole dates, or months and weeks of a given year. A time of day comes round again."""
    forms = pd.Series(read_stamps(cells, True)[1] + read_stamps(cells, False)[1], cells.index)
    return (forms.str.contains("%[Yy]") | cells.str.fullmatch(_PERIOD, case=False)).mean() > 0.9


def _are_numbered_dates(name: str, values: np.ndarray) -> bool:
    """A reading may lie in the same range, so the name must say so, or the values must run one way."""
    moves = np.sign(np.diff(values))
    if not moves.any() or not any(
        low <= values.min() <= values.max() < high for low, high in _NUMBERED_DATES
    ):
        return False
    moves = moves[moves != 0]
    return bool(_DATE_NAME.search(name)) or (len(moves) >= 4 and abs(moves.mean()) > 0.5 + 1 / len(moves))


def _is_wide(values: np.ndarray) -> bool:
    readings = values[np.isfinite(values)]
    return bool(len(readings) and column_offsets(readings[:, None])[0])


def _reading(cells: pd.Series) -> Reading:
    counts = cells.value_counts(dropna=False).to_numpy(np.float64)
    coincidence = (counts * (counts - 1)).sum() / max(len(cells) * (len(cells) - 1), 1)
    values = cells[np.isfinite(cells)].to_numpy() if cells.dtype == float else np.empty(0)
    if not len(values):
        return Reading(coincidence=coincidence)
    low, centre, high = np.quantile(values, [0.1, 0.5, 0.9])
    return Reading(
        coincidence=coincidence,
        continuous=len(counts) > min(MOST_DISCRETE_VALUES, len(cells) / 2),
        wide=_is_wide(values),
        centre=centre,
        spread=high - low or np.ptp(values) or abs(centre) or 1,
    )


def _key_columns(table: pd.DataFrame, settings: Settings) -> list[str]:
    key = settings.id or settings.time
    if not key:
        return []
    names = [key, settings.group] if settings.group else [key]
    repeats = pd.DataFrame({name: to_text(table[name]) for name in names}).duplicated().mean()
    return names if settings.id or repeats < 0.01 else []
