"""A row counts once: recognising files and rows that have been received before.

The hashes are stored, so they are part of the model folder's format.
"""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from regrow.preprocessing.cells import typed
from regrow.preprocessing.labels import label_key
from regrow.schemas.catalog import Source
from regrow.schemas.facts import Survey

# Fewer equal rows than this at the top of two files can be a coincidence.
_FEWEST_ROWS_THAT_MARK_A_FILE = 10


def mixed(*parts: np.ndarray | np.uint64) -> np.ndarray:
    """One hash from several 64-bit values, row by row."""
    bits = np.zeros(np.broadcast_shapes(*map(np.shape, parts)), np.uint64)
    for part in parts:
        bits += part + np.uint64(1)
        bits *= np.uint64(0xBF58476D1CE4E5B9)
        bits ^= bits >> np.uint64(29)
    return bits


def number_bits(values: np.ndarray, wide: bool) -> np.ndarray:
    """At float32 precision where that will do, so that a spreadsheet's rounding does not make a new row."""
    with np.errstate(over="ignore"):
        rounded = values if wide else values.astype(np.float32).astype(np.float64)
    return np.where(np.isnan(rounded), np.nan, rounded + 0.0).view(np.uint64)


def text_bits(cells: pd.Series, spelling: Callable[[str], str] = str) -> np.ndarray:
    places, values = pd.factorize(cells)
    digests = b"".join(hashlib.blake2b(spelling(each).encode(), digest_size=8).digest() for each in values)
    return np.frombuffer(digests, "<u8")[places]


def readings_hash(table: pd.DataFrame, survey: Survey) -> np.ndarray:
    bits = np.zeros(len(table), np.uint64)
    for name in survey.reading_columns:
        if survey.types[name] == "number":
            cells = number_bits(typed(table, [name], [], [])[name].to_numpy(), name in survey.wide_columns)
        else:
            cells = text_bits(typed(table, [], [name], [])[name], lambda cell: cell.removesuffix(".0"))
        bits = mixed(bits, cells)
    return bits


def answers(rows: pd.DataFrame, survey: Survey) -> np.ndarray:
    """A hash of each row's label, or of its target value."""
    if survey.is_regression:
        return number_bits(rows["value"].to_numpy(), survey.roles.target in survey.wide_columns)
    return text_bits(rows["label"], label_key)


def trace_file(
    name: str, identities: np.ndarray, answer: np.ndarray, earlier: Sequence[Source]
) -> tuple[Source, int]:
    """Describe a file, and count the rows at its top that are an earlier file over again."""
    places = np.arange(len(identities), dtype=np.uint64)
    by_readings = np.cumsum(mixed(identities, places))
    in_full = np.cumsum(mixed(identities, answer, places))
    forms = [
        source
        for source in earlier
        if source.rows <= len(places)
        and source.readings_digest == int(by_readings[source.rows - 1])
        and (source.rows >= min(_FEWEST_ROWS_THAT_MARK_A_FILE, len(places)) or source.name == name)
    ]
    repeated = max(
        (each.rows for each in forms if each.full_digest == int(in_full[each.rows - 1])), default=0
    )
    source = Source(
        name=name,
        rows=len(places),
        readings_digest=int(by_readings[-1]),
        full_digest=int(in_full[-1]),
        origin=forms[0].origin if forms else len(earlier) + 1,
    )
    return source, repeated


def place_keys(identities: np.ndarray, source: Source) -> np.ndarray:
    """Where equal readings are separate cases, a row is known by its place in its file."""
    return mixed(identities, np.arange(len(identities), dtype=np.uint64), np.uint64(source.origin))


def already_stored(entries: pd.DataFrame, stored: pd.DataFrame, survey: Survey) -> np.ndarray:
    """Which entries repeat a stored row with its label. A quarantined row, mended, is no repeat."""
    stored = stored[stored["key"].isin(entries["key"]) & ~stored["state"].isin(["superseded", "withdrawn"])]
    invalid = stored["state"] == "quarantined"

    def among(others: pd.DataFrame, *columns: str) -> np.ndarray:
        ours, theirs = (
            mixed(answers(rows, survey), *(rows[name].to_numpy() for name in columns))
            for rows in (entries, others)
        )
        return pd.Series(ours).isin(theirs).to_numpy()

    return among(stored[~invalid], "key") | among(stored[invalid], "key", "readings")


def replaced_by(rows: pd.DataFrame, newer: np.ndarray) -> np.ndarray:
    """The ids of rows, in any state, that the rows with ids `newer` are later forms of."""
    forms = rows.loc[rows["key"].isin(rows["key"].to_numpy()[newer]), ["key", "batch"]]
    latest = forms["batch"].where(forms.index.isin(newer)).groupby(forms["key"]).transform("max")
    return forms.index[forms["batch"] < latest].to_numpy()
