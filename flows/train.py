"""The `train` flow."""

from pathlib import Path
from typing import Any

import numpy as np

from regrow.flows.session import finish, opened, options
from regrow.flows.tracking import pipeline
from regrow.flows.update import learn
from regrow.schemas.verdict import Outcome
from regrow.store.change import Change, Move, to_try
from regrow.store.snapshot import Snapshot
from regrow.tables.sources import files_at
from regrow.tasks.columns import settle_columns
from regrow.tasks.configure import checked
from regrow.tasks.read import File, read_first


@pipeline
def train(
    model: str,
    files: list[str] | None = None,
    target: str | None = None,
    kind: str | None = None,
    ignore: list[str] | None = None,
    group: str | None = None,
    time: str | None = None,
    holdout: str | None = None,
    settings: dict[str, Any] | None = None,
    dry_run: bool = False,
    normal: str | None = None,
    signal: str | None = None,
    query: str | None = None,
) -> Outcome:
    """Train a first version from labelled files or, with none, retrain in full from the stored rows.

    Args:
        model: The model folder.
        files: Labelled tables, or their URLs.
        target: The column to predict. Needed the first time.
        kind: extra-trees, nonlinear or id3.
        ignore: Columns that are not features, besides those ignored already.
        group: The column that names each row's machine, run or recording.
        time: The column that has each row's time.
        holdout: A labelled table for the gates, never trained on.
        settings: Changes to regrow.toml, such as {"n_estimators": 50, "gates.retention": 0.99}.
        dry_run: Give the verdict and its report, and leave the folder as it is.
        normal: The healthy label, whose rows are held to a budget of false alarms. A file without the
            target column is taken to be all healthy.
        signal: The column that names each row's recording, if the files are indexes of recordings.
        query: The SELECT that gives the rows, if a database's URL is among the files.
    """
    named = {"target": target, "kind": kind, "group": group, "time": time, "normal": normal}
    overrides = (settings or {}) | {name: value for name, value in named.items() if value}
    overrides |= {"signal.column": signal} if signal else {}
    assigned = [f"{name}={value}" for name, value in (settings or {}).items()]
    command = [
        "train",
        *(files or []),
        *options(**named, signal=signal, query=query, ignore=ignore, holdout=holdout, set=assigned),
    ]
    with opened(model, overrides, bool(files), dry_run) as before:
        ignored = {"ignore": list(dict.fromkeys([*before.settings.ignore, *ignore]))} if ignore else {}
        snapshot = checked(before.under(overrides | ignored))
        how = File(Path(), snapshot.settings.files, label=normal)
        given = [how._replace(path=each) for each in files_at(files or [], query)]
        given += [how._replace(path=each, holdout=True) for each in files_at([holdout] if holdout else [])]
        if not snapshot.catalog.batches:
            given, survey = read_first(snapshot, given)
            snapshot = snapshot.after(survey)
        first_rows = [each.table for each in given if each.table is not None]
        columns, change = settle_columns(snapshot, retrain=True, first_rows=first_rows)
        snapshot = learn(snapshot.after(change), given, columns, retrain=True)
        if before.version and snapshot.version == before.version and snapshot.outcome.rejected:
            return finish(snapshot.after(_as_it_was(before, snapshot)).under({}), *command)
        return finish(snapshot.after(Change(settings=snapshot.overrides)), *command)


def _as_it_was(before: Snapshot, after: Snapshot) -> Change:
    """Rejected settings are not kept, nor is what `requeue` made of the stored rows under them.

    New rows that were rejected with them are due a try without.
    """
    if after.settings == before.under({}).settings:
        return Change()
    rows = before.rows[
        (before.rows["state"] != "accepted") & ~before.rows["key"].isin(after.rows["key"][len(before.rows) :])
    ]
    moves = [Move(same.index, *how) for how, same in rows.groupby(["state", "hold", "reason"], observed=True)]
    moves.append(to_try(np.setdiff1d(after.on_hold("rejected"), before.rows.index), "retry"))
    return Change(
        notices=["The rejected settings were not saved in regrow.toml."],
        moves=moves,
        doubts=[rows["doubt"]],
        catalog={"settings_hash": before.catalog.settings_hash},
    )
