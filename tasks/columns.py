"""Choose the columns that rows are validated and trained on."""

from collections.abc import Iterable

import pandas as pd

from regrow.errors import InputError
from regrow.preprocessing.cells import typed
from regrow.schemas.facts import Columns
from regrow.store.change import Change
from regrow.store.snapshot import Snapshot
from regrow.tasks.validate import requeue
from regrow.wording import listed, suggestion

MOSTLY_EMPTY = 0.5


def settle_columns(
    snapshot: Snapshot, retrain: bool = False, first_rows: Iterable[pd.DataFrame] = ()
) -> tuple[Columns, Change]:
    """The published version's, unless a retrain or other settings reopen it, and the rows to requeue."""
    published = snapshot.published
    if published and published.settings == snapshot.settings.recipe and not retrain:
        return published.columns, requeue(snapshot, published.columns)
    before = published.columns if published else Columns(numbers=[], texts=[])
    columns = _choose(
        snapshot, [*first_rows, *snapshot.raw(snapshot.in_state("accepted", "held", "quarantined"))]
    )
    columns.optional = [
        name for name in before.optional if name in columns.names and snapshot.settings.eliminate
    ]
    notices = [
        f"Left out the column {name!r}: {why}."
        for name, why in columns.left_out.items()
        if name not in before.left_out
    ]
    return columns, Change(notices=notices) + requeue(snapshot, columns)


def _choose(snapshot: Snapshot, raws: list[pd.DataFrame]) -> Columns:
    settings, survey = snapshot.settings, snapshot.survey
    _check_names(snapshot)
    left_out = {
        name: f"{look} (the setting `keep` overrides this)"
        for name, look in survey.identifiers.items()
        if name not in [*settings.keep, *settings.ignore, *settings.text]
    }
    names = [name for name in survey.types if name not in left_out and name not in settings.ignore]
    numbers = [name for name in names if survey.types[name] == "number" and name not in settings.text]
    texts = [name for name in names if name not in numbers]
    gaps, rows = pd.Series(0, names), sum(map(len, raws))
    for raw in raws:
        cells = typed(raw, numbers, texts, settings.missing_markers)
        gaps += pd.concat([cells[numbers].isna().sum(), (cells[texts] == "").sum()])
    for name, count in gaps[gaps > MOSTLY_EMPTY * rows].items():
        left_out[name] = f"it is empty in {count / rows:.0%} of the rows"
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


def _check_names(snapshot: Snapshot) -> None:
    """A misspelt `ignore` would leave a leaking column in the model."""
    settings = snapshot.settings
    known = [*snapshot.survey.types, *settings.role_columns]
    if "" in settings.labels.values():
        raise InputError("`labels` renames a label to nothing. Give it a name.")
    for setting in ("ignore", "keep", "text", "decimals", "bins"):
        for name in getattr(settings, setting):
            if name not in known:
                hint = suggestion(name, known) or f" The columns are {listed(known)}."
                raise InputError(
                    f"`{setting}` names {name!r}, which is not a column of the training rows.{hint}"
                )
