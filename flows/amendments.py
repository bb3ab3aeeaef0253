"""The flows by which a person overrules the pipeline: `promote` and `withdraw`."""

import numpy as np

from regrow.errors import InputError
from regrow.flows.session import finish, opened
from regrow.flows.tracking import pipeline
from regrow.flows.update import attempt
from regrow.schemas.verdict import Outcome
from regrow.store.change import Change, to_try
from regrow.tasks.amend import find_batch, withdraw_rows
from regrow.tasks.baseline import answer_on_arrival
from regrow.tasks.columns import settle_columns
from regrow.tasks.configure import checked
from regrow.tasks.queue import admit
from regrow.tasks.validate import reconsider


@pipeline
def promote(model: str, reason: str, batch: str | None = None) -> Outcome:
    """Publish what was last rejected or doubted, or one batch's held rows, and record why."""
    if not reason.strip():
        raise InputError("The reason is empty. Say why the gates are overruled with --reason TEXT.")
    with opened(model) as snapshot:
        history = snapshot.catalog.history
        last = next((each for each in reversed(history) if each.kind == "rejected"), None)
        wanted = [find_batch(snapshot, batch).number] if batch else last.batches if last else []
        was_retrain = last is not None and not wanted and last is history[-1]
        snapshot = checked(snapshot.under(last.settings if last and not batch else {}))
        columns, change = settle_columns(snapshot, retrain=was_retrain)
        snapshot = snapshot.after(change)
        held = snapshot.rows.iloc[snapshot.on_hold("rejected", "retry", "doubted")]
        chosen = held.index[held["batch"].isin(wanted)].to_numpy()
        if not len(chosen) and not was_retrain:
            raise InputError("No rejected candidate is waiting there. `regrow status` shows what is held.")
        snapshot = snapshot.after(Change(moves=[to_try(chosen)]) + reconsider(snapshot, chosen, columns))
        snapshot = snapshot.after(admit(snapshot, retrain=False))
        rows = snapshot.on_hold("untried")
        arrivals = answer_on_arrival(snapshot, rows)
        return finish(
            snapshot.after(attempt(snapshot, rows, columns, arrivals, retrain=True, overruled=reason))
        )


@pipeline
def withdraw(model: str, batch: str) -> Outcome:
    """Take a batch out of the forest, its replay buffer and the evidence."""
    with opened(model) as before:
        found, published = find_batch(before, batch), before.published
        snapshot = before.after(withdraw_rows(before, found))
        if published and found.number in before.batches_of(before.in_state("accepted")):
            # This version overrules the gates, so it must not carry settings that they have not passed.
            snapshot, none = checked(snapshot.as_published()), np.empty(0, np.int64)
            why, arrivals = (
                f"the version before holds the withdrawn batch {found.number}",
                answer_on_arrival(snapshot, none),
            )
            snapshot = snapshot.after(
                attempt(snapshot, none, published.columns, arrivals, retrain=True, overruled=why)
            )
        return finish(snapshot)
