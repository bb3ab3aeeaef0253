"""The `update` flow, and the line of steps that the other flows share with it.

read → validate → recognise → examine → replay and increment, or select and train → export → gate → publish

Most scheduled runs find nothing to do, so the steps and their libraries are imported only when there is work.
"""

from typing import TYPE_CHECKING, Any

from regrow.errors import InputError
from regrow.flows.tracking import pipeline
from regrow.schemas.verdict import Cause, Outcome
from regrow.store.folder import ModelFolder
from regrow.store.idle import is_idle

if TYPE_CHECKING:
    import numpy as np

    from regrow.schemas.dataset import Evidence
    from regrow.schemas.facts import Columns
    from regrow.store.change import Change
    from regrow.store.snapshot import Snapshot
    from regrow.tasks.read import File


@pipeline
def update(
    model: str,
    files: list[str] | None = None,
    readmit: list[int | str] | None = None,
    reading: dict[str, Any] | None = None,
    replace: bool = False,
    dry_run: bool = False,
    query: str | None = None,
) -> Outcome:
    """Take in new labelled rows, grow the forest, and publish it if the gates pass.

    Args:
        model: The model folder.
        files: Labelled tables, or their URLs. With none, the folder's inbox and source are read.
        readmit: Rolled-back, withdrawn or rejected batches to try again.
        reading: How to read the files this once, such as {"files.sheet": "March"}.
        replace: Rows with a stored id or time take the place of the stored rows.
        dry_run: Give the verdict and its report, and leave the folder as it is.
        query: The SELECT that gives the rows, if a database's URL is among the files.
    """
    if not (files or readmit or reading or replace or query) and is_idle(folder := ModelFolder(model)):
        return Outcome(model=str(folder.path))
    from regrow.flows.prepare import prepare_update
    from regrow.flows.session import finish, opened, options

    with opened(model, dry_run=dry_run) as snapshot:
        snapshot = learn(*prepare_update(snapshot, files or [], query, readmit or [], reading or {}, replace))
        return finish(
            snapshot, "update", *files or [], *options(query=query, readmit=readmit, replace=replace)
        )


def learn(snapshot: "Snapshot", files: "list[File]", columns: "Columns", retrain: bool = False) -> "Snapshot":
    from regrow.tasks import steps

    published = steps.open_published(snapshot) if files else None
    for file in files:
        try:
            table = steps.read(snapshot, file, columns)
            validated = steps.validate(snapshot, file, table, columns)
            snapshot = snapshot.after(steps.recognise(snapshot, validated))
        except InputError as error:
            snapshot = snapshot.after(steps.set_aside(file, error))
    arrivals = steps.answer_on_arrival(snapshot, snapshot.on_hold("untried", "retry"), published)
    del published  # a large file takes much memory
    snapshot = snapshot.after(steps.examine(snapshot, columns, arrivals))
    snapshot = snapshot.after(steps.admit(snapshot, retrain))
    retrain = retrain and steps.is_retrain_due(snapshot, files)
    while len(rows := steps.next_rows(snapshot, retrain)) or retrain:
        try:
            change = attempt(snapshot, rows, columns, arrivals, retrain)
        except InputError as error:
            change = steps.hold_unusable(snapshot, rows, error, retrain)
        snapshot, retrain = snapshot.after(change), False
    return snapshot


def attempt(
    snapshot: "Snapshot",
    rows: "np.ndarray",
    columns: "Columns",
    arrivals: "Evidence",
    retrain: bool,
    overruled: str | None = None,
) -> "Change":
    """Try a model with these rows, by an increment if that will do. `overruled` publishes it regardless."""
    from regrow.tasks import steps

    accepted, baseline = steps.if_accepted(snapshot, rows, columns), steps.load_baseline(snapshot)
    dataset = steps.assemble(snapshot.after(accepted), columns, baseline and baseline.folds)
    arrivals, trial = arrivals.of(rows), None
    before = steps.like_for_like(snapshot, baseline, dataset, arrivals)
    if replayed := None if retrain else steps.replay(snapshot, dataset):
        model = steps.increment(dataset, replayed)
        trial = steps.gate(snapshot, steps.export(dataset, model), before, arrivals)
    forgot = bool(trial and trial.verdict.cause == Cause.FORGETTING)
    unfit = not trial or forgot or trial.verdict.cause == Cause.OVER_BUDGET
    if not trial or unfit or steps.lacks_relations(dataset, model, snapshot.published):
        model = steps.train(dataset, *steps.select(dataset, snapshot.settings, snapshot.published))
        if (candidate := steps.export(dataset, model)).load > 1:
            candidate = steps.shrink(candidate, snapshot.published)
        in_full = steps.gate(snapshot, candidate, before, arrivals, forgot)
        trial = trial if trial and not unfit and in_full.verdict.cause else in_full
    if (trial.verdict.cause or snapshot.settings.approval) and not overruled:
        return steps.hold(snapshot, rows, trial)
    return steps.publish(snapshot, accepted, rows, trial, overruled)
