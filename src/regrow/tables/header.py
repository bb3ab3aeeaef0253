"""Finding the column names among a file's first rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile, zip_longest
from typing import NamedTuple

from regrow.errors import InputError
from regrow.tables import limits
from regrow.tables.cells import name_key
from regrow.tables.options import ReadOptions

HEAD_ROWS = 200
EMPTY, NUMBER, STAMP, WORD = range(4)

_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?")
_STAMP = re.compile(r"\d+[-/.:年]\d")
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[°℃%µ²³].*|(?!n/a)\w{1,3}/\w{1,3}|-|units?|deg ?[cf]?|rpm|psi|pp[mb]|min|sec|db|[cfhkl]"
    r"|[kmun]?(m|g|s|v|a|w|wh|j|hz|pa|bar|nm)(?<!na)|cm|n|kn",
    re.IGNORECASE,
)
_TURN = "save it with one row a case and the names in the first row"
_PAIR = re.compile(r"\d+:[-+.\deE]+")


class Row(NamedTuple):
    """A row that is not empty, as stripped text.

    >>> Row(1, ["load", "", "fault"]).filled
    2
    """

    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


class Header(NamedTuple):
    """A name for each position, "" where there is none, and the last line above the data.

    >>> Header(["load", "fault", ""], line=1).width
    2
    """

    names: list[str]
    line: int
    has_units: bool = False  # on that last line

    @property
    def width(self) -> int:
        return max(position for position, name in enumerate(self.names) if name) + 1


def kind_of(cell: str) -> int:
    if not cell:
        return EMPTY
    return NUMBER if _NUMBER.fullmatch(cell) else STAMP if _STAMP.match(cell) else WORD


def count_known(cells: Sequence[str], expected: Sequence[str]) -> int:
    return len({name_key(cell) for cell in cells if cell} & {name_key(name) for name in expected})


def spelt_as_expected(names: Sequence[str], expected: Sequence[str]) -> list[str]:
    """Names in the caller's spelling, wherever only one of each could be meant."""
    names = [unicodedata.normalize("NFC", " ".join(name.split())) for name in names]
    present, wanted = Counter(map(name_key, names)), Counter(map(name_key, set(expected)))
    spelling = {key: name for name in expected if present[key := name_key(name)] == wanted[key] == 1}
    names = [spelling.get(name_key(name), name) for name in names]
    for name, count in Counter(names).items():
        if name and count > 1:
            hint = ", or transpose it if the names run down a column" if count > 2 else ""
            raise InputError(f"has {count} columns named {name!r}; give each its own name{hint}")
    return names


def find_header(rows: Sequence[Row], options: ReadOptions, expected: Sequence[str]) -> Header:
    if not rows:
        raise InputError("is empty; export the table again")
    limits.check_columns(max(len(row.cells) for row in rows))
    usual = _usual_kinds(rows)
    if options.header_row:
        row = _numbered(rows, options.header_row)
    else:
        _refuse_other_shapes(rows, expected)
        if options.columns and all(2 * count_known(r.cells, options.columns) <= r.filled for r in rows):
            return _given_header(rows, usual, options.columns, expected)
        row = _likeliest(rows, usual, [*expected, *options.columns])
    names = spelt_as_expected(row.cells, expected)
    below = next((other for other in rows if other.line > row.line), None)
    if below and _is_units(below, usual) and not any(_repeated_words(below, rows)):
        return Header(names, below.line, has_units=True)
    return Header(names, row.line)


def _numbered(rows: Sequence[Row], line: int) -> Row:
    for row in rows:
        if row.line == line:
            return row
    raise InputError(f"has no column names in row {line}; correct the setting files.header_row")


def _usual_kinds(rows: Sequence[Row]) -> list[int]:
    """What each column mostly holds, judged well below any titles."""
    most = max(row.filled for row in rows)
    full = [row.cells for row in rows if 2 * row.filled > most]
    if len(full) == 1:  # sparse rows under a header
        full = [row.cells for row in rows]
    columns = zip_longest(*full[len(full) // 2 :][-25:], fillvalue="")
    counts = (Counter(kind_of(cell) for cell in column if cell) for column in columns)
    return [max(sorted(count), key=count.__getitem__, default=EMPTY) for count in counts]


def _is_wide(row: Row, usual: list[int]) -> bool:
    return 2 * max(row.filled, _count_names(row)) > len(usual) - usual.count(EMPTY)


def _is_data(row: Row, usual: list[int]) -> bool:
    alike = [kind for kind, cell in zip(usual, row.cells, strict=False) if kind == kind_of(cell) != EMPTY]
    return len(alike) > 0.7 * (len(usual) - usual.count(EMPTY)) and set(alike) != {WORD}


def _is_units(row: Row, usual: list[int]) -> bool:
    cells = [cell for kind, cell in zip(usual, row.cells, strict=False) if kind == NUMBER and cell]
    others = [cell for kind, cell in zip(usual, row.cells, strict=False) if kind in (STAMP, WORD)]
    if not cells or any(kind_of(cell) in (NUMBER, STAMP) for cell in row.cells):
        return False
    if set(cells) == {"-"}:  # also a way to write gaps, but a case would have its label or time
        return bool(others) and not any(others)
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells)


def _count_names(row: Row) -> int:
    """Distinct words in a row. An empty corner counts: it heads the row numbers in many exports."""
    return len({cell for cell in row.cells if kind_of(cell) == WORD}) + (
        not row.cells[0] and all(row.cells[1:])
    )


def _repeated_words(row: Row, rows: Sequence[Row]) -> list[bool]:
    """For each word in a row, whether it comes again in its column, as values do and names do not."""
    below = [other.cells for other in rows if other.line > row.line and other.cells != row.cells]
    words = [(at, cell) for at, cell in enumerate(row.cells) if kind_of(cell) == WORD]
    return [any(cells[at : at + 1] == [cell] for cells in below) for at, cell in words]


def _recurs(row: Row, rows: Sequence[Row]) -> bool:
    repeated = _repeated_words(row, rows)
    return 2 * sum(repeated) > len(repeated)


def _likeliest(rows: Sequence[Row], usual: list[int], expected: Sequence[str]) -> Row:
    """The row above the data with the most known names, and then the most words."""
    start = next((at for at, row in enumerate(rows) if _is_data(row, usual)), len(rows))
    keys = set(map(name_key, expected))

    def known(row: Row) -> int:
        return len(keys.intersection(map(name_key, row.cells)))

    candidates = [row for row in rows[:start] if _is_wide(row, usual) or known(row) > 1]
    candidates = [row for row in candidates if row.filled <= len(usual)] or candidates  # spaced titles
    # A header of wavelengths or positions looks like data, so known names may vouch for that row too.
    candidates += [row for row in rows[start : start + 1] if known(row) > bool(candidates)]
    if not candidates:
        raise _no_header(rows)
    scores = [(known(row), _count_names(row)) for row in candidates]
    most_known, _ = best = max(scores)
    tied = [row for row, score in zip(candidates, scores, strict=True) if score == best]
    header = tied[0] if start == len(rows) else _break_tie(tied, usual)
    like_data = start == len(rows) or any(kind_of(cell) in (NUMBER, STAMP) for cell in header.cells)
    if most_known < 2 and like_data and _recurs(header, rows):
        raise _no_header(rows)
    if not most_known:
        if 2 * list(map(kind_of, header.cells)).count(WORD) <= header.filled:
            raise _no_header(rows)
        for row in rows[start:]:
            if _count_names(row) == row.filled and known(row) and _is_wide(row, usual):
                raise _two_headers(header, row)
    return header


def _break_tie(tied: Sequence[Row], usual: list[int]) -> Row:
    """The last of equally good rows, if it repeats the one before or an empty row sets it apart."""
    *others, last = [tied[0], *(row for row in tied[1:] if not _is_units(row, usual))]
    if others and others[-1].line + 1 == last.line and others[-1].cells != last.cells:
        raise _two_headers(others[-1], last)
    return last


def _two_headers(one: Row, other: Row) -> InputError:
    return InputError(
        f"may have its column names in row {one.line} or {other.line}; "
        "say which with --set files.header_row=NUMBER, or transpose it if the names run down a column"
    )


def _given_header(
    rows: Sequence[Row], usual: list[int], names: Sequence[str], expected: Sequence[str]
) -> Header:
    titles = takewhile(lambda row: not _is_wide(row, usual) and kind_of(row.cells[0]) == WORD, rows[:-1])
    first = rows[sum(1 for _ in titles)]
    used = max(at for row in rows for at, cell in enumerate(row.cells) if cell) + 1
    if not used <= len(names) <= max(len(row.cells) for row in rows):
        raise InputError(f"has {used} columns but files.columns names {len(names)}; give one name a column")
    return Header(spelt_as_expected(names, expected), first.line - 1)


def _refuse_other_shapes(rows: Sequence[Row], expected: Sequence[str]) -> None:
    pairs = [cell for cell in rows[0].cells[1:] if cell]
    if pairs and all(map(_PAIR.fullmatch, pairs)) and (len(pairs) > 1 or "." in pairs[0]):
        raise InputError("is in LIBSVM form (label index:value); convert it to CSV with a header row")
    down = count_known([row.cells[0] for row in rows], expected)
    if down > 1 and all(count_known(row.cells, expected) <= 1 for row in rows):
        raise InputError(f"has its names down the first column, so it is transposed; {_TURN}")


def _no_header(rows: Sequence[Row]) -> InputError:
    width = rows[-1].filled
    if 1 < len(rows) < HEAD_ROWS and width > 2 * len(rows):
        return InputError(
            f"has no header and {len(rows)} rows of {width} cells, so it may be transposed; {_TURN}, "
            "or name the columns with --set files.columns=NAME,NAME,..."
        )
    return InputError(
        f"has no header row above its {width} columns; add one, name them with "
        "--set files.columns=NAME,NAME,... or point to it with --set files.header_row=NUMBER"
    )
