"""The `rollback` flow. It trains nothing, so it loads no forest and works whatever their settings say."""

from regrow.flows.tracking import pipeline
from regrow.schemas.gates import Outcome
from regrow.store.draft import Draft
from regrow.store.lock import locked
from regrow.tasks.amend import roll_back
from regrow.tasks.ship import ship_if_due


@pipeline
def rollback(model: str, to: int | None = None) -> Outcome:
    """Go back to the version before, or to version `to`. The rows accepted since are set aside."""
    with locked(model) as folder:
        folder.require_rows()
        draft = Draft(folder)
        roll_back(draft, to)
        ship_if_due(draft)
        return draft.outcome
