"""Tell a file's new rows and corrections from the rows that have been received before."""

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.examination.spellings import merged_spellings
from regrow.kinds.registry import kind_of
from regrow.preprocessing.cells import typed
from regrow.preprocessing.labels import replaced
from regrow.preprocessing.survey import with_later_columns
from regrow.rules import identity
from regrow.rules.hashing import code_bits, describe_readings, id_bits
from regrow.rules.identity import NO_ROW, Matches
from regrow.schemas.catalog import Batch
from regrow.schemas.settings import RECORDING
from regrow.store.batches import row_ids
from regrow.store.change import Change, Move, NewBatch, to_try
from regrow.store.snapshot import Snapshot
from regrow.tasks.read import File
from regrow.tasks.step import task
from regrow.tasks.validate import Validated, new_columns, quarantine_notes
from regrow.wording import counted, listed, shortened

_ROWS_COMPARED = 1000


@task(name="Recognising rows")
def recognise(snapshot: Snapshot, validated: Validated) -> Change:
    """The new rows and the corrections become a batch, held until they have been tried."""
    file, survey, stored = validated.file, snapshot.survey, snapshot.rows
    entries, notices = _entries(snapshot, validated)
    # Where an id comes twice with the same readings, the later line speaks for it.
    echoes = (entries["id"] > 0) & entries.duplicated(["id", "group", "readings"], keep="last")
    entries, table = entries[~echoes].reset_index(drop=True), validated.table[~echoes.to_numpy()]
    notices += [f"{file.path.name}: {counted(echoes.sum(), 'row')} came twice, and count once."] * int(
        echoes.any()
    )
    telling = survey.identifies(table.columns)
    found = identity.match(
        file.path.name, entries, stored, snapshot.catalog.batches, survey, telling, file.replace
    )
    _refuse_guesswork(snapshot, file, table, entries, found)
    again = _sent_afresh(stored, found) & (not file.is_polled)
    new, replaces = (found.repeats == NO_ROW) | again, np.where(again, found.repeats, found.replaces)
    change = Change(inbox=dict([file.inbox] if file.inbox else []), notices=notices)
    change += _about_repeats(snapshot, file, stored.iloc[found.repeats[~new]])
    if file.holdout and not new.any() and not _reserved(snapshot, found.repeats):
        raise InputError(
            f"Every row of {file.path} is also a training row. Give --holdout a file of other rows."
        )
    if not new.any():
        return change
    number = len(snapshot.catalog.batches) + 1
    batch = Batch(
        number=number,
        path=str(file.path.absolute()),
        first_row=len(stored),
        rows=new.sum(),
        source=found.source,
        holdout=file.holdout,
    )
    ids, replaces = row_ids(batch).to_numpy(), replaces[new]
    keys = np.where(replaces == NO_ROW, ids, np.append(stored["key"], 0)[replaces])
    entries = entries[new].assign(batch=number, key=keys).set_axis(row_ids(batch))
    change += Change(batches=[NewBatch(batch, table[new].set_axis(row_ids(batch)), entries)])
    if later := new_columns(snapshot, table):
        survey = with_later_columns(survey, table, later, snapshot.settings.missing_markers)
        change += Change(catalog={"survey": survey})
    after, valid = snapshot.after(change), (entries["state"] == "held").to_numpy()
    # An accepted row stands until its correction is published. More rows of a label are new evidence for it.
    outdated = identity.earlier_forms(after.rows, ids[valid]).query(
        "state in ['held', 'quarantined', 'rolled_back']"
    )
    due = (after.rows["hold"] == "rejected") & after.classes.isin(after.classes.iloc[ids[valid]].unique())
    due |= _cleared(after.rows, outdated.index)
    moves = [to_try(np.flatnonzero(due), "retry"), Move(outdated.index, "superseded", reason="replaced")]
    return (
        change
        + Change(moves=moves, notices=validated.notices)
        + quarantine_notes(after, ids[~valid], len(ids))
    )


def _entries(snapshot: Snapshot, validated: Validated) -> tuple[pd.DataFrame, list[str]]:
    """The ledger's entry for each row, and a note on any label that was respelt."""
    settings, table, valid = snapshot.settings, validated.table, validated.reasons == ""
    group = settings.group or (RECORDING if settings.signal.column else None)
    entries = describe_readings(table, snapshot.survey).assign(
        **kind_of(settings).entries(table[settings.target].reset_index(drop=True)),
        line=table.index,
        place=np.arange(len(table)),
        time=validated.times,
        group=code_bits(table[group]) if group else np.uint64(0),
        id=id_bits(table[settings.id]) if settings.id else np.uint64(0),
        state=pd.Categorical.from_codes(valid.astype(int), ["quarantined", "held"]),
        hold=pd.Categorical.from_codes(valid.astype(int), ["none", "untried"]),
        reason=np.where(valid, "not tried yet", validated.reasons),
        doubt="none",
    )
    merged = _spellings(snapshot, table, entries["label"])
    read_as = shortened(f"{typed_as!r} as {label!r}" for typed_as, label in merged.items())
    entries = entries.assign(
        label=replaced(entries["label"], merged), readings=_readings(snapshot, table, entries)
    )
    return entries, [f"{validated.file.path.name}: read the label {read_as}."] if merged else []


def _spellings(snapshot: Snapshot, table: pd.DataFrame, labels: pd.Series) -> dict[str, str]:
    survey, known = snapshot.survey, snapshot.rows.loc[snapshot.rows["state"] != "withdrawn", "label"]
    names = [name for name in survey.readings if name in table and name not in survey.identifiers]
    numbers, texts = ([name for name in names if survey.types[name] == kind] for kind in ("number", "text"))

    def readings(label: str) -> pd.DataFrame:
        raws = [
            table[(labels == label).to_numpy()],
            *snapshot.raw(known.index[known == label][-_ROWS_COMPARED:]),
        ]
        return pd.concat([typed(raw, numbers, texts, snapshot.settings.missing_markers) for raw in raws])

    arriving, stored = (each.value_counts().to_dict() for each in (labels, known))
    return merged_spellings(arriving, stored, readings, snapshot.settings.min_class_rows)


def _readings(snapshot: Snapshot, table: pd.DataFrame, entries: pd.DataFrame) -> np.ndarray:
    """A copy of a stored row takes its hash, although it has been re-rounded or has lost a column."""
    survey, stored = snapshot.survey, snapshot.rows
    absent = [name for name in survey.readings if name not in table]
    if not (absent and len(stored) and survey.identifies(table.columns)):
        return identity.snapped_readings(entries, stored, survey)
    raws = (raw.drop(columns=absent, errors="ignore") for raw in snapshot.raw(stored.index.to_numpy()))
    narrowed = pd.concat(describe_readings(raw, survey) for raw in raws)["readings"]
    first = ~narrowed.duplicated().to_numpy()
    places = pd.Index(narrowed[first]).get_indexer(entries["readings"])
    return np.where(places >= 0, stored["readings"].to_numpy()[first][places], entries["readings"])


def _refuse_guesswork(
    snapshot: Snapshot, file: File, table: pd.DataFrame, entries: pd.DataFrame, found: Matches
) -> None:
    """An id must be one row's. Under --replace, so must a time."""
    settings = snapshot.settings
    column = settings.id or settings.time
    if file.replace and not column:
        raise InputError(
            "--replace finds rows by their id or time, and this folder has neither. Use `withdraw`."
        )
    if not column or not (settings.id or file.replace):
        return
    stored = snapshot.rows.iloc[snapshot.in_state("accepted", "held")].drop_duplicates("key")
    theirs, ours = pd.Series(identity.slots(stored)), entries.assign(slot=identity.slots(entries))
    named = (ours["id"] > 0) if settings.id else (ours["slot"] > 0)
    fresh = named & (found.repeats == NO_ROW)
    twice = (
        ours.drop_duplicates(["slot", "readings"]).duplicated("slot").reindex(ours.index, fill_value=False)
    )
    shared = fresh & (twice | (ours["slot"].isin(theirs[theirs.duplicated()]) & file.replace))
    taken = fresh & (found.replaces == NO_ROW) & ours["slot"].isin(theirs)
    if (clashing := shared if shared.any() else taken).any():
        values = listed(table[column][clashing.to_numpy()].unique().tolist(), 5)
        whose = "another row" if shared.any() else "a stored row"
        mend = (
            "Correct that column."
            if shared.any()
            else "If they are mended, send them with `regrow update --replace`."
        )
        raise InputError(
            f"{file.path} has {counted(clashing.sum(), 'row')} with the {column!r} of {whose} but other "
            f"readings: {values}. {mend} If each machine or file starts again, "
            "train a new model folder with --group."
        )


def _reserved(snapshot: Snapshot, ids: np.ndarray) -> bool:
    return any(snapshot.catalog.batches[number - 1].holdout for number in snapshot.batches_of(ids))


def _cleared(rows: pd.DataFrame, mended: pd.Index) -> pd.Series:
    """The rest of each doubted file whose suspects have now all been mended."""
    doubted, is_mended = rows["hold"] == "doubted", rows.index.isin(mended)
    left = rows.loc[doubted & ~is_mended & (rows["doubt"] == "suspect"), "batch"]
    return doubted & rows["batch"].isin(rows.loc[doubted & is_mended, "batch"]) & ~rows["batch"].isin(left)


def _sent_afresh(stored: pd.DataFrame, found: Matches) -> np.ndarray:
    """Which repeats count as new after all: those of a held or withdrawn batch that this file has mended."""
    repeated, corrected = stored.index.isin(found.repeats), stored.index.isin(found.replaces)
    held, withdrawn = stored["hold"].isin(["rejected", "doubted"]), stored["state"] == "withdrawn"
    mended = held & stored["batch"].isin(stored.loc[held & ~repeated, "batch"])
    put_right = withdrawn & stored["batch"].isin(stored.loc[withdrawn & corrected, "batch"])
    outlived = stored["key"].duplicated(keep="last")
    return np.append(mended | (put_right & ~outlived), False)[found.repeats]


def _about_repeats(snapshot: Snapshot, file: File, repeated: pd.DataFrame) -> Change:
    if repeated.empty:
        return Change()
    name, rows = file.path.name, snapshot.rows
    notices = [f"{name}: {counted(len(repeated), 'row')} had been received before, and count once."]
    if len(out := repeated[repeated["state"].isin(["withdrawn", "rolled_back"])]):
        readmit = " ".join(f"--readmit {each}" for each in out["batch"].unique())
        notices.append(
            f"{name}: {len(out):,} of them stay withdrawn or rolled back; "
            f"`regrow update {readmit}` brings them back."
        )
    if held := repeated["hold"].isin(["rejected", "doubted", "approval"]).sum():
        notices.append(f"{name}: {held:,} of them stay held; `regrow status` says why.")
    # A file that is changed back takes back the corrections of its own that are still waiting.
    named = [each.number for each in snapshot.catalog.batches if each.source.name == name]
    waiting = rows[(rows["state"] == "held") & rows["batch"].isin(named) & rows["key"].isin(repeated["key"])]
    taken_back = waiting.index.difference(repeated.index)
    return Change(moves=[Move(taken_back, "superseded", reason="taken back")], notices=notices)
