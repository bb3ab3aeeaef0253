"""Changes to the ledger that a person asks for."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.preprocessing.labels import find_label
from regrow.preprocessing.survey import holds_numbers
from regrow.rules.identity import earlier_forms
from regrow.schemas.catalog import Batch, Event
from regrow.schemas.settings import differences, fingerprint
from regrow.schemas.verdict import Alert
from regrow.store.change import Change, Move, to_try
from regrow.store.folder import DamagedFile
from regrow.store.snapshot import Snapshot
from regrow.store.versions import ROWS, VersionRows
from regrow.tables.cells import to_times
from regrow.tasks.step import task
from regrow.wording import counted, listed, suggestion


def find_batch(snapshot: Snapshot, name: str) -> Batch:
    """By its number, or by the name of its file."""
    batches = snapshot.catalog.batches
    found = [each for each in batches if name == str(each.number)]
    found = found or [
        each for each in batches if each.source.name == name.replace("\\", "/").rpartition("/")[2]
    ]
    if len(found) > 1:
        raise InputError(
            f"Batches {listed(each.number for each in found)} all came as {name!r}. Give one's number."
        )
    if not found:
        raise InputError(f"There is no batch {name!r} in {snapshot.folder.path}. `regrow status` lists them.")
    return found[0]


def find_held(snapshot: Snapshot, batch: str | None, report: int | None) -> tuple[Event, np.ndarray]:
    """What `promote` is to publish, and the rows that it still holds. A retrain has none."""
    history, number = snapshot.catalog.history, batch and find_batch(snapshot, batch).number
    events = [
        each
        for each in history
        if each.rejection and report in (None, each.rejection) and number in (None, *each.batches)
    ]
    waiting = [each for each in reversed(events) if each.kind == "waiting"]
    # Someone who approves must not overrule, unawares, a rejection that came while they read the report.
    unnamed = snapshot.settings.approval and not (batch or report)
    moved = max((place for place, each in enumerate(history) if each.version), default=-1)
    for event in waiting if unnamed else events[-1:]:
        holds = ["approval"] if event.kind == "waiting" else ["rejected", "retry", "doubted"]
        held = snapshot.rows.iloc[snapshot.on_hold(*holds)]
        ids = held.index[held["batch"].isin([number] if number else event.batches)].to_numpy()
        if len(ids) or (not event.batches and event in history[moved + 1 :]):
            return event, ids
    if unnamed:
        raise InputError(
            "Nothing waits for approval. To overrule a rejection, name its batch or its --report."
        )
    raise InputError(
        "No rejected candidate is waiting there: its rows have moved on, or the version has changed. "
        "`regrow status` shows what is held."
    )


def refuse_unseen_settings(snapshot: Snapshot, event: Event) -> None:
    """A person overrules the verdict that they have read, not one on settings that no gate has seen."""
    published, recipe = snapshot.published, snapshot.settings.recipe
    changed = differences(published.settings, recipe) if published else []
    if changed and event.gated not in (None, fingerprint(recipe)):
        raise InputError(
            f"The setting {listed(changed)} has changed in {snapshot.folder.settings_path}, and "
            "no gate has seen that. Run `regrow train` first, or change it back."
        )


@task(name="Withdrawing rows")
def withdraw_rows(snapshot: Snapshot, batch: Batch) -> Change:
    """Take a batch out, and put back the latest form of each row that nothing else replaces."""
    rows = snapshot.rows
    leaving = (rows["batch"] == batch.number) & (rows["state"] != "withdrawn")
    if not len(ids := np.flatnonzero(leaving)):
        return Change()
    standing = earlier_forms(rows, np.flatnonzero(rows["state"].isin(["accepted", "held"]) & ~leaving))
    older = earlier_forms(rows, ids).query("state == 'superseded' and reason != 'taken back'")
    back = older.drop(standing.index, errors="ignore").drop_duplicates("key", keep="last")
    in_use = back["key"].isin(rows.loc[leaving & (rows["state"] == "accepted"), "key"]) & (
        back["reason"] == "corrected"
    )
    text = f"Withdrew batch {batch.number} ({batch.source.name}, {counted(len(ids), 'row')})."
    return Change(
        moves=[
            Move(ids, "withdrawn"),
            Move(back.index[in_use], "accepted"),
            to_try(back.index[~in_use], "retry"),
        ],
        events=[Event(kind="withdrawn", text=text, batches=[batch.number])],
        alerts=[Alert(name="batch.withdrawn", text=text)],
        changes=[text],
    )


@task(name="Forgetting rows")
def forget_rows(snapshot: Snapshot, batch: Batch | None, label: str | None, before: str | None) -> Change:
    """Take out the rows that fit all that is given. What they had corrected stays corrected."""
    rows, classes = snapshot.rows, snapshot.classes
    leaving, said = rows["state"].isin(["accepted", "held", "quarantined"]), []
    if label is not None:
        known = sorted(set(classes[leaving].unique()) - {""})
        if not (found := find_label(known, label)):
            hint = suggestion(label, known) or f" The labels are {listed(known)}." * bool(known)
            raise InputError(f"No stored row has the label {label!r}.{hint}")
        leaving, said = leaving & (classes == found), [f" of {found!r}"]
    if batch:
        leaving, said = leaving & (rows["batch"] == batch.number), [*said, f" in batch {batch.number}"]
    if before is not None:
        leaving, said = leaving & (rows["time"] < _time(snapshot, before)), [*said, f" from before {before}"]
    if not len(ids := np.flatnonzero(leaving)):
        raise InputError(f"There are no rows{''.join(said)}. `regrow status` shows what is stored.")
    accepted, batches = rows["state"] == "accepted", snapshot.batches_of(ids)
    text = f"Withdrew {counted(len(ids), 'row')}{''.join(said)}."
    readmit = " ".join(f"--readmit {each}" for each in batches)
    if gone := sorted(set(classes[accepted].unique()) - set(classes[accepted & ~leaving].unique()) - {""}):
        text += f" The model no longer knows {listed(gone)}."
    return Change(
        moves=[Move(ids, "withdrawn")],
        events=[Event(kind="withdrawn", text=text, batches=batches)],
        alerts=[Alert(name="batch.withdrawn", text=text)],
        changes=[f"{text} `regrow update {readmit}` brings them back."],
    )


def _time(snapshot: Snapshot, text: str) -> float:
    if not snapshot.settings.time:
        raise InputError(
            "--before goes by the --time column, and this folder has none. Withdraw old batches instead."
        )
    cell = pd.Series([text], dtype="str", name="--before")
    (seconds,), numbered = (
        to_times(cell, snapshot.settings.files, snapshot.survey.day_first),
        snapshot.survey.numbered_time,
    )
    if not np.isfinite(seconds) or holds_numbers(cell) != numbered:
        raise InputError(
            f"--before {text} is not {'a number' if numbered else 'a time such as 2024-01-31'}. Correct it."
        )
    return seconds


@task(name="Readmitting rows")
def readmit_rows(snapshot: Snapshot, names: Sequence[str]) -> Change:
    """They face every check again."""
    rows, numbers = snapshot.rows, [find_batch(snapshot, name).number for name in names]
    out = rows["state"].isin(["rolled_back", "withdrawn"]) | rows["hold"].isin(
        ["rejected", "doubted", "approval"]
    )
    if empty := set(numbers) - set(rows.loc[out, "batch"].unique()):
        raise InputError(
            f"Batch {min(empty)} has no rolled-back, withdrawn or rejected rows. Check its number."
        )
    ids = np.flatnonzero(out & rows["batch"].isin(numbers))
    outdated = earlier_forms(rows, np.union1d(ids, snapshot.in_state("accepted", "held")))
    outdated = outdated[outdated.index.isin(ids) | (outdated["state"] == "held")]
    return Change(moves=[to_try(ids), Move(outdated.index, "superseded", reason="replaced")])


@task(name="Rolling back")
def roll_back(snapshot: Snapshot, to: int | None) -> Change:
    """Make an earlier version current, with the rows that it had. The one it leaves may be damaged."""
    folder, rows = snapshot.folder, snapshot.rows
    leaving = snapshot.catalog.versions[folder.version - 1]
    if not (number := to or leaving.parent):
        raise InputError(f"Version {leaving.number} is the first, so there is none to go back to.")
    if number == leaving.number:
        return Change()
    accepted = _rows_to_restore(snapshot, number)
    folder.read("model.onnx", number)  # a damaged version must not become current
    outdated = earlier_forms(rows, accepted).query("state in ['accepted', 'held', 'rolled_back']")
    dropped = np.setdiff1d(snapshot.in_state("accepted"), np.union1d(accepted, outdated.index))
    text, batches = f"Rolled back from version {leaving.number} to {number}.", snapshot.batches_of(dropped)
    if batches:
        readmit = " ".join(f"--readmit {each}" for each in batches)
        text += f" Set aside {counted(len(dropped), 'row')}; `regrow update {readmit}` brings them back."
    why = np.where(outdated["state"] == "accepted", "corrected", "replaced")
    return _restored_settings(snapshot, number) + Change(
        moves=[
            Move(dropped, "rolled_back"),
            Move(accepted, "accepted"),
            Move(outdated.index, "superseded", reason=why),
        ],
        events=[Event(kind="rolled back", text=text, version=number, batches=batches)],
        catalog={"version": number},
        alerts=[Alert(name="version.rolled-back", text=text, version=number)],
        changes=[text],
    )


def _rows_to_restore(snapshot: Snapshot, number: int) -> np.ndarray:
    folder, withdrawn = snapshot.folder, snapshot.in_state("withdrawn")

    def accepted(version: int) -> np.ndarray:
        return VersionRows.read(folder.read(ROWS, version)).accepted

    if np.isin(withdrawn, accepted(number)).any():
        clean = [
            each
            for each in folder.kept
            if each != folder.version and not np.isin(withdrawn, accepted(each)).any()
        ]
        fix = f"Use --to with one of {listed(clean)}." if clean else "There is no other to go back to."
        raise InputError(f"Version {number} holds rows that have been withdrawn. {fix}")
    return accepted(number)


def _restored_settings(snapshot: Snapshot, number: int) -> Change:
    """Otherwise the next update would retrain under the very settings that were rolled back."""
    try:
        edited = differences(snapshot.folder.manifest().settings, snapshot.settings)
    except DamagedFile:
        edited = []
    wanted = snapshot.folder.manifest(number).settings
    names = [name for name in differences(snapshot.settings, wanted) if name not in edited]
    notices = [f"The setting {listed(names)} went back with it in regrow.toml."] if names else []
    return Change(settings={name: getattr(wanted, name) for name in names}, notices=notices)
