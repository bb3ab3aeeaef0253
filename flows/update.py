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
) -> Outcome:
    """Take in new labelled rows, grow the forest, and publish it if the gates pass.

    Args:
        model: The model folder.
        files: Labelled tables. With none, the folder's inbox is read.
        readmit: Rolled-back, withdrawn or rejected batches to try again.
        reading: How to read the files this once, such as {"files.sheet": "March"}.
        replace: Rows with a stored id or time take the place of the stored rows.
    """
    if not (files or readmit or reading or replace) and is_idle(folder := ModelFolder(model)):
        return Outcome(model=str(folder.path))
    from regrow.flows.prepare import prepare_update
    from regrow.flows.session import finish, opened

    with opened(model) as snapshot:
        return finish(learn(*prepare_update(snapshot, files or [], readmit or [], reading or {}, replace)))


def learn(snapshot: "Snapshot", files: "list[File]", columns: "Columns", retrain: bool = False) -> "Snapshot":
    from regrow.tasks import line as step

    for file in files:
        try:
            table = step.read(snapshot, file, columns)
            validated = step.validate(snapshot, file, table, columns)
            snapshot = snapshot.after(step.recognise(snapshot, validated))
        except InputError as error:
            snapshot = snapshot.after(step.set_aside(file, error))
    arrivals = step.answer_on_arrival(snapshot, snapshot.on_hold("untried", "retry"))
    snapshot = snapshot.after(step.examine(snapshot, columns, arrivals))
    snapshot = snapshot.after(step.admit(snapshot, retrain))
    retrain = retrain and step.is_retrain_due(snapshot, files)
    while len(rows := step.next_rows(snapshot)) or retrain:
        try:
            change = attempt(snapshot, rows, columns, arrivals, retrain)
        except InputError as error:
            change = step.hold_unusable(snapshot, rows, error, retrain)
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
    from regrow.tasks import line as step

    accepted, baseline = step.accept(snapshot, rows, columns), step.recall(snapshot)
    dataset = step.assemble(snapshot.after(accepted), columns, baseline and baseline.folds)
    before, arrivals = step.like_for_like(snapshot, baseline, dataset), arrivals.of(rows)
    if published := None if retrain else step.replay(snapshot, dataset):
        model = step.increment(dataset, published)
        judged = step.gate(snapshot, step.export(dataset, model), before, arrivals)
    if not published or judged.verdict.cause == Cause.FORGETTING:
        model = step.train(dataset, *step.select(dataset, snapshot.settings, snapshot.published))
        judged = step.gate(
            snapshot, step.export(dataset, model), before, arrivals, failed_increment=bool(published)
        )
    if judged.verdict.cause and not overruled:
        return step.hold(snapshot, rows, judged)
    return step.publish(snapshot, accepted, rows, judged, overruled)
