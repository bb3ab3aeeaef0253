"""Numbers as people write them: decimal commas, thousands separators, typographic signs."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from regrow.errors import InputError
from regrow.tables.arrays import all_numbers, any_true, holds, in_threads, is_ascii, matching

_SAMPLE_CELLS = 1000
_OTHER = {".": ",", ",": "."}
# Digits, signs and separators only, in their full-width forms too.
_NUMBER_LIKE = "^[-+\u2212\\d.,eE '\u2019\xa0\u2009\u202f\uff0b-\uff0e\uff10-\uff19]+$"
_CLEAR_POINT = r"^[-+]?(0\d*|\d{4,})?\.|\.(\d{0,2}|\d{4,})$|\..*[eE]"
_IP_ADDRESS = r"^\d+(\.\d+){3}$"


def _written_with(mark: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER[mark]} '’]\d{{3}})+)"  # noqa: RUF001
    return rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"


def _doubtful(cells: pa.ChunkedArray, marks: str) -> str | None:
    """The first cell like 1,234, in which one of `marks` may set off either decimals or thousands."""
    found = cells.filter(matching(cells, rf"^[-+]?[1-9]\d{{0,2}}[{marks}]\d{{3}}$"))
    return found[0].as_py() if len(found) else None


def _in_ascii(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells that may be numbers, with ordinary digits and signs; null for the rest."""
    cells = pc.if_else(matching(cells, _NUMBER_LIKE), cells, None)
    if not is_ascii(cells):
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2212", "-")
    return cells


def _fits(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    fits = matching(cells, _written_with(mark))
    return pc.and_not(fits, matching(cells, _IP_ADDRESS)) if mark == "," else fits


def _votes(cells: pa.ChunkedArray) -> Counter[str] | None:
    """How many cells can be read with only one decimal mark, by mark; None for a column of words."""
    numbers = _in_ascii(cells)
    point, comma = _fits(numbers, "."), _fits(numbers, ",")
    if 2 * (pc.sum(pc.or_(point, comma)).as_py() or 0) < len(cells) - cells.null_count:
        return None
    only = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    return +Counter({mark: pc.sum(mask).as_py() or 0 for mark, mask in only.items()})


def _early_votes(cells: pa.ChunkedArray) -> Counter[str] | None:
    """The votes of the first cells, or of all where commas further down leave a doubt."""
    sample = pc.utf8_trim_whitespace(cells[:_SAMPLE_CELLS])
    if all_numbers(sample) is None:
        votes = _votes(sample)
    else:  # the usual case, in one pass
        votes = Counter("." if holds(sample, b".") and any_true(matching(sample, _CLEAR_POINT)) else "")
    if not votes and len(cells) > _SAMPLE_CELLS and holds(cells, b","):
        return _votes(pc.utf8_trim_whitespace(cells))
    return votes


def _ask(name: str, cell: str) -> InputError:
    return InputError(
        f"{cell!r} in column {name!r} may have decimals or thousands; "
        "name the decimal mark with --set files.decimal=. or --set files.decimal=,"
    )


class DecimalMarks:
    """Works out each column's decimal mark from its own cells, or else from the file's other columns.

    >>> marks, cells = DecimalMarks(None, ";"), pa.chunked_array([["1.200", "35"]])
    >>> marks.learn({"speed": cells, "load": pa.chunked_array([["0,5", "2"]])})
    >>> marks.respell("speed", cells).to_pylist()
    ['1200', '35']
    """

    def __init__(self, given: str | None, separator: str | None) -> None:
        self._given = given
        self._separator = separator
        self._shown: dict[str, str] = {}
        self._words: set[str] = set()

    def learn(self, columns: Mapping[str, pa.ChunkedArray]) -> None:
        """Note the marks that these columns show. They hold for the rest of the file."""
        if self._given:
            return
        names = [name for name in columns if name not in self._shown]
        for name, votes in zip(names, in_threads(_early_votes, map(columns.get, names)), strict=True):
            if votes:
                self._shown[name] = votes.most_common(1)[0][0]
            (self._words.add if votes is None else self._words.discard)(name)

    def points_are_decimal(self, name: str) -> bool:
        """Whether a cell such as 1.234 in this column can be taken at face value."""
        if mark := self._given or self._shown.get(name):
            return mark == "."
        marks = set(self._shown.values())
        return marks == {"."} or (not marks and self._separator != ";")

    def respell(self, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Stripped text with its numbers in plain form, and its other cells as they were."""
        mark = self._given or self._shown.get(name) or self._borrowed_mark(name, cells)
        if mark is None:
            return cells
        if mark == "." and is_ascii(cells) and not holds(cells, b", '"):
            return cells
        if mark == "," and not holds(cells, b"."):
            pointed = pc.replace_substring(cells, ",", ".")
            if all_numbers(pointed) is not None:
                return pointed
        numbers = _in_ascii(cells)
        grouped = None if self._given else _doubtful(numbers, _OTHER[mark])
        if grouped and _OTHER[mark] in (_votes(cells) or ()):
            raise _ask(name, grouped)
        plain = pc.replace_substring_regex(numbers, f"[{_OTHER[mark]} '\u2019]", "")
        plain = pc.replace_substring(plain, mark, ".")
        return pc.if_else(_fits(numbers, mark).fill_null(False), plain, cells)

    def _borrowed_mark(self, name: str, cells: pa.ChunkedArray) -> str | None:
        """The mark for a column that shows none itself. None leaves a column of words as it is."""
        marks = set(self._shown.values())
        doubtful = _doubtful(_in_ascii(cells), ".,")
        if doubtful and "." in doubtful and (self._separator == "," or self.points_are_decimal(name)):
            marks.add(".")
        if len(marks) == 1:
            return marks.pop()
        if name in self._words:
            return None
        if doubtful:
            raise _ask(name, doubtful)
        return "."
