"""The `rollback` flow. It trains nothing, so it loads no forest and works whatever their settings say."""

from regrow.flows.session import finish, opened, options
from regrow.flows.tracking import pipeline
from regrow.schemas.verdict import Outcome
from regrow.tasks.amend import roll_back


@pipeline
def rollback(model: str, to: int | None = None) -> Outcome:
    """Go back to the version before, or to version `to`. The rows accepted since are set aside."""
    with opened(model) as snapshot:
        return finish(snapshot.after(roll_back(snapshot, to)), "rollback", *options(to=to))
