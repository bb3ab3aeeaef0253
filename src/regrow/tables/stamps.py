"""Dates and times, however they are spelt. Each spelling becomes a `strptime` form, with its zone as text."""

import re

import numpy as np
import pandas as pd

from regrow.errors import InputError

_HOURS_AHEAD = {"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CST": -6, "CDT": -5, "EST": -5, "EDT": -4}
_HOURS_AHEAD |= {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_PART = rf"\d\d?|{MONTH}"
_OFFSET = r"(?P<hours>[-+]\d\d?)(?::?(?P<minutes>\d\d))?"
STAMP = (
    r"(?i)(?:(?P<a>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*),? )?"
    rf"(?:(?P<one>\d{{4}}|{_PART})[-/., 年]*(?P<two>{_PART})[-/., 月]*(?P<three>\d{{4}}|\d\d?)日?)?"
    r"(?:(?:^|[-T ,_:]+)(?P<H>\d\d?)[-:.]?(?P<M>\d\d)(?:[-:.]?(?P<S>\d\d)(?:[.,](?P<f>\d+))?)?"
    rf"(?: ?(?P<p>[ap]m))? ?(?:Z|UTC|GMT|{'|'.join(_HOURS_AHEAD)})?(?:{_OFFSET})?)?"
)
# Digits alone could be cut into a date or a clock in many ways.
_OPENING = rf"(?i)(19|20)\d{{6}}|\d\d?:\d\d|\d+\W*{MONTH}|[a-z]+\W+\d\d?\D|[a-z]+,? [a-z]|\d+\D\d\d?\D\d"


def read_stamps(
    text: pd.Series, day_first: bool | None, form: str | None = None, before: bool | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's seconds since 1970, or NaN, and the form that it has. A given `form` is tried first.

    Where the cells do not show whether the day comes first, it is as it was `before`.
    """
    codes, distinct = pd.factorize(text.str.strip())
    cells, seconds = pd.Series(distinct, name=text.name), np.full(len(distinct), np.nan)
    forms, tried, due = np.full(len(cells), "", object), {""}, {form or ""}
    while True:
        for each in sorted(due - tried):
            seconds[cells.index], forms[cells.index] = _seconds(cells, each), each
            cells = cells[np.isnan(seconds[cells.index])]
        tried |= due
        cells = cells[cells.str.fullmatch(STAMP)] if len(tried) > 1 or len(cells) < 200 else cells
        day_first = _day_comes_first(cells, before) if day_first is None else day_first
        due = {_form(cell, day_first) for cell in cells[:: len(cells) // 100 + 1]}
        if due <= tried:
            return seconds[codes], np.where(np.isnan(seconds), "", forms)[codes]


def write_stamps(seconds: np.ndarray, forms: np.ndarray) -> np.ndarray:
    """Each in its own zone, and in the fullest form of that zone: some programs write midnight as a date."""
    text, distinct = np.full(len(seconds), "", object), sorted(set(forms) - {""}, key=lambda f: (len(f), f))
    for zone, form in {_zone(each): each for each in distinct}.items():
        rows = np.isin(forms, [each for each in distinct if _zone(each) == zone])
        text[rows] = pd.to_datetime(np.round((seconds[rows] + zone) * 1e6), unit="us", utc=True).strftime(
            form
        )
    return text


def _zone(form: str) -> int:
    """How many seconds a form's clock is ahead of UTC."""
    if offset := re.search(f"{_OFFSET}$", form):
        return int(offset["hours"]) * 3600 + int(offset["hours"][0] + (offset["minutes"] or "0")) * 60
    return 3600 * _HOURS_AHEAD.get(re.split(r"%.|\W", form)[-1].upper(), 0)


def _seconds(cells: pd.Series, form: str) -> np.ndarray:
    zone = re.split("%.", form)[-1]  # without it, pandas has a much faster way with ISO forms
    cells = cells.str.removesuffix(zone).where(cells.str.endswith(zone))
    times = pd.to_datetime(cells, format=form.removesuffix(zone), errors="coerce", utc=True, cache=False)
    start = np.datetime64("1970-01-01" if re.search("%[YyGcx]", form) else "1900-01-01")
    return (times.dt.tz_localize(None).to_numpy() - start) / np.timedelta64(1, "s") - _zone(form)


def _form(cell: str, day_first: bool | None) -> str:
    if not (found := re.match(_OPENING, cell) and re.fullmatch(STAMP, cell)):
        return ""
    codes = {"a": "a", "H": "I" if found["p"] else "H", "M": "M", "S": "S", "f": "f", "p": "p"}
    if one := found["one"]:
        has_day_first = found["two"].isalpha() or (day_first and one.isdigit())
        order = "Ymd" if one.isdigit() and len(one) == 4 else "dmY" if has_day_first else "mdY"
        codes |= zip(("one", "two", "three"), order, strict=True)
    for name in sorted(filter(found.group, codes), key=found.start, reverse=True):
        code = "b" if codes[name] == "m" and found[name].isalpha() else codes[name]
        code = "y" if code == "Y" and len(found[name]) == 2 else code
        code = code.upper() if code in "ab" and len(found[name]) > 3 else code
        cell = f"{cell[: found.start(name)]}%{code}{cell[found.end(name) :]}"
    return cell


def _day_comes_first(cells: pd.Series, before: bool | None) -> bool | None:
    dates = cells[cells.str.match(r"\d\d?[-/. ]\d\d?[-/. ]\d\d")].str[:10].drop_duplicates()
    first, second = dates.str.extract(r"(\d+)\D(\d+)").astype(int).to_numpy().T
    day_first, month_first = ((first > 12) & (second <= 12)).any(), ((second > 12) & (first <= 12)).any()
    if before is not None and not (day_first or month_first):
        return before if len(dates) else None
    if day_first == month_first and len(doubtful := dates[first != second]):
        raise InputError(
            f"column {cells.name!r} does not show whether the day or the month comes first in "
            f"{cells[doubtful.index[0]]!r}; say which with --set files.day_first=true or false, "
            "or for good in regrow.toml"
        )
    return bool(day_first) if len(dates) else None
