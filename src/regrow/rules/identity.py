"""A row counts once: which of a file's rows repeat stored ones, which correct them, and which are new."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.preprocessing.labels import label_key
from regrow.rules.hashing import SKETCH, mixed, number_bits, target_bits
from regrow.schemas.catalog import Batch, Source
from regrow.schemas.facts import Survey

NO_ROW = -1
# Fewer different rows than this in two files can be a coincidence.
_FEWEST_ROWS_THAT_MARK_A_FILE = 10
_SAME_FILE_AGREEMENT = 0.95
# In units of a column's spread: more than a spreadsheet's rounding moves a row, and far less than noise does.
_SAME_SKETCH = 1e-5


class Matches(NamedTuple):
    """For each of a file's rows, the id of the stored row that it repeats or replaces, or NO_ROW."""

    repeats: np.ndarray
    replaces: np.ndarray
    source: Source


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


def slots(rows: pd.DataFrame) -> np.ndarray:
    """A hash of each row's id, or else of its time, within its group. 0 where it has neither."""
    ids, times = rows["id"].to_numpy(), rows["time"].to_numpy()
    slot = mixed(np.where(ids > 0, ids, number_bits(times, wide=True)), rows["group"].to_numpy())
    return np.where((ids > 0) | ~np.isnan(times), slot, np.uint64(0))


def match(
    name: str,
    entries: pd.DataFrame,
    stored: pd.DataFrame,
    batches: Sequence[Batch],
    survey: Survey,
    telling: bool,
    replace: bool,
) -> Matches:
    """`telling` says whether the file's columns are enough to tell one row from another."""
    ours, theirs = _described(entries, survey), _described(stored, survey)
    digest = int(mixed(ours["identity"].to_numpy(), target_bits(entries, survey, label_key)).sum())
    source = Source(name=name, unordered_digest=digest, origin=len(batches) + 1)
    origins = np.array([0, *(batch.source.origin for batch in batches)])
    named = [batch.number for batch in batches if batch.source.name == name]
    theirs = theirs.assign(origin=origins[theirs["batch"]], named=theirs["batch"].isin(named))
    theirs["distinctive"] = _distinctive(ours, theirs, survey, telling)
    copies = [each.source.origin for each in batches if each.source.unordered_digest == digest]
    earlier = [*copies, *_earlier_forms_of_file(ours, theirs)]
    theirs["related"] = theirs["origin"].isin(earlier)

    # A row that is not distinctive can only be one of this very file's.
    known = theirs["identity"].isin(ours["identity"]) & (theirs["distinctive"] | theirs["related"])
    forms = theirs[theirs["key"].isin(theirs.loc[known, "key"])]
    latest = _latest(forms)
    # An old copy of a file does not undo a correction, but the file that made it can change it back.
    by_this_file = forms["key"].isin(latest.loc[latest["named"], "key"])
    mended_since = ~forms["identity"].isin(latest["identity"])
    stale = ((forms["related"] | forms["named"]) & ~by_this_file) | (mended_since & (not replace))
    steps = [(latest, "labelled"), (forms[(forms["state"] != "superseded") | stale], "labelled")]
    steps += [(latest, "identity"), (_replaceable(theirs, ours, survey, replace), "slot")]
    found, step = np.full(len(ours), NO_ROW), np.zeros(len(ours))
    # Where a log has a stored row again further down, under another label, the later line speaks for it.
    single = latest.loc[latest["distinctive"], "identity"].drop_duplicates()
    overtaken = (ours["identity"].duplicated(keep="last") & ours["identity"].isin(single)).to_numpy()
    overtaken = overtaken & ~ours["labelled"].duplicated(keep=False).to_numpy()
    for number, (rows, by) in enumerate(steps):
        free = rows[~rows["key"].isin(stored["key"].to_numpy()[found[found >= 0]])]
        due = (found < 0) & ~overtaken
        step[due], found[due] = number, _paired(ours.loc[due, by], free[by])
    found[overtaken] = single.index[pd.Index(single).get_indexer(ours.loc[overtaken, "identity"])]
    repeats, replaces = np.where(step < 2, found, NO_ROW), np.where(step < 2, NO_ROW, found)
    return Matches(repeats, replaces, source.model_copy(update={"origin": earlier[0]}) if earlier else source)


def earlier_forms(rows: pd.DataFrame, ids: np.ndarray) -> pd.DataFrame:
    """The rows, in any state, that the rows with these ids are later forms of."""
    keys = rows["key"].to_numpy()
    forms = rows[np.isin(keys, keys[ids][keys[ids] != ids])]  # a first form is its own key
    newest = forms.index.to_series().where(forms.index.isin(ids)).groupby(forms["key"]).transform("max")
    return forms[forms.index < newest]


def _described(rows: pd.DataFrame, survey: Survey) -> pd.DataFrame:
    time = number_bits(rows["time"].to_numpy(), wide=True)
    identity = mixed(rows["readings"].to_numpy(), rows["group"].to_numpy(), time) ^ rows["id"].to_numpy()
    return rows.assign(
        identity=identity, labelled=mixed(identity, target_bits(rows, survey)), slot=slots(rows)
    )


def _distinctive(ours: pd.DataFrame, theirs: pd.DataFrame, survey: Survey, telling: bool) -> pd.Series:
    """Which stored rows would be known in any file. Readings that recur could be anyone's."""
    latest = _latest(theirs)["identity"]
    recurring = [ours.loc[ours["labelled"].duplicated(), "identity"], latest[latest.duplicated()]]
    keyed = (theirs["slot"] > 0) & bool(survey.key_columns)
    return keyed | (~theirs["identity"].isin(pd.concat(recurring)) & telling)


def _earlier_forms_of_file(ours: pd.DataFrame, theirs: pd.DataFrame) -> list[int]:
    """The origins of the files that this one has grown from, or is a relabelled or mended copy of.

    It has nearly all their distinctive rows or, if those are few, nearly all their rows in the same places.
    """
    shared = theirs["identity"].isin(ours["identity"])
    rows = theirs[theirs["origin"].isin(theirs.loc[shared, "origin"])].assign(shared=shared)
    found = {}
    for origin, file in rows.drop_duplicates(["origin", "key"]).groupby("origin"):
        marks = file[file["distinctive"]]
        agree = marks["shared"].to_numpy()
        if len(marks) < min(_FEWEST_ROWS_THAT_MARK_A_FILE, len(file)):
            marks = file[file["place"] < len(ours)]
            agree = marks["identity"].to_numpy() == ours["identity"].to_numpy()[marks["place"]]
        same = marks[agree]
        sure = same["identity"].nunique() >= _FEWEST_ROWS_THAT_MARK_A_FILE or same["distinctive"].any()
        if len(same) and agree.mean() >= _SAME_FILE_AGREEMENT and (sure or file["named"].any()):
            found[origin] = len(same)
    return sorted(found, key=found.__getitem__, reverse=True)


def _replaceable(theirs: pd.DataFrame, ours: pd.DataFrame, survey: Survey, replace: bool) -> pd.DataFrame:
    """The rows that other readings may take the place of. Unasked, only an id's, if it could not be used."""
    rows = _latest(theirs[(theirs["slot"] > 0) & theirs["slot"].isin(ours["slot"])])
    if replace:
        return rows
    unused = rows["state"].isin(["quarantined", "withdrawn", "rolled_back"]) | (rows["hold"] == "doubted")
    in_use = rows["key"].isin(theirs.loc[theirs["state"] == "accepted", "key"])
    return rows[unused & ~in_use & bool(survey.roles.id)]


def _latest(forms: pd.DataFrame) -> pd.DataFrame:
    """Each row's latest form, passing over those that were taken back while an earlier one stands."""
    stands = forms["state"].isin(["accepted", "held", "quarantined"]).to_numpy()
    return forms.iloc[np.argsort(stands, kind="stable")].drop_duplicates("key", keep="last").sort_index()


def _paired(ours: pd.Series, theirs: pd.Series) -> np.ndarray:
    """For each of our values, the id of a row of theirs with that value. One row answers for one row."""
    theirs = theirs[theirs.isin(ours)]
    if theirs.empty:
        return np.full(len(ours), NO_ROW)
    wanted, offered = (
        mixed(each.to_numpy(), each.groupby(each).cumcount().to_numpy(np.uint64)) for each in (ours, theirs)
    )
    return np.append(theirs.index, NO_ROW)[pd.Index(offered).get_indexer(wanted)]
