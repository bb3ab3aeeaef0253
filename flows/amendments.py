"""The flows by which a person overrules the pipeline: `promote` and `withdraw`."""

import numpy as np

from regrow.errors import InputError
from regrow.flows.learning import attempt
from regrow.flows.tracking import pipeline
from regrow.schemas.gates import Outcome
from regrow.tasks.amend import find_batch, withdraw_rows
from regrow.tasks.columns import current_columns
from regrow.tasks.configure import check_settings, editing
from regrow.tasks.gate import Trial
from regrow.tasks.publish import publish
from regrow.tasks.ship import ship_if_due
from regrow.tasks.validate import review_stored_rows, validate_untried


@pipeline
def promote(model: str, reason: str, batch: str | None = None) -> Outcome:
    """Publish what the gates last rejected, or one batch's rejected rows, and record why."""
    if not reason.strip():
        raise InputError("The reason is empty. Say why the gates are overruled with --reason TEXT.")
    with editing(model) as draft:
        last = next((each for each in reversed(draft.catalog.history) if each.kind == "rejected"), None)
        wanted = [find_batch(draft, batch).number] if batch else last.batches if last else []
        was_retrain = last is not None and not wanted and last is draft.catalog.history[-1]
        if last and not batch:
            draft.change_settings(last.settings)
            check_settings(draft)
        columns = current_columns(draft, retrain=was_retrain)
        review_stored_rows(draft, columns)
        rows = np.flatnonzero(
            draft.rows["queue"].isin(["rejected", "retry"]) & draft.rows["batch"].isin(wanted)
        )
        if not len(rows) and not was_retrain:
            raise InputError("No rejected candidate is waiting there. `regrow status` shows what is held.")
        _overrule(attempt(draft, columns, rows, retrain=True), reason)
        ship_if_due(draft)
        return draft.outcome


@pipeline
def withdraw(model: str, batch: str) -> Outcome:
    """Take a batch out of the forest, the buffer and the holdout."""
    with editing(model) as draft:
        found = find_batch(draft, batch)
        if published := draft.published():
            # This version overrules the gates, so it must not carry settings that they have not passed.
            draft.change_settings(published.settings.model_dump(), lasting=False)
        in_use = withdraw_rows(draft, found)
        columns = current_columns(draft)
        validate_untried(draft, columns)
        if in_use:
            review_stored_rows(draft, columns)
            trial = attempt(draft, columns, np.empty(0, np.int64), retrain=True)
            _overrule(trial, f"the version before holds the withdrawn batch {found.number}")
        draft.commit()
        ship_if_due(draft)
        return draft.outcome


def _overrule(trial: Trial, reason: str) -> None:
    if any(gate.name == "export" for gate in trial.failures):
        raise InputError(
            "The ONNX file disagrees with its forest, which cannot be overruled. Try another device.profile."
        )
    publish(trial, overruled=reason)
