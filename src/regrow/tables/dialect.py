"""How a text file sets off its cells, and how the forms of R, Weka and aligned reports become plain CSV."""

import re

import pyarrow as pa

from regrow.errors import InputError
from regrow.tables.header import Header, spelt_as_expected
from regrow.tables.rows import Grid, below

ARFF = re.compile(r"(?i)(\s*%.*\n)*\s*@relation\s")
_ARFF_WORD = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_NUMBER = r"[-+]?[\d.,]+([eE][-+]?\d+)?"


def find_separator(head: str) -> str:
    """A space stands for any run of white space."""
    lines = [
        re.sub(" +", " ", line[:4000].replace("\0", "")).strip(" ")
        for line in head.split("\n")
        if line.strip()
    ]
    lines = lines[:15] + lines[15:][-15:]  # the top has the header, and the bottom is clear of any titles
    # Decimal commas would pass for separators: between other separators, or alone under a single name.
    is_alone = "," not in "".join(lines[:1]) and all(line.count(",") < 2 for line in lines)
    comma_number = re.compile(r"(?<![^;\t])([-+]?[\d.]+),(\d+)(?![^;\t])")
    for at, line in enumerate(lines):
        lines[at] = comma_number.sub(r"\1.\2", line) if is_alone or ";" in line or "\t" in line else line
    # Spaces may set off numbers or make even columns, or be merely those in phrases.
    is_even = len(counts := {line.count(" ") for line in lines}) == 1 and counts != {0}
    is_spaced = is_even or re.search(f"(?m)(^| ){_NUMBER} | {_NUMBER}$", "\n".join(lines[len(lines) // 2 :]))
    sample = "\n".join(lines)
    present = [mark for mark in ",;\t|" if mark in sample] + [" "] * bool(is_spaced)
    if len(present) < 2:
        return present[0] if present else "\t"
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=present)
    return dialect.delimiter if dialect and dialect.delimiter else present[0]


def tidied(separator: str, piece: str) -> str:
    """Without the spaces that align columns, or that would hide an opening quote from Arrow."""
    if separator == " ":
        return "\n".join(" ".join(line.split()) for line in piece.split("\n"))
    if '"' in piece and ' "' in piece:
        return re.sub(rf'(?<![^\n{re.escape(separator)}]) *((?:"[^"]*")+)', r"\1", piece)
    return piece


def with_row_names(header: Header, block: pa.Table, head: str, separator: str) -> Header:
    """R gives its column of row names no cell in the header. It quotes them, or they count from 1."""
    rows = Grid(below(block, header.line)[:30])
    if set(rows.widths) != {len(header.names) + 1} or not rows.kinds[:, len(header.names)].any():
        return header
    names = rows.cells[:, 0].tolist()
    are_quoted = len(set(names)) == len(names) and head.split("\n")[rows.lines[0] - 1].startswith('"')
    if are_quoted or (separator != "," and names == [str(at + 1) for at in range(len(names))]):
        return header._replace(names=["", *header.names], width=len(header.names) + 1)
    return header


def arff_header(head: str, expected: list[str]) -> Header:
    top, *data = re.split(r"(?im)^[ \t]*@data\b", head, maxsplit=1)
    names = re.findall(rf"(?im)^[ \t]*@attribute\s+({_ARFF_WORD}|[^\s{{]+)", top)
    if not (names and data) or re.search(r"(?m)^[ \t]*\{", data[0]):
        raise InputError("is sparse ARFF, or lacks @attribute or @data; save it as plain ARFF or as CSV")
    return Header(spelt_as_expected(list(map(_unquoted, names)), expected), top.count("\n") + 1, len(names))


def arff_rows(piece: str) -> str:
    """Without comments and question marks, and with the quotes of CSV."""

    def as_csv(found: re.Match[str]) -> str:
        return '"{}"'.format(_unquoted(found[1]).replace('"', '""')) if found[1] else ""

    return re.sub(rf"(?m)^[ \t]*[%@].*|(?<![^,\n]) *(?:({_ARFF_WORD})|\?) *(?=,|$)", as_csv, piece)


def _unquoted(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if word[0] in "'\"" else word
