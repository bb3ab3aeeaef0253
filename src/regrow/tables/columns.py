"""Settling each column as numbers or as text."""

import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from regrow.tables.arrays import (
    EXACT_INTEGERS,
    FORMULA,
    all_numbers,
    any_true,
    as_text,
    holds,
    in_threads,
    is_ascii,
    matching,
    stripped,
)
from regrow.tables.blocks import Block, mixed_as_text
from regrow.tables.decimals import DecimalMarks

_BOOLEANS = pa.array(["true", "TRUE", "false", "FALSE"])


def to_frame(block: Block, keep_text: Callable[[str], bool], marks: DecimalMarks) -> pd.DataFrame:
    columns = dict(zip(block.cells.column_names, block.cells.columns, strict=True))
    free = {name: cells for name, cells in columns.items() if not keep_text(name)}
    typed = {name: _typed_text(cells) for name, cells in free.items()}
    marks.learn({name: text for name, text in typed.items() if text is not None})

    def settle(name: str) -> Any:
        if name in free:
            return _numbers_or_text(name, columns[name], marks)
        return _text(stripped(mixed_as_text(columns[name])))

    settled = dict(zip(columns, in_threads(settle, columns), strict=True))
    return pd.DataFrame(settled, index=pd.Index(block.lines), copy=False)


def _typed_text(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The cells that the file holds as text, whose spelling is therefore open to doubt."""
    if pa.types.is_struct(cells.type):
        return pc.struct_field(cells, "text")
    return cells if pa.types.is_string(cells.type) else None


def _numbers_or_text(name: str, cells: pa.ChunkedArray, marks: DecimalMarks) -> Any:
    if pa.types.is_floating(cells.type):
        return _narrowed(cells.to_numpy())
    if pa.types.is_string(cells.type) and marks.points_are_decimal(name):
        numbers = all_numbers(cells)
        if numbers is None:
            numbers = all_numbers(cells := stripped(cells))
        if numbers is not None:
            return _unless_codes(numbers, cells)
    text = marks.respell(name, stripped(_typed_text(cells)))
    if pa.types.is_struct(cells.type):
        text = pc.coalesce(as_text(pc.struct_field(cells, "number")), text)
    numbers = all_numbers(text)
    return _text(text) if numbers is None else _unless_codes(numbers, text)


def _has_fractions(values: np.ndarray) -> bool:
    return any((np.floor(part) < part).any() for part in (values[:1000], values))


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Whole numbers as int64, so that a column's type does not depend on the file's format."""
    if len(values) and not _has_fractions(values) and np.abs(values).max() < EXACT_INTEGERS:  # NaN fails too
        return values.astype(np.int64)
    return np.require(values, requirements="W")


def _unless_codes(numbers: pa.ChunkedArray, text: pa.ChunkedArray) -> Any:
    """The numbers, unless they would lose the zeros of a code like 007 or the last digits of a long id."""
    values = numbers.to_numpy()
    if _has_fractions(values):
        return np.require(values, requirements="W")
    padded = pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
    if any_true(matching(text.filter(padded), r"^\d+$")):
        return _text(text)
    if any_true(matching(text.filter(np.abs(values) >= EXACT_INTEGERS), r"^[-+]?\d+$")):
        return _text(text)
    return _narrowed(values)


def _text(cells: pa.ChunkedArray) -> Any:
    """Text with one spelling for booleans and for accented letters, and "" for gaps."""
    booleans = pc.is_in(cells, _BOOLEANS)
    if any_true(booleans):
        cells = pc.if_else(booleans, pc.ascii_capitalize(cells), cells)
    cells = cells.fill_null("")
    if holds(cells, b"'"):  # the apostrophe that kept a spreadsheet from computing the cell
        cells = pc.replace_substring_regex(cells, f"^'({FORMULA})", r"\1")
    if not is_ascii(cells):
        distinct = cells.unique()
        composed = pa.array([unicodedata.normalize("NFC", cell) for cell in distinct.to_pylist()])
        cells = composed.take(pc.index_in(cells, distinct))
    return pd.array(cells, dtype="str")
