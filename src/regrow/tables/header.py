"""Finding the column names among a file's first rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from regrow.errors import InputError
from regrow.tables.cells import name_key
from regrow.tables.options import ReadOptions
from regrow.tables.rows import EMPTY, NUMBER, STAMP, WORD, Grid

HEAD_ROWS = 200
_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|.*[°℃%µ²³].*|(?!n/a)\w{1,3}/\w{1,3}|-|units?|deg ?[cf]?|rpm|psi|pp[mb]|min|sec|db"
    r"|[cfhkl]|[kmun]?(m|g|s|v|a|w|wh|j|hz|pa|bar|nm)(?<!na)|cm|n|kn"
)
_TURN = "if it is transposed, save it with one row a case"


class Header(NamedTuple):
    names: list[str]  # for each position; "" where there is none
    line: int  # the last above the data
    width: int  # the cells in a whole row
    has_units: bool = False  # on that last line


def spelt_as_expected(names: Sequence[str], expected: Sequence[str]) -> list[str]:
    """Names in the caller's spelling, wherever only one of each could be meant."""
    names = [unicodedata.normalize("NFC", " ".join(name.split())) for name in names]
    present, wanted = Counter(map(name_key, names)), Counter(map(name_key, set(expected)))
    spelling = {key: name for name in expected if present[key := name_key(name)] == wanted[key] == 1}
    names = [spelling.get(name_key(name), name) for name in names]
    for name, count in Counter(filter(None, names)).most_common(1):
        if count > 1:
            raise InputError(f"has {count} columns named {name!r}; give each its own name or, {_TURN}")
    return names


def count_known(cells: Sequence[str] | np.ndarray, expected: Sequence[str]) -> int:
    return len(set(map(name_key, filter(None, cells))) & set(map(name_key, expected))) if expected else 0


def find_header(block: pa.Table, options: ReadOptions, expected: Sequence[str]) -> Header:
    head = Grid(block)
    if not len(head.lines):
        raise InputError("is empty; export the table again")
    # What each column mostly holds, judged well below any titles.
    full = head.kinds[2 * head.filled > head.filled.max()]
    full = full if len(full) > 1 else head.kinds  # sparse rows under a header
    usual = np.argmax([(full[len(full) // 2 :] == kind).sum(0) * bool(kind) for kind in range(4)], axis=0)
    given = list(options.columns)
    if options.header_row:
        if options.header_row not in head.lines:
            raise InputError(f"has no column names in row {options.header_row}; correct files.header_row")
        at = int(head.lines.searchsorted(options.header_row))
    elif re.fullmatch(r"(\d+:[-+.\deE]+ ){2,}|\d+:-?\d*\.\d+ ", "".join(f"{c} " for c in head.row(0)[1:])):
        raise InputError("is in LIBSVM form (label index:value); convert it to CSV with a header row")
    elif given and all(2 * count_known(head.row(at), given) <= n for at, n in enumerate(head.filled[:20])):
        if not (used := np.flatnonzero(head.kinds.any(0))[-1] + 1) <= len(given) <= head.widths.max():
            raise InputError(f"has {used} columns but files.columns names {len(given)}; name each one")
        is_title = (2 * head.filled <= np.count_nonzero(usual)) & (head.kinds[:, 0] == WORD)
        return _header(head, given, head.lines[np.argmin(is_title)] - 1, expected)
    else:
        at = _likeliest(head, usual, [*expected, *given])
    has_units = at + 1 < len(head.lines) and _is_units(head, at + 1, usual) and not any(head.recurs(at + 1))
    names = head.cells[at, : head.widths[at]].tolist()
    return _header(head, names, head.lines[at + has_units], expected)._replace(has_units=has_units)


def _header(head: Grid, names: list[str], line: int, expected: Sequence[str]) -> Header:
    """Rows may all end with a separator that the header lacks, or the reverse."""
    fitting = head.widths[(head.lines > line) & ~head.kinds[:, len(names) :].any(1)]
    width = max(np.flatnonzero(names)[-1] + 1, np.bincount(fitting, minlength=1).argmax())
    return Header(spelt_as_expected(names, expected), int(line), int(width))


def _is_units(head: Grid, at: int, usual: np.ndarray) -> bool:
    cells = [cell for cell in head.cells[at, usual == NUMBER] if cell]
    if not cells or np.isin(head.kinds[at], (NUMBER, STAMP)).any():
        return False
    if set(cells) == {"-"}:  # also a way to write gaps, but a case would have its label or time
        return set(head.kinds[at, usual > NUMBER]) == {EMPTY}
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells)


def _likeliest(head: Grid, usual: np.ndarray, expected: Sequence[str]) -> int:
    """The row above the data with the most known names, and then the most words."""
    width, alike = np.count_nonzero(usual), (head.kinds == usual) & (usual != EMPTY)
    is_data = (alike.sum(1) > 0.7 * width) & (alike & (usual != WORD)).any(1)
    start = int(np.append(is_data, True).argmax())
    # An empty corner counts as a word: it heads the row numbers in many exports.
    words = np.array([len(set(row) - {""}) for row in np.where(head.kinds == WORD, head.cells, "")])
    words += (head.kinds[:, 0] == EMPTY) & (head.filled == head.widths - 1)
    is_wide = 2 * np.maximum(head.filled, words) > width
    known = [count_known(row, expected) for row in head.cells[: start + 1]]
    if count_known(head.cells[:, 0], expected) > 1 >= max(known):
        raise InputError(f"has its names down the first column; {_TURN}")
    rows = [at for at in range(start) if is_wide[at] or known[at] > 1]
    rows = [at for at in rows if head.filled[at] <= head.widths[-1]] or rows  # not titles cut up at spaces
    # A header of wavelengths or positions looks like data, so known names may vouch for that row too.
    rows += [start] if is_data.any() and known[start] > bool(rows) else []
    best = max(((known[at], words[at]) for at in rows), default=(0, 0))
    tied = [at for at in rows if (known[at], words[at]) == best][: None if is_data.any() else 1]
    *others, at = [*tied[:1], *(at for at in tied[1:] if not _is_units(head, at, usual))] or [0]
    like_data = not is_data.any() or np.isin(head.kinds[at], (NUMBER, STAMP)).any()
    is_a_case = best[0] < 2 and like_data and 2 * sum(recurs := head.recurs(at)) > len(recurs)
    if not rows or is_a_case or (not best[0] and 2 * (head.kinds[at] == WORD).sum() <= head.filled[at]):
        raise InputError(
            f"has no header row above its {width} columns; add one, name them with --set "
            f"files.columns=NAME,NAME,..., point to it with --set files.header_row=NUMBER or, {_TURN}"
        )
    # The last of equally good rows wins if it repeats the one before, or an empty row sets it apart.
    rivals = [n for n in others[-1:] if head.lines[n] + 1 == head.lines[at] and head.row(n) != head.row(at)]
    if not best[0]:
        later = np.flatnonzero(is_wide & (words == head.filled)).tolist()
        rivals += [n for n in later if n >= start and count_known(head.cells[n], expected)]
    if rivals:
        one, other = sorted(head.lines[[at, rivals[0]]])
        raise InputError(f"may have its names in row {one} or {other}; say which with --set files.header_row")
    return at
