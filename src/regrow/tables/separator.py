"""What separates the cells of a text table."""

import re
from collections.abc import Sequence

_LINES = 15
_CHARACTERS = 4000
_NUMBER_BY_A_SPACE = re.compile(r"(^| )[-+]?[\d.,]+([eE][-+]?\d+)? | [-+]?[\d.,]+([eE][-+]?\d+)?$")
_COMMA_NUMBER = re.compile(r"(^|(?<=[;\t]))([-+]?[\d.]+),(\d+)(?=[;\t]|$)")


def find_separator(head: Sequence[str]) -> str:
    """The separator of a file that begins with these lines. A space stands for any run of white space.

    >>> find_separator(["load, kN;speed, rpm", "1,5;2,25"])
    ';'
    """
    lines = [" ".join(filter(None, line.replace("\0", "").split(" "))) for line in head if line.strip()]
    # The top has the header, and the bottom is clear of any titles.
    lines = lines[:_LINES] + lines[_LINES:][-_LINES:]
    if (
        lines
        and "," not in lines[0]
        and all(_COMMA_NUMBER.fullmatch(line) for line in lines[1:] if "," in line)
    ):
        lines = [line.replace(",", ".") for line in lines]  # one column with decimal commas
    # Decimal commas between other separators would pass for separators themselves.
    lines = [_COMMA_NUMBER.sub(r"\2.\3", line) if ";" in line or "\t" in line else line for line in lines]
    sample = "\n".join(line[:_CHARACTERS] for line in lines)
    present = [mark for mark in ",;\t|" if mark in sample] + [" "] * _may_be_spaced(lines)
    if len(present) < 2:
        return present[0] if present else "\t"
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=present)
    return dialect.delimiter if dialect and dialect.delimiter else present[0]


def _may_be_spaced(lines: Sequence[str]) -> bool:
    """Whether spaces set off numbers or make even columns, and are not merely those in phrases."""
    counts = {line.count(" ") for line in lines}
    even = len(counts) == 1 and counts != {0}
    return even or any(_NUMBER_BY_A_SPACE.search(line[:_CHARACTERS]) for line in lines[len(lines) // 2 :])
