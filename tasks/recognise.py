"""Tell a file's new rows from those that have been received before."""

from pathlib import Path

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.preprocessing.cells import typed
from regrow.rules import identity
from regrow.rules.hashing import answers, code_bits, describe_readings, mixed, number_bits
from regrow.schemas.catalog import Source
from regrow.store.draft import Draft
from regrow.tasks.plan import typed_rows
from regrow.wording import counted

_CLASHES_THAT_MARK_A_FILE = 10
_MOVED = 0.1  # of a column's spread


def recognise(
    draft: Draft, path: Path, table: pd.DataFrame, entries: pd.DataFrame
) -> tuple[np.ndarray, Source]:
    """Give the entries their keys. Tells which of them are new, and describes the file."""
    survey, batches = draft.survey, draft.catalog.batches
    entries["readings"] = _stored_readings(draft, table, entries)
    identities = _identities(draft, path, table, entries)
    source = identity.trace_file(path.name, identities, answers(entries, survey), batches, draft.rows["key"])
    distinct = bool(survey.key_columns) or survey.identifies(table.columns)
    entries["key"] = identities if distinct else identity.place_keys(identities, source.origin)
    repeats = identity.standing_repeats(entries, draft.rows, source, batches, survey)
    if not distinct and identity.is_sorted_copy(source, batches):
        repeats = pd.Series("accepted", entries.index)
    if count := int(repeats.notna().sum()):
        draft.note(f"{path.name}: {counted(count, 'row')} had been received before, and count once.")
    if count := int(repeats.isin(["withdrawn", "rolled_back"]).sum()):
        draft.note(
            f"{path.name}: {count:,} of them stay withdrawn or rolled back; --readmit brings a batch back."
        )
    return repeats.isna().to_numpy(), source


def _stored_readings(draft: Draft, table: pd.DataFrame, entries: pd.DataFrame) -> np.ndarray:
    """A copy of a stored row takes its hash, although it has been re-rounded or has lost a column."""
    survey, stored = draft.survey, draft.rows
    absent = [name for name in survey.readings if name not in table]
    if not (absent and len(stored) and survey.identifies(table.columns)):
        return identity.snapped_readings(entries, stored, survey)
    raws = (raw.drop(columns=absent, errors="ignore") for raw in draft.raw(stored.index.to_numpy()))
    narrowed = pd.concat(describe_readings(raw, survey) for raw in raws)["readings"]
    first = ~narrowed.duplicated().to_numpy()
    places = pd.Index(narrowed[first]).get_indexer(entries["readings"])
    return np.where(places >= 0, stored["readings"].to_numpy()[first][places], entries["readings"])


def _identities(draft: Draft, path: Path, table: pd.DataFrame, entries: pd.DataFrame) -> np.ndarray:
    """A row is known by its id or time where it has one, else by its readings."""
    settings, group = draft.settings, entries["group"].to_numpy()
    time = number_bits(entries["time"].to_numpy(), wide=True)
    by_readings = mixed(entries["readings"].to_numpy(), group, time)
    if not draft.survey.key_columns:
        return by_readings
    key, present = (
        (code_bits(table[settings.id]), table[settings.id] != "")
        if settings.id
        else (time, entries["time"].notna())
    )
    keys = np.where(present, mixed(key, group), by_readings)
    clashing = _clashing(draft, table, entries.assign(key=keys))
    what = f"{counted(len(clashing), 'row')} with the {draft.survey.key_columns[0]!r} of a stored row"
    if len(clashing) >= max(_CLASHES_THAT_MARK_A_FILE, len(table) / 2):
        raise InputError(
            f"{path} has {what} but quite other readings. "
            "Correct that column, or use --group in a new model folder."
        )
    if len(clashing):
        draft.note(f"{path.name}: {what} but quite other readings are taken as other rows.")
    keys[clashing] = by_readings[clashing]
    return keys


def _clashing(draft: Draft, table: pd.DataFrame, entries: pd.DataFrame) -> np.ndarray:
    """The places of rows that share only a key with a stored one, as after a clock change."""
    survey, stored = draft.survey, draft.rows
    stored = stored[stored["key"].isin(entries["key"]) & stored["state"].isin(["accepted", "held"])]
    theirs = stored[["key", "readings"]].drop_duplicates("key", keep="last").reset_index(names="row")
    pairs = theirs.merge(entries[["key", "readings"]].reset_index(names="place"), on="key")
    pairs = pairs[pairs["readings_x"] != pairs["readings_y"]]
    numbers = [name for name, column in survey.readings.items() if column.continuous and name in table]
    if pairs.empty or not numbers:
        return np.empty(0, np.int64)
    old = typed_rows(draft, pairs["row"].unique(), numbers, []).loc[pairs["row"]].to_numpy()
    new = typed(table.iloc[pairs["place"]], numbers, [], []).to_numpy()
    moved = np.abs(new - old) > _MOVED * np.array([survey.readings[name].spread for name in numbers])
    return pairs["place"].to_numpy()[moved.mean(axis=1) >= 0.5]
