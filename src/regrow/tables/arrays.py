"""Conversions between Arrow columns of text and of numbers, shared by reading and writing."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity))$"
# What a spreadsheet would compute. Signs alone, as in the labels + and --, it leaves as they are.
FORMULA = r"\s*([=@]|[-+]+[^-+])"
# Below this, float64 holds every whole number.
EXACT_INTEGERS = 2.0**53
THREADS = min(os.cpu_count() or 1, 8)

_PADDING = " \t\r\n\v\f\0\x1a\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"
_TRIAL_CELLS = 64

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map over columns on all cores: Arrow's kernels release the GIL."""
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(function, items))


def strip(text: str) -> str:
    return text.strip(_PADDING)


def stripped(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without its padding, and null where nothing else is left."""
    cells = pc.utf8_trim(cells, _PADDING)
    empty = pc.equal(cells, "")
    return pc.if_else(empty, None, cells) if any_true(empty) else cells


def any_true(mask: pa.ChunkedArray) -> bool:
    return bool(pc.any(mask).as_py())


def is_ascii(cells: pa.ChunkedArray) -> bool:
    return all(content.isascii() for content in _contents(cells))


def holds(cells: pa.ChunkedArray, characters: bytes) -> bool:
    """Whether any cell has one of these ASCII characters. Far faster than a test of each cell."""
    return any(character in content for content in _contents(cells) for character in characters)


def _contents(cells: pa.ChunkedArray) -> Iterator[bytes]:
    """The bytes of each chunk of text, with no marks between cells."""
    for chunk in cells.cast(pa.string()).chunks:
        _, offsets, content = chunk.buffers()
        if len(chunk) and content:
            start, stop = np.frombuffer(offsets, np.int32)[[chunk.offset, chunk.offset + len(chunk)]]
            yield content[start:stop].to_pybytes()


def matching(cells: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(cells, pattern)


def all_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Text as correctly rounded float64, or None unless every cell is a plain number or null."""
    try:
        cells[:_TRIAL_CELLS].cast(pa.float64())  # a cast is slow to fail on a long column
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return None if any_true(pc.is_nan(numbers)) else numbers


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as text with null for gaps: 1.0 as 1, booleans as True and False, times in ISO form."""
    kind = cells.type
    if pa.types.is_boolean(kind):
        return pc.if_else(cells, "True", "False")
    if pa.types.is_floating(kind):
        return _floats_as_text(cells)
    text = cells.cast(pa.string())
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        return pc.replace_substring_regex(text, r"\.0+($|[-+Z])", r"\1")
    return text


def _floats_as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    values = cells.to_numpy()
    text = cells.cast(pa.string())
    # Arrow gives long whole numbers an exponent, and zero a sign.
    size = np.abs(values)
    whole = ((size >= 1e9) & (size < EXACT_INTEGERS) & (values == np.trunc(values))) | (size == 0)
    if whole.any():
        text = pc.if_else(
            whole, pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string()), text
        )
    gaps = np.isnan(values)
    return pc.if_else(gaps, None, text) if gaps.any() else text
