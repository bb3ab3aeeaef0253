"""The `train` flow."""

from pathlib import Path
from typing import Any

from regrow.errors import InputError
from regrow.flows.intake import take_files
from regrow.flows.learning import learn
from regrow.flows.tracking import pipeline
from regrow.schemas.gates import Outcome
from regrow.store.draft import Draft
from regrow.tasks.columns import current_columns
from regrow.tasks.configure import editing
from regrow.tasks.ingest import read_first
from regrow.tasks.ship import ship_if_due
from regrow.tasks.validate import review_stored_rows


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
) -> Outcome:
    """Train a first version from labelled files or, with none, retrain in full from the stored rows.

    Args:
        model: The model folder.
        files: Labelled tables.
        target: The column to predict. Needed the first time.
        kind: extra-trees, nonlinear or id3.
        ignore: Columns that are not features, besides those ignored already.
        group: The column whose groups are held out whole.
        time: The column by which the latest rows are held out.
        holdout: A labelled table for the gates, never trained on.
        settings: Changes to regrow.toml, such as {"n_estimators": 50, "gates.retention": 0.99}.
    """
    paths = [Path(name) for name in [*(files or []), *filter(None, [holdout])]]
    named = {"target": target, "kind": kind, "group": group, "time": time}
    changes = (settings or {}) | {name: value for name, value in named.items() if value}
    with editing(model, changes, create=bool(files)) as draft:
        if ignore:
            draft.change_settings(
                changes | {"ignore": list(dict.fromkeys([*draft.settings.ignore, *ignore]))}
            )
        stored = bool(draft.catalog.batches)
        batches = [] if stored else read_first(draft, paths)
        columns = current_columns(draft, retrain=True)
        review_stored_rows(draft, columns)
        if stored:
            batches = take_files(draft, paths, columns, draft.settings.files)
        if holdout:
            _reserve_last_batch(draft, holdout, len(batches[-1]))
        published = draft.published()
        as_before = published and published.settings == draft.settings.recipe
        learn(draft, columns, retrain=not paths or any(map(len, batches)) or not as_before)
        draft.commit(save_settings=not draft.outcome.rejected)
        ship_if_due(draft)
        return draft.outcome


def _reserve_last_batch(draft: Draft, name: str, new_rows: int) -> None:
    if new_rows:
        draft.catalog.batches[-1].holdout = True
    elif not any(batch.holdout for batch in draft.catalog.batches):
        raise InputError(f"Every row of {name} is also a training row. Give --holdout a file of other rows.")
