"""Settling each column as numbers or as text, and reading numbers as people write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from regrow.errors import InputError
from regrow.tables.cells import EXACT_INTEGERS, FORMULA, STORED, all_numbers, contents, holds, stripped
from regrow.tables.rows import in_threads

_SAMPLE = 200
_TYPOGRAPHIC = "\u2212\u2019\xa0\u2009\u202f" + "".join(map(chr, range(0xFF0B, 0xFF1A)))
_ASCII = str.maketrans(_TYPOGRAPHIC, "-'   +,-./0123456789")
_WRITTEN = r"[-+]?((\d+|[1-9]\d{{0,2}}([{1} ']\d{{3}})+)([{0}]\d*)?|[{0}]\d+)([eE][-+]?\d+)?"
_FORMS = {".": re.compile(_WRITTEN.format(*".,")), ",": re.compile(_WRITTEN.format(*",."))}


class Part(NamedTuple):
    frame: pd.DataFrame
    digits: dict[str, pa.ChunkedArray]  # its numbers as they were written, which saves formatting them again


class Settler:
    """Each column takes its decimal mark from its own cells, or else from the file's other columns."""

    def __init__(self, keep_text: Callable[[str], bool], decimal: str | None, separator: str | None) -> None:
        self.keep_text, self.decimal, self.separator = keep_text, decimal, separator
        self.shown: dict[str, str] = {}  # they hold for the rest of the file

    def settle(self, rows: pa.Table) -> Part:
        names = rows.column_names[1:]
        free = [name for name in names if rows[name].type == pa.string() and not self.keep_text(name)]
        if self.separator == ";" or any(holds(rows[name], b",") for name in free):
            marks = {name: _mark(rows[name]) for name in free if name not in self.shown}
            self.shown |= {name: mark for name, mark in marks.items() if mark}
        found = dict(zip(names, in_threads(lambda name: self._column(name, rows[name]), names), strict=True))
        frame = pd.DataFrame({name: each[0] for name, each in found.items()}, rows[0].to_numpy(), copy=False)
        return Part(frame, {name: each[1] for name, each in found.items() if each[1] is not None})

    def _column(self, name: str, cells: pa.ChunkedArray) -> tuple[Any, pa.ChunkedArray | None]:
        if self.keep_text(name):
            return _text(stripped(cells)), None
        if pa.types.is_floating(cells.type):
            return _narrowed(_floats(cells)), None
        unshown = ".," if self.separator == ";" else "."
        marks = set(self.decimal or self.shown.get(name) or self.shown.values() or unshown)
        is_simple = marks == {"."} or not holds(cells, b"." if marks == {","} else b".,")
        text = pc.replace_substring(cells, ",", ".") if marks == {","} else cells
        if not is_simple or (numbers := all_numbers(text)) is None:
            numbers = all_numbers(text := self._respelt(name, cells, marks))
        if numbers is None or _are_codes(values := _floats(numbers), text):
            return _text(text), None
        return _narrowed(values), text

    def _respelt(self, name: str, cells: pa.ChunkedArray, marks: set[str]) -> pa.ChunkedArray:
        """Stripped text with its numbers in plain form, and its other cells as they were."""
        mark, text = max(marks), stripped(cells)
        simple = pc.match_substring_regex(text, rf"^[-+]?\d+([{mark}]\d+)?$" if len(marks) == 1 else r"^\d+$")
        like = pc.match_substring_regex(text, f"^[-+\\d.,eE '{_TYPOGRAPHIC}]+$")
        odd = pc.and_not(like, pc.or_(simple, pc.ends_with(cells, STORED)))
        found = {cell: each for cell in text.filter(odd).unique().to_pylist() if (each := _readings(cell))}
        # A decimal comma in another column is weak evidence if commas also separate the cells.
        is_shown = len(marks) == 1 and (name in self.shown or (self.shown and self.separator != mark))
        if not (self.decimal or (is_shown and all(mark in each for each in found.values()))):
            doubtful = (cell for cell, each in found.items() if len(set(each.values())) > 1)
            for cell in (cell for cell in doubtful if len(marks) > 1 or mark not in cell.translate(_ASCII)):
                if pc.mean(like).as_py() < 0.5:
                    return text
                raise InputError(
                    f"{cell!r} in column {name!r} may have decimals or thousands; "
                    "name the decimal mark with --set files.decimal=. or --set files.decimal=,"
                )
        text = pc.if_else(simple, pc.replace_substring(text, ",", "."), text) if mark == "," else text
        return pc.if_else(odd, _mapped(text, {cell: each.get(mark) for cell, each in found.items()}), text)


def _readings(cell: str) -> dict[str, str]:
    """A cell as a plain number, under each decimal mark that it fits. An IP address fits none."""
    marks = [mark for mark, form in _FORMS.items() if form.fullmatch(cell := cell.translate(_ASCII))]
    marks = [] if re.fullmatch(r"\d+(\.\d+){3}", cell) else marks
    return {mark: re.sub(rf"[^-+\deE{mark}]", "", cell).replace(mark, ".") for mark in marks}


def _mark(cells: pa.ChunkedArray) -> str | None:
    """The one that most cells need, among the first and the first with a comma. Words need none."""

    def readings(some: pa.ChunkedArray) -> list[dict[str, str]]:
        typed = (cell for cell in some[:_SAMPLE].to_pylist() if cell and STORED not in cell)
        return [_readings(cell.strip()) for cell in typed]

    first = readings(cells)
    later = readings(cells.filter(pc.match_substring(cells, ","))) if 1 not in map(len, first) else []
    votes = Counter(mark for each in [*first, *later] if len(each) == 1 for mark in each)
    return votes.most_common(1)[0][0] if votes and 2 * sum(map(bool, first)) >= len(first) else None


def _mapped(cells: pa.ChunkedArray, changes: dict[str, Any]) -> pa.ChunkedArray:
    old, new = (pa.array(list(each), pa.string()) for each in (changes, changes.values()))
    return pc.coalesce(new.take(pc.index_in(cells, old)), cells) if changes else cells


def _floats(numbers: pa.ChunkedArray) -> np.ndarray:
    return np.concatenate([np.empty(0), *numbers.chunks])  # writable, with one copy


def _has_fractions(values: np.ndarray) -> bool:
    return any((np.floor(part) < part).any() for part in (values[:_SAMPLE], values))


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Whole numbers as int64, so that a column's type does not depend on the file's format."""
    is_whole = len(values) and not _has_fractions(values) and np.abs(values).max() < EXACT_INTEGERS
    return values.astype(np.int64) if is_whole else values


def _are_codes(values: np.ndarray, text: pa.ChunkedArray) -> bool:
    """Whether numbers would lose the zeros of a code like 007, or the last digits of a long id."""
    if _has_fractions(values):
        return False
    padded = pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
    suspects = text.filter(pc.or_(padded, np.abs(values) >= EXACT_INTEGERS))
    return bool(pc.any(pc.match_substring_regex(suspects, r"^[-+]?\d+$")).as_py())


def _text(cells: pa.ChunkedArray) -> Any:
    """Text with one spelling for booleans and for accented letters, and "" for gaps."""
    changes = {"true": "True", "TRUE": "True", "false": "False", "FALSE": "False"}
    if any(b"'" in content or not content.isascii() for content in contents(cells)):
        for cell in cells.drop_null().unique().to_pylist():  # an apostrophe may have guarded a formula
            changes.setdefault(cell, unicodedata.normalize("NFC", re.sub(f"^'(?={FORMULA})", "", cell)))
    return pd.array(_mapped(cells, changes).fill_null(""), dtype="str")
