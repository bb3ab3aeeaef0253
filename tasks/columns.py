"""Choose the columns that rows are validated and trained on."""

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.preprocessing.cells import typed
from regrow.schemas.facts import Columns
from regrow.store.draft import Draft
from regrow.wording import listed, suggestion

MOSTLY_EMPTY = 0.5


def current_columns(draft: Draft, retrain: bool = False) -> Columns:
    """The published version's columns, unless a retrain or a change of settings reopens the question."""
    published = draft.published()
    if published and published.settings == draft.settings.recipe and not retrain:
        return published.columns
    columns = _choose(draft)
    before = published.columns if published else Columns(numbers=[], texts=[])
    columns.optional = [
        name for name in before.optional if name in columns.names and draft.settings.eliminate
    ]
    for name, why in columns.left_out.items():
        if name not in before.left_out:
            draft.note(f"Left out the column {name!r}: {why}.")
    return columns


def _choose(draft: Draft) -> Columns:
    settings, survey = draft.settings, draft.survey
    _check_names(draft)
    left_out = {
        name: f"{look} (the setting `keep` overrides this)"
        for name, look in survey.identifiers.items()
        if name not in [*settings.keep, *settings.ignore, *settings.text]
    }
    names = [name for name in survey.types if name not in left_out and name not in settings.ignore]
    numbers = [name for name in names if survey.types[name] == "number" and name not in settings.text]
    texts = [name for name in names if name not in numbers]
    ids = np.flatnonzero(draft.rows["state"].isin(["accepted", "held", "quarantined"]))
    gaps = pd.Series(0, names)
    for raw in draft.raw(ids):
        cells = typed(raw, numbers, texts, settings.missing_markers)
        gaps += pd.concat([cells[numbers].isna().sum(), (cells[texts] == "").sum()])
    for name, count in gaps[gaps > MOSTLY_EMPTY * len(ids)].items():
        left_out[name] = f"it is empty in {count / len(ids):.0%} of the rows"
    if set(names) <= set(left_out) and not settings.lags:
        why = (
            "; ".join(f"{name!r}: {reason}" for name, reason in left_out.items())
            or "every other one is ignored"
        )
        raise InputError(
            f"No column is left to predict {settings.target!r} from ({why}). Add feature columns."
        )
    return Columns(
        numbers=[name for name in numbers if name not in left_out],
        texts=[name for name in texts if name not in left_out],
        left_out=left_out,
    )


def _check_names(draft: Draft) -> None:
    """A misspelt `ignore` would leave a leaking column in the model."""
    settings = draft.settings
    known = [*draft.survey.types, *settings.role_columns]
    for setting in ("ignore", "keep", "text", "decimals", "bins"):
        for name in getattr(settings, setting):
            if name not in known:
                hint = suggestion(name, known) or f" The columns are {listed(known)}."
                raise InputError(
                    f"`{setting}` names {name!r}, which is not a column of the training rows.{hint}"
                )
