"""Changes to the ledger that a person asks for."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.rules.identity import replaced_by
from regrow.schemas.catalog import Batch, Event
from regrow.schemas.settings import differences
from regrow.store.arrays import version_rows
from regrow.store.draft import Draft
from regrow.store.ledger import DTYPES, mark
from regrow.tasks.step import step
from regrow.wording import counted, listed


def find_batch(draft: Draft, name: str) -> Batch:
    """By its number, or by the name of its file."""
    batches = draft.catalog.batches
    found = [each for each in batches if name == str(each.number)]
    found = found or [
        each for each in batches if each.source.name == name.replace("\\", "/").rpartition("/")[2]
    ]
    if len(found) > 1:
        raise InputError(
            f"Batches {listed(each.number for each in found)} all came as {name!r}. Give one's number."
        )
    if not found:
        raise InputError(f"There is no batch {name!r} in {draft.folder.path}. `regrow status` lists them.")
    return found[0]


@step("Withdrawing rows")
def withdraw_rows(draft: Draft, batch: Batch) -> bool:
    """Take a batch out, and put back the rows it replaced. Tells whether the published version had it."""
    rows = draft.rows
    ids = np.flatnonzero((rows["batch"] == batch.number) & (rows["state"] != "withdrawn"))
    if not len(ids):
        return False
    in_use = bool((rows["state"].iloc[ids] == "accepted").any())
    older = rows.iloc[replaced_by(rows, ids)]
    mark(rows, ids, "withdrawn")
    _put_back(rows, older[older["state"] == "superseded"], in_use)
    text = f"Withdrew batch {batch.number} ({batch.source.name}, {counted(len(ids), 'row')})."
    draft.catalog.history.append(Event(kind="withdrawn", text=text, batches=[batch.number]))
    draft.outcome.changes.append(text)
    return in_use


def _put_back(rows: pd.DataFrame, superseded: pd.DataFrame, in_use: bool) -> None:
    """The latest form of each row that no standing row replaces any more."""
    standing = np.flatnonzero(rows["state"].isin(["accepted", "held"]))
    orphans = superseded[~superseded.index.isin(replaced_by(rows, standing))]
    latest = orphans[orphans["batch"] == orphans.groupby("key")["batch"].transform("max")]
    was_accepted = (latest["reason"] == "corrected") & in_use
    mark(rows, latest.index[was_accepted], "accepted")
    mark(rows, latest.index[~was_accepted], "held", "not tried yet", "new")


@step("Readmitting rows")
def readmit_rows(draft: Draft, names: Sequence[str]) -> None:
    for batch in [find_batch(draft, name) for name in names]:
        out = (draft.rows["batch"] == batch.number) & draft.rows["state"].isin(["rolled_back", "withdrawn"])
        if not out.any():
            raise InputError(f"Batch {batch.number} has no rolled-back or withdrawn rows. Check its number.")
        mark(draft.rows, out, "held", "not tried yet", "new")
        corrected = draft.rows.index.isin(
            replaced_by(draft.rows, np.flatnonzero(draft.rows["state"] == "accepted"))
        )
        mark(draft.rows, out & corrected, "superseded", "replaced")


@step("Rolling back")
def roll_back(draft: Draft, to: int | None) -> None:
    """Make an earlier version current, with exactly the rows and sides that it had."""
    catalog, rows, leaving = draft.catalog, draft.rows, draft.folder.manifest()
    number = to or leaving.parent
    if number is None:
        raise InputError(f"Version {leaving.version} is the first, so there is none to go back to.")
    if number == leaving.version:
        return
    sides = _sides_to_restore(draft, number)
    draft.folder.read("model.onnx", number)  # a damaged version must not become current
    dropped = (rows["state"] == "accepted") & (sides == 0)
    mark(rows, dropped, "rolled_back")
    mark(rows, sides > 0, "accepted")
    rows["side"] = pd.Categorical.from_codes(sides, dtype=DTYPES["side"])
    batches = sorted(rows.loc[dropped, "batch"].unique().tolist())
    text = f"Rolled back from version {leaving.version} to {number}."
    if batches:
        readmit = " ".join(f"--readmit {each}" for each in batches)
        text += (
            f" Set aside {counted(int(dropped.sum()), 'row')}; `regrow update {readmit}` brings them back."
        )
    _restore_settings(draft, number)
    catalog.version = number
    catalog.history.append(Event(kind="rolled back", text=text, version=number, batches=batches))
    draft.outcome.changes.append(text)
    draft.commit(save_settings=True)


def _sides_to_restore(draft: Draft, number: int) -> np.ndarray:
    kept = [each.number for each in draft.catalog.versions if each.checksums]
    if number not in kept:
        raise InputError(
            f"Version {number} is not kept in {draft.folder.path}. Use --to with one of {listed(kept[::-1])}."
        )
    withdrawn = np.flatnonzero(draft.rows["state"] == "withdrawn")

    def sides_of(version: int) -> np.ndarray:
        sides = version_rows(draft.folder, version).sides
        return np.pad(sides, (0, len(draft.rows) - len(sides)))

    if sides_of(number)[withdrawn].any():
        clean = [
            each
            for each in kept[::-1]
            if each != draft.catalog.version and not sides_of(each)[withdrawn].any()
        ]
        fix = f"Use --to with one of {listed(clean)}." if clean else "So does every other kept version."
        raise InputError(f"Version {number} holds rows that have been withdrawn. {fix}")
    return sides_of(number)


def _restore_settings(draft: Draft, number: int) -> None:
    """Otherwise the next update would retrain under the very settings that were rolled back."""
    leaving, wanted = draft.folder.manifest().settings, draft.folder.manifest(number).settings
    edited = differences(leaving, draft.settings)
    if names := [name for name in differences(leaving, wanted) if name not in edited]:
        draft.change_settings({name: getattr(wanted, name) for name in names})
        draft.note(f"The setting {listed(names)} went back with it in regrow.toml.")
