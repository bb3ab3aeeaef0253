"""Bring back the published forest with its replay buffer, where an increment can build on it."""

import numpy as np

from regrow.schemas.facts import Encoding
from regrow.schemas.settings import differences
from regrow.store.arrays import version_rows
from regrow.store.forests import published_forest
from regrow.store.ledger import on_side
from regrow.tasks.plan import Candidate, Plan
from regrow.tasks.step import step
from regrow.wording import listed


@step("Loading the forest and its replay buffer")
def replay(plan: Plan) -> Candidate | None:
    """None if the forest would have to unlearn rows, or was grown under other settings."""
    folder, published = plan.draft.folder, plan.draft.published()
    if published is None:
        return None
    if changed := differences(published.settings, plan.settings):
        plan.draft.note(f"The setting {listed(changed)} has changed, which calls for a full retrain.")
        return None
    trained = version_rows(folder).trained
    if published.kind != "extra-trees" or not np.isin(trained, on_side(plan.rows, "training")).all():
        return None
    return Candidate(
        plan=plan,
        method="increment",
        forest=published_forest(folder, published, plan.settings.n_jobs),
        encoding=Encoding(**{name: getattr(published, name) for name in Encoding.model_fields}),
        labels=published.labels,
        trained=trained,
        chosen=published.forest,
        eliminated=published.columns.optional,
    )
