"""The flows by which a person overrules the pipeline: `promote` and `withdraw`."""

from dataclasses import replace

import numpy as np

from regrow.errors import InputError
from regrow.flows.session import finish, opened, options
from regrow.flows.tracking import pipeline
from regrow.flows.update import attempt
from regrow.schemas.verdict import Outcome
from regrow.store.change import Change, to_try
from regrow.tasks.amend import find_batch, find_held, forget_rows, refuse_unseen_settings, withdraw_rows
from regrow.tasks.baseline import answer_on_arrival
from regrow.tasks.columns import settle_columns
from regrow.tasks.configure import checked
from regrow.tasks.queue import admit
from regrow.tasks.validate import reconsider


@pipeline
def promote(model: str, reason: str, batch: str | None = None, report: int | None = None) -> Outcome:
    """Publish what was last held, or what one batch or one report was about, and record why."""
    if not reason.strip():
        raise InputError("The reason is empty. Say why you publish it with --reason TEXT.")
    with opened(model) as snapshot:
        event, chosen = find_held(snapshot, batch, report)
        # A waiting candidate's settings are in regrow.toml already, and may have been edited since.
        snapshot = checked(snapshot.under({} if event.kind == "waiting" else event.settings))
        refuse_unseen_settings(snapshot, event)
        columns, change = settle_columns(snapshot, retrain=event.in_full and not event.batches)
        snapshot = snapshot.after(change + Change(moves=[to_try(chosen)]))
        snapshot = snapshot.after(reconsider(snapshot, chosen, columns))
        snapshot = snapshot.after(admit(snapshot, retrain=False))
        rows = (
            np.intersect1d(snapshot.on_hold("untried", "retry"), chosen)
            if snapshot.version
            else snapshot.on_hold("untried")
        )
        arrivals = answer_on_arrival(snapshot, rows)
        if event.kind == "waiting":  # an approval overrules nothing, so the gates run again
            approved = replace(snapshot, settings=snapshot.settings.model_copy(update={"approval": False}))
            change = attempt(approved, rows, columns, arrivals, event.in_full)
        else:
            change = attempt(snapshot, rows, columns, arrivals, True, overruled=reason)
        return finish(
            snapshot.after(change), "promote", *filter(None, [batch]), *options(report=report, reason=reason)
        )


@pipeline
def withdraw(
    model: str, batch: str | None = None, label: str | None = None, before: str | None = None
) -> Outcome:
    """Take rows out of the forest, its replay buffer and the evidence: those that fit all that is given.

    Args:
        model: The model folder.
        batch: A batch's number or file name.
        label: A class to forget.
        before: A time, from before which rows are forgotten.
    """
    with opened(model) as snapshot:
        found, published = None if batch is None else find_batch(snapshot, batch), snapshot.published
        if label is not None or before is not None:
            change = forget_rows(snapshot, found, label, before)
        elif found:
            change = withdraw_rows(snapshot, found)
        else:
            raise InputError("Say what to withdraw: a BATCH, --label LABEL or --before TIME.")
        accepted, snapshot = snapshot.in_state("accepted"), snapshot.after(change)
        if published and not np.array_equal(accepted, snapshot.in_state("accepted")):
            # This version overrules the gates, so it must not carry settings that they have not passed.
            snapshot, none = checked(snapshot.as_published()), np.empty(0, np.int64)
            why = "the version before holds the withdrawn " + (
                "rows" if label or before or not found else f"batch {found.number}"
            )
            arrivals = answer_on_arrival(snapshot, none)
            snapshot = snapshot.after(
                attempt(snapshot, none, published.columns, arrivals, True, overruled=why)
            )
        return finish(snapshot, "withdraw", *filter(None, [batch]), *options(label=label, before=before))
