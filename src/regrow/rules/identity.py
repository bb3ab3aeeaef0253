"""A row counts once: recognising files and rows that have been received before."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from regrow.rules.hashing import SKETCH, answers, mixed
from regrow.schemas.catalog import Batch, Source
from regrow.schemas.facts import Survey

# Fewer equal rows than this in two files can be a coincidence.
_FEWEST_ROWS_THAT_MARK_A_FILE = 10
_MENDED_FILE_AGREEMENT = 0.95
_RECENT_FILES = 10
# In units of a column's spread: more than a spreadsheet's rounding moves a row, and far less than noise does.
_SAME_SKETCH = 1e-5


def snapped_readings(entries: pd.DataFrame, stored: pd.DataFrame, survey: Survey) -> np.ndarray:
    """Each entry's `readings`, or those of the stored row that it is a re-rounded copy of."""
    readings = entries["readings"].to_numpy()
    if stored.empty or sum(each.continuous for each in survey.readings.values()) < len(SKETCH):
        return readings
    ours, theirs = entries[SKETCH].to_numpy(), stored[SKETCH].to_numpy()
    order = np.argsort(theirs[:, 0])
    above = np.searchsorted(theirs[order, 0], ours[:, 0])
    unknown = ~entries["readings"].isin(stored["readings"]).to_numpy()
    for neighbour in (order[(above + step).clip(0, len(order) - 1)] for step in (-2, 1, -1, 0)):
        same = unknown & (np.abs(theirs[neighbour] - ours).max(axis=1) < _SAME_SKETCH)
        readings = np.where(same, stored["readings"].to_numpy()[neighbour], readings)
    return readings


def trace_file(
    name: str, identities: np.ndarray, answer: np.ndarray, batches: Sequence[Batch], keys: pd.Series
) -> Source:
    """Describe a file. It shares the origin of an earlier one that it grows, relabels or mends."""
    count = len(identities)
    in_order = np.cumsum(mixed(identities, np.arange(count, dtype=np.uint64)))
    shorter = [batch.source for batch in batches if batch.source.rows <= count]
    origins = [
        each.origin
        for each in shorter
        if each.readings_digest == int(in_order[each.rows - 1])
        and (each.rows >= min(_FEWEST_ROWS_THAT_MARK_A_FILE, count) or each.name == name)
    ]
    alike = [each for each in shorter if each.name == name or each.rows == count][-_RECENT_FILES:]
    origins = origins or [
        each.origin for each in alike if _is_mended_form(identities[: each.rows], each, keys)
    ]
    return Source(
        name=name,
        rows=count,
        readings_digest=int(in_order[-1]),
        unordered_digest=int(mixed(identities, answer).sum()),
        origin=origins[0] if origins else len(batches) + 1,
    )


def is_sorted_copy(source: Source, batches: Sequence[Batch]) -> bool:
    """Whether a file with no earlier form has exactly an earlier one's rows, in another order."""
    is_new = source.origin > len(batches) and source.rows >= _FEWEST_ROWS_THAT_MARK_A_FILE
    return is_new and any(batch.source.unordered_digest == source.unordered_digest for batch in batches)


def place_keys(identities: np.ndarray, origin: int) -> np.ndarray:
    """Where equal readings are separate cases, a row is known by its place in its file."""
    return mixed(identities, np.arange(len(identities), dtype=np.uint64), np.uint64(origin))


def standing_repeats(
    entries: pd.DataFrame, stored: pd.DataFrame, source: Source, batches: Sequence[Batch], survey: Survey
) -> pd.Series:
    """For each entry that says nothing new, the state of the stored row that it repeats; else a gap."""
    stored = stored[stored["key"].isin(entries["key"])]
    state = stored["state"]
    ours, theirs = (
        pd.Series(mixed(each["key"].to_numpy(), answers(each, survey)), each.index)
        for each in (entries, stored)
    )
    in_file = theirs.isin(ours)
    named = stored["batch"].isin([each.number for each in batches if each.source.name == source.name])
    related = named | stored["batch"].isin(
        [each.number for each in batches if each.source.origin == source.origin]
    )
    # A file that still has its old label does not undo a correction. One that is changed back does.
    changed_back = stored["key"].isin(stored.loc[named & ~in_file & state.isin(["accepted", "held"]), "key"])
    # A withdrawn batch comes back only as a file that puts some of its labels right.
    put_right = stored["batch"].isin(stored.loc[~in_file & (state == "withdrawn"), "batch"]) & ~_outlived(
        stored
    )
    mended = ~stored["readings"].isin(entries["readings"])
    ignored = (
        ((state == "superseded") & (~related | changed_back))
        | ((state == "withdrawn") & put_right)
        | ((state == "quarantined") & mended)
    )
    states = state[~ignored].astype("str").groupby(theirs[~ignored]).last()
    return pd.Series(states.reindex(ours).to_numpy(), entries.index)


def replaced_by(rows: pd.DataFrame, newer: np.ndarray) -> np.ndarray:
    """The ids of rows, in any state, that the rows with ids `newer` are later forms of."""
    forms = rows.loc[rows["key"].isin(rows["key"].to_numpy()[newer]), ["key", "batch"]]
    latest = forms["batch"].where(forms.index.isin(newer)).groupby(forms["key"]).transform("max")
    return forms.index[forms["batch"] < latest].to_numpy()


def _outlived(stored: pd.DataFrame) -> pd.Series:
    """Whether a later form of the row has been stored."""
    return stored["batch"] < stored.groupby("key")["batch"].transform("max")


def _is_mended_form(identities: np.ndarray, earlier: Source, keys: pd.Series) -> bool:
    if len(pd.unique(identities)) < 2 * _FEWEST_ROWS_THAT_MARK_A_FILE:
        return False
    return bool(pd.Series(place_keys(identities, earlier.origin)).isin(keys).mean() >= _MENDED_FILE_AGREEMENT)
